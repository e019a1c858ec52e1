//! Waits for a node to forward a message, or to count its refusal.

use super::judge::{VALID_GOSSIP_REFUSED, judge, record};
use super::refusals::is_listening;
use super::{Expectation, Gossip, GossipReaction, Published};
use crate::BeaconDevnet;
use dissent_beacon_peer::peer::MessageId;
use dissent_beacon_peer::verdicts::GossipVerdict::{self, Accept, Ignore};
use dissent_live::Checked;
use dissent_oracle::{Cause, Check, InconclusiveReason};
use dissent_process::Wait;
use std::time::{Duration, Instant};

/// Listing its metrics costs a node more than judging a message, so it is not asked at once.
const FIRST_POLL_DELAY: Duration = Duration::from_millis(8);

/// How long it waits where either verdict is right.
const SHORT_WAIT: Duration = Duration::from_millis(40);

/// A refusal is a guess here, which [`judge`] completes.
pub(super) fn await_reaction(
    devnet: &mut BeaconDevnet,
    node: usize,
    gossip: &Gossip,
    id: &MessageId,
    is_trusted: bool,
) -> Checked<GossipReaction> {
    let own = &devnet.nodes[node];
    let Some(before) = own.refusals else {
        let is_forwarded = match gossip.expected[&own.name] {
            Expectation::Accept => await_forward(devnet, node, id, Wait::Idle { blocks: 0 })?,
            Expectation::Either => take_forwarded(devnet, node, Some((id, SHORT_WAIT)))?,
            Expectation::Refuse => take_forwarded(devnet, node, Some((id, Duration::ZERO)))?,
        };
        return Ok(if is_forwarded {
            GossipReaction::Judged(Accept)
        } else {
            GossipReaction::Refused(Ignore)
        });
    };
    // One message is in flight at a time, so the count that rises is its verdict.
    let verdict = |devnet: &mut BeaconDevnet| -> Checked<Option<GossipReaction>> {
        if take_forwarded(devnet, node, Some((id, FIRST_POLL_DELAY)))? {
            return Ok(Some(GossipReaction::Judged(Accept)));
        }
        let own = &mut devnet.nodes[node];
        own.refusals = own.api.refusals()?;
        let counts =
            GossipVerdict::REFUSALS.into_iter().zip(own.refusals.into_iter().flatten().zip(before));
        Ok(match Vec::from_iter(counts.filter(|(_, (now, before))| now != before))[..] {
            [] => None,
            [(verdict, _)] => Some(GossipReaction::Judged(verdict)),
            _ => Some(GossipReaction::Unknown(InconclusiveReason::NoVerdict)),
        })
    };
    let is_connected =
        |devnet: &BeaconDevnet| devnet.nodes[node].peers.is_connected(gossip.sender());
    let first = devnet.poll(node, Wait::Import { blocks: 1 }, |devnet| {
        Ok(verdict(devnet)?.map(Some).or((!is_connected(devnet)).then_some(None)))
    })?;
    // It can drop a peer before it has counted the verdict.
    let reaction = first
        .flatten()
        .map_or_else(|| devnet.poll(node, Wait::Exit, verdict), |it| Ok(Some(it)))?;
    Ok(reaction.unwrap_or_else(|| match () {
        _ if !is_connected(devnet) || !devnet.nodes[node].peers.observes(&gossip.topic) => {
            GossipReaction::Unknown(InconclusiveReason::NotListening)
        }
        // A node may mute a peer that has offended.
        _ if is_trusted => GossipReaction::Silent,
        _ => GossipReaction::Unknown(InconclusiveReason::NoVerdict),
    }))
}

pub(super) fn await_forward(
    devnet: &mut BeaconDevnet,
    node: usize,
    id: &MessageId,
    wait: Wait,
) -> Checked<bool> {
    let deadline = devnet.nodes[node].process.launched.timer().deadline(wait);
    loop {
        let is_last_try = deadline.has_passed();
        let is_forwarded = take_forwarded(devnet, node, Some((id, SHORT_WAIT)))?;
        if is_forwarded || is_last_try {
            return Ok(is_forwarded);
        }
    }
}

/// Judges what the node has forwarded late. Says whether the `awaited` message came in its time.
pub(super) fn take_forwarded(
    devnet: &mut BeaconDevnet,
    node: usize,
    awaited: Option<(&MessageId, Duration)>,
) -> Checked<bool> {
    devnet.nodes[node].peers.renew_observers()?;
    let end = Instant::now() + awaited.map_or(Duration::ZERO, |(_, time)| time);
    while let Ok(id) = devnet.nodes[node]
        .peers
        .forwarded
        .recv_timeout(end.saturating_duration_since(Instant::now()))
    {
        if let Some(message) = devnet.nodes[node].unforwarded.remove(&id) {
            let accepted = GossipReaction::Judged(Accept);
            if let (_, Some(mismatch)) = judge(devnet, node, &message, accepted)? {
                devnet.note_wrong(Check::Gossip, &message.name, mismatch).late_forward =
                    Some((node, message.name.clone()));
            }
            let (nodes, reactions) = (Vec::new(), [(node, accepted)].into());
            record(devnet, &Published { id: id.clone(), message, nodes, reactions })?;
        }
        if awaited.is_some_and(|(awaited, _)| *awaited == id) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Gives a node more time for a valid message. It has refused that only if it was listening.
pub(super) fn await_owed(
    devnet: &mut BeaconDevnet,
    node: usize,
    (gossip, id, is_trusted): (&Gossip, &MessageId, bool),
) -> Checked<GossipReaction> {
    let is_heard = is_trusted || is_listening(devnet, node)?;
    let wait = if devnet.is_patient || gossip.is_honest && gossip.is_block {
        Wait::Import { blocks: 1 }
    } else {
        Wait::Forward
    };
    if !devnet.nodes[node].unforwarded.contains_key(id) || await_forward(devnet, node, id, wait)? {
        return Ok(GossipReaction::Judged(Accept));
    }
    Ok(match () {
        _ if !devnet.nodes[node].peers.observes(&gossip.topic) => {
            GossipReaction::Unknown(InconclusiveReason::NotListening)
        }
        _ if is_heard => GossipReaction::Refused(Accept),
        _ => GossipReaction::Unknown(InconclusiveReason::NoVerdict),
    })
}

/// A node may ignore a sidecar whose proposer it cannot tell yet. It has to forward some of those that
/// came ahead of a block on its head.
pub(crate) fn await_any_sidecar(
    devnet: &mut BeaconDevnet,
    node: usize,
    numbers: &[usize],
) -> Checked {
    let is_forwarded = |devnet: &mut BeaconDevnet| {
        take_forwarded(devnet, node, None)?;
        let unforwarded = devnet.nodes[node].unforwarded.values();
        let kept =
            unforwarded.filter(|it| it.number.is_some_and(|number| numbers.contains(&number)));
        Ok((kept.count() < numbers.len()).then_some(()))
    };
    let wait = if devnet.is_patient { Wait::Import { blocks: 1 } } else { Wait::Forward };
    if devnet.poll(node, wait, is_forwarded)?.is_none()
        && devnet.nodes[node].peers.observes(&devnet.topic("beacon_block"))
    {
        let kind = if devnet.view.has_columns { "column" } else { "blob" };
        let cause = Cause { is_timeout: true, ..VALID_GOSSIP_REFUSED.about(kind) };
        let mismatch = devnet.mismatch(node, cause, "refuse", "accept: it passes every rule");
        devnet.note_wrong(Check::Gossip, kind, mismatch);
    }
    Ok(())
}
