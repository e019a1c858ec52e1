//! Plays a script's messages to every node, and checks their chains afterwards.

use crate::requests::REQUESTS;
use crate::script::LivePart;
use dissent_beacon_node::gossip::{self, MESSAGE_COUNTERS};
use dissent_beacon_node::steps::{self, BAD_SNAPPY, EPISODES};
use dissent_beacon_node::{BeaconDevnet, WrongReaction, chain, failure, honest, message_kind};
use dissent_live::{Checked, LiveSession, Purpose};
use dissent_model::{Transition, Turn};
use dissent_oracle::{Check, InconclusiveReason, Mismatch, Rules};
use std::collections::BTreeMap;
use std::time::Duration;

/// A validator can exit or be slashed once, so an old devnet has little left to be told. This also
/// bounds a finding's history.
pub(crate) const DEVNET_LIFETIME: Duration = Duration::from_secs(300);
/// A campaign spends at most this part of a devnet's life waiting for the slots of episodes.
const WAITING_SHARE: f64 = 0.2;
/// Within these a slot for a forged block comes free, or the sync committee has changed.
const SLOTS_TO_WAIT: u64 = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const NOT_WRITTEN: &str = "not written";
const WRONG: &str = "wrong";

/// By a node's index.
type Answers = BTreeMap<usize, &'static str>;

/// The dialogue ends at its first finding, which is then the last turn. The chains are checked all the same.
pub(crate) fn play(
    devnet: &mut BeaconDevnet,
    live: &mut LivePart,
    rules: &Rules,
    session: &mut LiveSession,
) -> Checked {
    honest::publish_due_block(devnet)?;
    has_a_finding(devnet, rules)?;
    for node in devnet.indices() {
        session.steering.models.of(&devnet.nodes[node].name).begin(&state(devnet, node));
    }
    for index in 0..live.dialogue.len() {
        let is_last = index + 1 == live.dialogue.len();
        take_turn(devnet, &mut live.dialogue[index], is_last, session)?;
        if has_a_finding(devnet, rules)? {
            live.dialogue.truncate(index + 1);
            break;
        }
    }
    gossip::conclude(devnet)?;
    honest::publish_due_block(devnet)?;
    has_a_finding(devnet, rules)?;
    if live.finalises > 0 {
        honest::finalise(devnet, live.finalises, |devnet| has_a_finding(devnet, rules))?
    } else {
        chain::check(devnet)?
    }
    has_a_finding(devnet, rules)?;
    // A beacon node can follow the chain though its engine has misjudged a payload.
    failure::check_other_causes(devnet, false)
}

/// Says whether it is a finding.
pub(crate) fn vote_and_record(
    devnet: &mut BeaconDevnet,
    check: Check,
    mismatch: Mismatch,
    rules: &Rules,
) -> bool {
    let is_of_engine = devnet.nodes.iter().all(|node| mismatch.answer_of(&node.name).is_none());
    let clients: Vec<_> =
        mismatch.sides.iter().flat_map(|side| side.clients.keys().cloned()).collect();
    let vote = rules.judge(mismatch);
    let is_finding = vote.is_finding();
    devnet.report.record_vote(if is_of_engine { Check::Payloads } else { check }, clients, vote);
    is_finding
}

/// Among the wrong reactions so far. The script goes on past a known deviation.
fn has_a_finding(devnet: &mut BeaconDevnet, rules: &Rules) -> Checked<bool> {
    let mut has_one = false;
    for WrongReaction { check, mismatch, late_forward } in
        std::mem::take(&mut devnet.wrong_reactions)
    {
        if let Some((node, message)) = late_forward {
            let path = |answer| [MESSAGE_COUNTERS, &message, &devnet.nodes[node].name, answer];
            devnet.counters.move_one(&path(gossip::REFUSE), &path(WRONG));
        }
        failure::check_other_causes(devnet, mismatch.cause.is_timeout)?;
        has_one |= vote_and_record(devnet, check, mismatch, rules);
    }
    Ok(has_one)
}

fn take_turn(
    devnet: &mut BeaconDevnet,
    turn: &mut Turn,
    is_last: bool,
    session: &mut LiveSession,
) -> Checked {
    // The nodes' models take turns.
    let steering =
        if let Turn::Steered(seed) = turn { *seed as usize % devnet.nodes.len() } else { 0 };
    let (node, from) = (&devnet.nodes[steering].name, state(devnet, steering));
    let (message, variant) = session.steering.resolve(turn, node, &from, &possible(devnet));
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
    let from: Vec<_> = devnet.indices().map(|node| state(devnet, node)).collect();
    let is_possible = possible(devnet).contains(&&*message);
    let (check, sent) =
        if is_possible { send(devnet, &message, variant)? } else { (Check::Gossip, None) };
    // A replay is about its last message.
    if sent.is_none() && is_last && is_repeat && !is_history {
        devnet.indices().for_each(|node| devnet.note(node, check, InconclusiveReason::NotSent));
    }
    if !is_possible {
        return Ok(());
    }
    if let Some(answers) = &sent {
        for (&node, answer) in answers {
            devnet.counters.add(&[MESSAGE_COUNTERS, &message, &devnet.nodes[node].name, answer], 1);
        }
        devnet.traffic.add(&["messages"], 1);
        devnet.traffic.add(&["forged"], (message_kind(&message) != message).into());
    }
    honest::publish_due_block(devnet)?;
    for (node, from) in from.into_iter().enumerate() {
        let reaction = sent.as_ref().and_then(|answers| answers.get(&node)).unwrap_or(&NOT_WRITTEN);
        let (message, to) = (message.clone(), state(devnet, node));
        let step = Transition { from, message, variant, reaction: reaction.to_string(), to };
        session.steering.observe(&devnet.nodes[node].name, step);
    }
    Ok(())
}

/// Gives no answers if the message could not be written.
fn send(
    devnet: &mut BeaconDevnet,
    message: &str,
    variant: u32,
) -> Checked<(Check, Option<Answers>)> {
    let wrong_before = devnet.wrong_reactions.len();
    let (check, mut answers) = match REQUESTS.iter().find(|request| request.name == message) {
        Some(request) => (Check::BeaconRequests, request.send(devnet, variant)?),
        None => {
            let reactions = steps::send(devnet, message, variant)?.unwrap_or_default();
            (Check::Gossip, reactions.into_iter().map(|(node, it)| (node, it.name())).collect())
        }
    };
    for (&node, answer) in &mut answers {
        let wrong = devnet.wrong_reactions[wrong_before..].iter();
        let own = wrong.filter(|it| it.check == check && it.late_forward.is_none());
        let mut blamed = own.flat_map(|it| it.mismatch.sides.last());
        if blamed.any(|side| side.clients.contains_key(&devnet.nodes[node].name)) {
            *answer = WRONG;
        }
    }
    Ok((check, Some(answers).filter(|it| !it.is_empty())))
}

/// Free of counters, roots and times.
fn state(devnet: &BeaconDevnet, node: usize) -> String {
    let peer = if devnet.nodes[node].peers.has_offended() { "distrusted" } else { "trusted" };
    format!("{peer}, {}", if devnet.view.is_forked { "forked" } else { "one tip" })
}

fn possible(devnet: &BeaconDevnet) -> Vec<&str> {
    let may_wait =
        devnet.is_patient || devnet.waited <= devnet.started.elapsed().mul_f64(WAITING_SHARE);
    let is_possible = |it: &&str| {
        !devnet.view.is_spent(it) && (may_wait || !EPISODES.contains(&message_kind(it)))
    };
    let gossip = devnet.gossip.iter().map(String::as_str).filter(is_possible);
    let requests = REQUESTS.iter().filter(|request| request.is_in(&devnet.view));
    gossip.chain([BAD_SNAPPY]).chain(requests.map(|request| request.name)).collect()
}
