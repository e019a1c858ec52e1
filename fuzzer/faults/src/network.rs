//! The links that dissent relays: who can reach whom, and what happens to a message on its way.

use crate::timeline::{Event, Past, Timeline};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long a message waits for another to overtake it.
const LONGEST_HOLD: Duration = Duration::from_millis(1_500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    /// dissent's honest peer, which has every block.
    Peer,
    Node(usize),
}

/// It applies to the messages that match each part that is given.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Filter {
    pub effect: Effect,
    pub from: Option<Party>,
    pub to: Option<Party>,
    pub message: Option<String>,
    /// It ends after this many messages.
    pub times: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Drop,
    Delay {
        milliseconds: u32,
    },
    Repeat,
    /// The message goes after the next one.
    Reorder,
}

impl Effect {
    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Drop => "drop",
            Self::Delay { .. } => "delay",
            Self::Repeat => "repeat",
            Self::Reorder => "reorder",
        }
    }

    fn event(self) -> Event {
        match self {
            Self::Drop => Event::Dropped,
            Self::Delay { .. } => Event::Delayed,
            Self::Repeat => Event::Repeated,
            Self::Reorder => Event::Reordered,
        }
    }
}

/// Shared by the director, the stage and the threads that relay.
#[derive(Clone)]
pub struct Network(Arc<Mutex<State>>);

pub(crate) struct State {
    /// Parties reach each other if they have the same number here, or none.
    islands: BTreeMap<Party, usize>,
    pub(crate) filters: Vec<Filter>,
    pub(crate) timeline: Timeline,
    messages: u64,
}

impl Network {
    pub(crate) fn new(timeline: Timeline) -> Self {
        let (islands, filters, messages) = Default::default();
        Self(Arc::new(State { islands, filters, timeline, messages }.into()))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn connects(&self, first: Party, second: Party) -> bool {
        let islands = &self.lock().islands;
        islands.get(&first) == islands.get(&second)
    }

    /// Whether there is a partition or a filter.
    pub fn is_disturbed(&self) -> bool {
        let state = self.lock();
        !state.islands.is_empty() || !state.filters.is_empty()
    }

    pub fn note(&self, node: usize, event: Event) {
        self.lock().timeline.note(node, event);
    }

    /// How many have been sent, on all links.
    pub fn messages(&self) -> u64 {
        self.lock().messages
    }

    pub(crate) fn partition(&self, parties: &[Party]) {
        let state = &mut *self.lock();
        let island = state.islands.values().max().map_or(0, |last| last + 1);
        for &party in parties {
            state.islands.insert(party, island);
            if let Party::Node(node) = party {
                state.timeline.note(node, Event::CutOff);
            }
        }
    }

    pub(crate) fn mend(&self) {
        let mut state = self.lock();
        (state.islands, state.filters) = Default::default();
    }
}

impl State {
    /// The effect of the first filter that matches, which uses one of its times up.
    fn filter(&mut self, from: Party, to: Party, kind: &str) -> Option<Effect> {
        let filter = self.filters.iter_mut().find(|filter| {
            filter.from.is_none_or(|party| party == from)
                && filter.to.is_none_or(|party| party == to)
                && filter.message.as_ref().is_none_or(|message| message == kind)
        })?;
        filter.times = filter.times.map(|times| times.saturating_sub(1));
        let effect = filter.effect;
        self.filters.retain(|filter| filter.times != Some(0));
        Some(effect)
    }
}

/// One direction of a link.
pub struct Wire<T> {
    network: Network,
    from: Party,
    to: Party,
    queue: Vec<Parcel<T>>,
}

#[derive(Clone)]
struct Parcel<T> {
    message: T,
    due: Instant,
    is_held: bool,
    /// What its sender knew, if it carries blocks.
    past: Option<Past>,
}

impl<T: Clone> Wire<T> {
    pub fn new(network: &Network, from: Party, to: Party) -> Self {
        Self { network: network.clone(), from, to, queue: Vec::new() }
    }

    pub fn send(&mut self, kind: &str, has_blocks: bool, message: T) {
        let (mut state, now) = (self.network.lock(), Instant::now());
        state.messages += 1;
        let effect = state.filter(self.from, self.to, kind);
        let past = has_blocks.then(|| state.timeline.past(self.from));
        // The peer feels nothing, so what happens to a message for it is the sender's to feel.
        if let (Some(effect), (_, Party::Node(node)) | (Party::Node(node), _)) =
            (effect, (self.from, self.to))
        {
            state.timeline.note(node, effect.event());
        }
        let parcel = |due, is_held| Parcel { message, due, is_held, past };
        let overtaken: Vec<_> = self.queue.extract_if(.., |parcel| parcel.is_held).collect();
        match effect {
            Some(Effect::Drop) => {}
            Some(Effect::Delay { milliseconds }) => {
                self.queue.push(parcel(now + Duration::from_millis(milliseconds.into()), false));
            }
            Some(Effect::Repeat) => self.queue.extend(vec![parcel(now, false); 2]),
            Some(Effect::Reorder) if overtaken.is_empty() => {
                self.queue.push(parcel(now + LONGEST_HOLD, true));
            }
            Some(Effect::Reorder) | None => self.queue.push(parcel(now, false)),
        }
        self.queue.extend(overtaken.into_iter().map(|held| Parcel {
            due: now,
            is_held: false,
            ..held
        }));
    }

    /// The messages that have arrived by now.
    pub fn arrivals(&mut self) -> Vec<T> {
        let now = Instant::now();
        let arrive = |Parcel { message, past, .. }: Parcel<T>| {
            if let (Some(past), Party::Node(node)) = (past, self.to) {
                self.network.lock().timeline.receive(node, past);
            }
            message
        };
        self.queue.extract_if(.., |parcel| parcel.due <= now).map(arrive).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrivals(effect: Effect, message: &str) -> Vec<u8> {
        let network = Network::new(Timeline::new(["a".into()]));
        let filter = Filter {
            effect,
            from: Some(Party::Peer),
            to: None,
            message: Some(message.into()),
            times: Some(1),
        };
        network.lock().filters.push(filter);
        let mut wire = Wire::new(&network, Party::Peer, Party::Node(0));
        (1..=3).for_each(|number| wire.send("BlockBodies", true, number));
        wire.arrivals()
    }

    #[test]
    fn a_filter_changes_as_many_matching_messages_as_it_says() {
        assert_eq!(arrivals(Effect::Drop, "BlockHeaders"), [1, 2, 3]);
        assert_eq!(arrivals(Effect::Drop, "BlockBodies"), [2, 3]);
        assert_eq!(arrivals(Effect::Delay { milliseconds: 600_000 }, "BlockBodies"), [2, 3]);
        assert_eq!(arrivals(Effect::Repeat, "BlockBodies"), [1, 1, 2, 3]);
        assert_eq!(arrivals(Effect::Reorder, "BlockBodies"), [2, 1, 3]);
    }

    #[test]
    fn each_partition_is_an_island_until_the_network_is_mended() {
        let network = Network::new(Timeline::new(["a", "a", "a"].map(String::from)));
        let [a, b, c] = [0, 1, 2].map(Party::Node);
        network.partition(&[a, b]);
        assert!(network.connects(a, b) && network.connects(c, Party::Peer));
        assert!(!network.connects(a, c) && !network.connects(b, Party::Peer));
        network.partition(&[c]);
        assert!(!network.connects(a, c));
        network.mend();
        assert!(network.connects(a, c));
    }
}
