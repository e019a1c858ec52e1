//! What happened in a run, and its summary: which kinds of event came before each kind of reaction.
//!
//! "Before" is Lamport's order. An event is before those that follow it on its node, and before those
//! that follow on a node that has since been sent blocks from there.

use crate::Party;
use alloy_primitives::keccak256;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::time::Instant;

const RECORDED: usize = 400;

/// Its name is used in scenarios.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Killed,
    Stopped,
    Retuned,
    Paused,
    Skewed,
    CutOff,
    Dropped,
    Delayed,
    Repeated,
    Reordered,
    // The rest are a node's reactions.
    Accepted,
    Ignored,
    Rejected,
    Fetched,
    Advanced,
    Reorged,
    Rewound,
    Finalized,
}

impl Event {
    /// How a head has moved to another block.
    pub fn of_move(is_descendant: bool, is_ancestor: bool) -> Self {
        match (is_descendant, is_ancestor) {
            (true, _) => Self::Advanced,
            (_, true) => Self::Rewound,
            _ => Self::Reorged,
        }
    }

    pub fn is_reaction(self) -> bool {
        self >= Self::Accepted
    }
}

/// How a run went, for people.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub struct Record {
    /// The client behind each node.
    pub cast: Vec<String>,
    pub happenings: Vec<Happening>,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Happening {
    pub at_ms: u64,
    pub node: usize,
    pub event: Event,
}

/// Events, each with its node.
pub(crate) type Past = BTreeSet<(usize, Event)>;

pub(crate) struct Timeline {
    started: Instant,
    lives: Vec<Life>,
    happenings: Vec<Happening>,
}

#[derive(Default)]
struct Life {
    client: String,
    past: Past,
    /// An event and a later reaction. An event of another node comes with that node's client.
    order: BTreeSet<(Option<String>, Event, Event)>,
    /// A fault has struck since its last reaction.
    is_shaken: bool,
}

impl Timeline {
    pub(crate) fn new(clients: impl IntoIterator<Item = String>) -> Self {
        let lives = clients.into_iter().map(|client| Life { client, ..Life::default() }).collect();
        Self { started: Instant::now(), lives, happenings: Vec::new() }
    }

    pub(crate) fn note(&mut self, node: usize, event: Event) {
        let Some(life) = self.lives.get(node) else { return };
        let pair = |&(origin, earlier): &(usize, Event)| {
            ((origin != node).then(|| self.lives[origin].client.clone()), earlier, event)
        };
        let pairs: Vec<_> = life.past.iter().filter(|_| event.is_reaction()).map(pair).collect();
        let life = &mut self.lives[node];
        life.order.extend(pairs);
        life.past.insert((node, event));
        life.is_shaken = !event.is_reaction();
        self.happenings.push(Happening {
            at_ms: self.started.elapsed().as_millis() as u64,
            node,
            event,
        });
    }

    pub(crate) fn past(&self, party: Party) -> Past {
        match party {
            Party::Node(node) => self.lives[node].past.clone(),
            Party::Peer => Past::new(),
        }
    }

    pub(crate) fn receive(&mut self, node: usize, past: Past) {
        self.lives[node].past.extend(past);
        self.note(node, Event::Fetched);
    }

    pub(crate) fn is_shaken(&self, node: usize) -> bool {
        self.lives[node].is_shaken
    }

    /// The number of the happening after a node's first such event, from the nth on.
    pub(crate) fn after(&self, node: usize, event: Event, since: usize) -> Option<usize> {
        let is_it = |happening: &Happening| (happening.node, happening.event) == (node, event);
        self.happenings[since..].iter().position(is_it).map(|place| since + place + 1)
    }

    /// Without the repeats of a long sync.
    pub(crate) fn record(&self) -> Record {
        let mut happenings = self.happenings.clone();
        happenings.dedup_by_key(|happening| (happening.node, happening.event));
        happenings.truncate(RECORDED);
        Record { cast: self.lives.iter().map(|life| life.client.clone()).collect(), happenings }
    }

    /// A node's events, from the nth happening on.
    pub(crate) fn seen(&self, node: usize, since: usize) -> Vec<Event> {
        let own = self.happenings[since..].iter().filter(|happening| happening.node == node);
        own.map(|happening| happening.event).collect()
    }

    /// It is the same when two nodes of one client trade places.
    pub(crate) fn summary(&self) -> u64 {
        let mut lives: Vec<_> = self.lives.iter().map(|life| (&life.client, &life.order)).collect();
        lives.sort();
        let hash = keccak256(format!("{lives:?}"));
        // Small enough to survive any reader of JSON.
        u64::from_le_bytes(*hash.first_chunk().expect("a hash is longer")) >> 11
    }
}

#[cfg(test)]
mod tests {
    use super::Event::*;
    use super::*;

    fn timeline(events: &[(usize, Event)]) -> Timeline {
        let mut timeline = Timeline::new(["geth", "geth", "reth"].map(String::from));
        events.iter().for_each(|&(node, event)| timeline.note(node, event));
        timeline
    }

    fn summary(events: &[(usize, Event)]) -> u64 {
        timeline(events).summary()
    }

    #[test]
    fn only_like_nodes_can_trade_places() {
        let on = |node| summary(&[(node, Killed), (node, Rewound)]);
        assert_eq!(on(0), on(1));
        assert_ne!(on(0), on(2));
    }

    #[test]
    fn the_order_counts_on_one_node_and_not_across_two() {
        assert_ne!(summary(&[(0, Killed), (0, Reorged)]), summary(&[(0, Reorged), (0, Killed)]));
        assert_eq!(summary(&[(1, Killed), (0, Reorged)]), summary(&[(0, Reorged), (1, Killed)]));
    }

    #[test]
    fn blocks_carry_their_senders_past() {
        let fetched = |was_sent_after_the_kill| {
            let before = timeline(&[]).past(Party::Node(0));
            let mut timeline = timeline(&[(0, Killed)]);
            let after = timeline.past(Party::Node(0));
            timeline.receive(2, if was_sent_after_the_kill { after } else { before });
            timeline.summary()
        };
        assert_ne!(fetched(true), fetched(false));
    }
}
