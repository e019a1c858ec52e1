//! Plays a script's messages to one node, and checks its chain afterwards.

use crate::requests::REQUESTS;
use crate::script::LivePart;
use dissent_beacon_node::gossip::{self, BAD_SNAPPY, GossipReaction, MESSAGE_COUNTERS};
use dissent_beacon_node::{BeaconDevnet, chain, failure, honest, message_kind};
use dissent_live::{Abort, Checked, LiveSession, Purpose};
use dissent_model::{Transition, Turn};
use dissent_oracle::{Check, InconclusiveReason, Mismatch, Rules};
use std::time::Duration;

/// A validator can exit or be slashed once, so an old devnet has little left to be told. This also
/// bounds a finding's history.
pub(crate) const DEVNET_LIFETIME: Duration = Duration::from_secs(180);
/// Within these a slot for a forged block comes free, or the sync committee has changed.
const SLOTS_TO_WAIT: u64 = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const NOT_WRITTEN: &str = "not written";

/// The dialogue ends at its first finding, which is then the last turn. The chain is checked all the same.
pub(crate) fn play(
    devnet: &mut BeaconDevnet,
    live: &mut LivePart,
    rules: &Rules,
    session: &mut LiveSession,
) -> Checked {
    let published = honest::publish_due_block(devnet);
    ends_in_a_finding(devnet, published, rules)?;
    session.steering.models.of(&devnet.name).begin(&state(devnet));
    for index in 0..live.dialogue.len() {
        let is_last = index + 1 == live.dialogue.len();
        let taken = take_turn(devnet, &mut live.dialogue[index], is_last, session);
        if ends_in_a_finding(devnet, taken, rules)? {
            live.dialogue.truncate(index + 1);
            break;
        }
    }
    let published = honest::publish_due_block(devnet);
    ends_in_a_finding(devnet, published, rules)?;
    if live.finalises > 0 { honest::finalise(devnet, live.finalises) } else { chain::check(devnet) }
}

/// Says whether it is a finding. Its execution node's failure leaves the beacon node unchecked.
pub(crate) fn vote_and_record(
    devnet: &mut BeaconDevnet,
    mut check: Check,
    mismatch: Mismatch,
    rules: &Rules,
) -> bool {
    if mismatch.answer_of(&devnet.name).is_none() {
        devnet.note(check, InconclusiveReason::CutShort);
        check = Check::Payloads;
    }
    let clients: Vec<_> =
        mismatch.sides.iter().flat_map(|side| side.clients.keys().cloned()).collect();
    let vote = rules.judge(mismatch);
    let is_finding = vote.is_finding();
    devnet.report.record_vote(check, clients, vote);
    is_finding
}

/// The script goes on past a known deviation.
fn ends_in_a_finding(devnet: &mut BeaconDevnet, step: Checked, rules: &Rules) -> Checked<bool> {
    let Err(recoverable @ Abort::Recoverable(..)) = step else { return step.map(|()| false) };
    match failure::diagnose(devnet, recoverable) {
        Abort::Recoverable(check, mismatch) => Ok(vote_and_record(devnet, check, *mismatch, rules)),
        abort => Err(abort),
    }
}

fn take_turn(
    devnet: &mut BeaconDevnet,
    turn: &mut Turn,
    is_last: bool,
    session: &mut LiveSession,
) -> Checked {
    let (message, variant) =
        session.steering.resolve(turn, &devnet.name, &state(devnet), &possible(devnet));
    // A campaign leaves out a message that cannot be sent now. A repeat waits for the chance.
    let is_repeat = session.purpose != Purpose::Fuzzing;
    let is_history = session.purpose == Purpose::Replaying { is_last: false };
    // A kind can be spent for good, and a history can hold hundreds of its messages.
    if is_repeat && !(is_history && devnet.started.elapsed() > DEVNET_LIFETIME) {
        let last_slot = devnet.view.slot + SLOTS_TO_WAIT;
        honest::publish_due_block(devnet)?;
        while !possible(devnet).contains(&&*message) && devnet.view.slot < last_slot {
            std::thread::sleep(POLL_INTERVAL);
            honest::publish_due_block(devnet)?;
        }
    }
    let (from, is_possible) = (state(devnet), possible(devnet).contains(&&*message));
    let (check, sent) = match REQUESTS.iter().find(|request| request.name == message) {
        Some(request) => (Check::BeaconRequests, request.send(devnet, variant)),
        None if is_possible => {
            let sent = gossip::send(devnet, &message, variant);
            (Check::Gossip, sent.map(|it| it.map(GossipReaction::name)))
        }
        None => (Check::Gossip, Ok(None)),
    };
    // A replay is about its last message.
    if matches!(sent, Ok(None)) && is_last && is_repeat && !is_history {
        devnet.note(check, InconclusiveReason::NotSent);
    }
    let reaction = match &sent {
        Ok(_) if !is_possible => return Ok(()),
        Ok(reaction) => reaction.unwrap_or(NOT_WRITTEN),
        Err(Abort::Recoverable(..)) => "wrong",
        Err(_) => return sent.map(drop),
    };
    if !matches!(sent, Ok(None)) {
        devnet.counters.add(&[MESSAGE_COUNTERS, &message, &devnet.name, reaction], 1);
        devnet.traffic.add(&["messages"], 1);
        devnet.traffic.add(&["forged"], (message_kind(&message) != message).into());
    }
    let published = if sent.is_ok() { honest::publish_due_block(devnet) } else { Ok(()) };
    let step = Transition { from, message, variant, reaction: reaction.into(), to: state(devnet) };
    session.steering.observe(&devnet.name, step);
    sent.map(drop).and(published)
}

/// Free of counters, roots and times.
fn state(devnet: &BeaconDevnet) -> String {
    let peer = match (&devnet.hostile, devnet.rejected_messages) {
        (None, _) | (_, 0) => "trusted",
        _ => "distrusted",
    };
    format!("{peer}, {}", if devnet.view.is_forked { "forked" } else { "one tip" })
}

fn possible(devnet: &BeaconDevnet) -> Vec<&str> {
    let gossip = devnet.gossip.iter().map(String::as_str).filter(|it| !devnet.view.is_spent(it));
    gossip.chain([BAD_SNAPPY]).chain(REQUESTS.iter().map(|request| request.name)).collect()
}
