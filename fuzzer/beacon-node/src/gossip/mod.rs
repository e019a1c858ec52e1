//! Sends one gossip message, and holds each node's verdict against the specification's.
//!
//! A node accepts a message by forwarding it to an observer. Nothing tells that it has refused one, unless
//! it has counters. So dissent goes on at once where the specification refuses it too, and keeps watch.

mod forwarding;
mod judge;
mod refusals;

pub(crate) use forwarding::await_any_sidecar;
pub use judge::PROPERTIES;
pub(crate) use refusals::prepare_hostile_peers;
pub use refusals::{conclude, confirm_refusals};

use crate::BeaconDevnet;
use crate::devnet::since_1970;
use crate::failure::{each_node, with_node};
use crate::peers::Sender;
use crate::steps::BAD_SNAPPY;
use alloy_primitives::Bytes;
use anyhow::Result;
use dissent_beacon_peer::peer::{MessageId, codec, message_id};
use dissent_beacon_peer::verdicts::GossipVerdict::{self, Accept};
use dissent_live::Checked;
use dissent_oracle::{Check, InconclusiveReason};
use dissent_process::Wait;
use fastrand::Rng;
use forwarding::{await_owed, await_reaction, take_forwarded};
use judge::{CLOCK_SLACK, judge, record};
use refusals::count;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::time::Duration;

/// The group of counters that has each message and its answers.
pub const MESSAGE_COUNTERS: &str = "beacon_messages";
/// The answer of a node that has not forwarded a message, and has no counters that tell why.
pub const REFUSE: &str = "refuse";

#[derive(Deserialize)]
pub(crate) struct Gossip {
    /// By which the specification knows it. Bytes that are not snappy have none.
    number: Option<usize>,
    name: String,
    topic: String,
    ssz: Bytes,
    #[serde(skip)]
    bad_snappy: Option<Vec<u8>>,
    pub(crate) is_block: bool,
    is_honest: bool,
    /// By the name of each node that it goes to.
    expected: BTreeMap<String, Expectation>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expectation {
    Accept,
    Refuse,
    Either,
}

/// A message that a node has been sent.
#[derive(Clone)]
pub(crate) struct Unforwarded {
    number: Option<usize>,
    name: String,
    sent: Duration,
}

/// What came of publishing a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GossipReaction {
    Judged(GossipVerdict),
    /// The node has no counters, and has not forwarded it. This is the specification's verdict.
    Refused(GossipVerdict),
    /// It has counters, listens to the topic, kept a peer that has done no wrong, and gave no verdict.
    Silent,
    /// It may have had the right not to look at the message, or several counts rose.
    Unknown(InconclusiveReason),
}

/// By a node's index.
pub type Reactions = BTreeMap<usize, GossipReaction>;

impl GossipReaction {
    pub fn verdict(self) -> Option<GossipVerdict> {
        if let Self::Judged(verdict) | Self::Refused(verdict) = self { Some(verdict) } else { None }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Judged(verdict) => verdict.name(),
            Self::Refused(_) => REFUSE,
            Self::Silent | Self::Unknown(_) => "no verdict",
        }
    }
}

impl Gossip {
    pub(crate) fn with_bad_snappy(mut self, rng: &mut Rng) -> Result<Self> {
        let whole = codec::compress(&self.ssz)?;
        // Raw snappy has no checksum, so most changes leave it readable.
        let mangled = std::iter::repeat_with(|| codec::mangled(whole.clone(), rng));
        let bad_snappy = mangled.into_iter().find(|data| codec::decompress(data).is_none());
        self.expected.values_mut().for_each(|it| *it = Expectation::Refuse);
        Ok(Self { number: None, name: BAD_SNAPPY.into(), bad_snappy, ..self })
    }

    fn sender(&self) -> Sender {
        if self.is_honest { Sender::Honest } else { Sender::Hostile }
    }
}

/// A message on its way.
struct Published {
    id: MessageId,
    message: Unforwarded,
    /// Each node that it went to, with whether that has no grudge against the sender.
    nodes: Vec<(usize, bool)>,
    reactions: Reactions,
}

/// Each wrong reaction is noted in the devnet.
pub(crate) fn exchange(devnet: &mut BeaconDevnet, gossip: Gossip) -> Checked<Reactions> {
    let sender = gossip.sender();
    if gossip.is_block {
        devnet.refresh_view()?;
        devnet.traffic.add(&["blocks_served"], 1);
    }
    if sender == Sender::Hostile {
        prepare_hostile_peers(devnet, Some(&gossip))?;
    }
    let mut published = publish(devnet, &gossip)?;
    let mut wrong = Vec::new();
    for &(node, is_trusted) in &published.nodes {
        let (reaction, mismatch) = with_node(devnet, node, |devnet| {
            let reaction = await_reaction(devnet, node, &gossip, &published.id, is_trusted)?;
            judge(devnet, node, &published.message, reaction)
        })?;
        published.reactions.insert(node, reaction);
        wrong.extend(mismatch.map(|mismatch| (node, is_trusted, mismatch)));
    }
    record(devnet, &published)?;
    let mut mismatches = Vec::new();
    for (node, is_trusted, mismatch) in wrong {
        let mut reaction = published.reactions[&node];
        if reaction == GossipReaction::Refused(Accept) {
            let silence = (&gossip, &published.id, is_trusted);
            reaction = with_node(devnet, node, |devnet| await_owed(devnet, node, silence))?;
        }
        if published.reactions.insert(node, reaction) == Some(reaction) {
            mismatches.push((node, mismatch));
        }
    }
    let mut right = published.reactions.clone();
    right.retain(|node, _| mismatches.iter().all(|(wrong, _)| wrong != node));
    for (_, mut mismatch) in mismatches {
        let judged = right.iter().filter(|(_, reaction)| reaction.verdict().is_some());
        let answers = judged.map(|(&node, it)| (devnet.nodes[node].name.clone(), it.name().into()));
        mismatch.sides[0].clients.extend(answers);
        devnet.note_wrong(Check::Gossip, &gossip.name, mismatch);
    }
    for (&node, &reaction) in &published.reactions {
        count(devnet, node, sender, reaction);
        // A block can turn out invalid after its verdict, and its sender is then dropped at any time.
        if gossip.is_block && sender == Sender::Hostile {
            devnet.nodes[node].peers.drop_hostile_once_heard();
        }
    }
    Ok(published.reactions)
}

fn publish(devnet: &mut BeaconDevnet, gossip: &Gossip) -> Checked<Published> {
    let data = gossip.bad_snappy.clone().map_or_else(|| codec::compress(&gossip.ssz), Ok)?;
    let (topic, sender) = (&gossip.topic, gossip.sender());
    let (mut nodes, mut reactions) = (Vec::new(), Reactions::new());
    each_node(devnet, |devnet, node| {
        take_forwarded(devnet, node, None)?;
        if !gossip.expected.contains_key(&devnet.nodes[node].name) {
            return Ok(());
        }
        let listens = devnet.poll(node, Wait::Forward, |devnet| {
            let peers = &devnet.nodes[node].peers;
            let listens = peers.get(sender).is_some_and(|it| it.is_subscribed(topic))
                && peers.observes(topic);
            Ok((listens || !peers.is_connected(sender)).then_some(listens))
        })?;
        if listens == Some(true) {
            nodes.push((node, sender == Sender::Honest || devnet.nodes[node].peers.offences == 0));
        } else {
            reactions.insert(node, GossipReaction::Unknown(InconclusiveReason::NotListening));
        }
        Ok(())
    })?;
    let sent = since_1970() - CLOCK_SLACK;
    nodes.retain(|&(node, _)| {
        let peer = devnet.nodes[node].peers.get(sender);
        let is_sent = peer.is_some_and(|peer| peer.publish(topic, data.clone()));
        if !is_sent {
            reactions.insert(node, GossipReaction::Unknown(InconclusiveReason::NotSent));
        }
        is_sent
    });
    let message = Unforwarded { number: gossip.number, name: gossip.name.clone(), sent };
    Ok(Published { id: message_id(topic, &data), message, nodes, reactions })
}
