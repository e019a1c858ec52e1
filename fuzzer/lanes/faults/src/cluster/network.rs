//! The links that dissent relays: who can reach whom, and what happens to a message on its way.

use super::timeline::{CausalPast, Event, Party, Timeline};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a message waits for another to overtake it.
const LONGEST_HOLD: Duration = Duration::from_millis(1_500);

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
    fn event(self) -> Event {
        match self {
            Self::Drop => Event::Dropped,
            Self::Delay { .. } => Event::Delayed,
            Self::Repeat => Event::Repeated,
            Self::Reorder => Event::Reordered,
        }
    }
}

/// Shared by the nemesis, the cluster and the threads that relay.
#[derive(Clone)]
pub(crate) struct Network(Arc<Mutex<NetworkState>>);

pub(crate) struct NetworkState {
    /// Parties reach each other if they have the same number here, or none.
    islands: BTreeMap<Party, usize>,
    pub(crate) filters: Vec<Filter>,
    pub(crate) timeline: Timeline,
    messages: u64,
    /// Of any kind, at any time so far.
    pub(crate) has_had_fault: bool,
}

impl Network {
    pub(crate) fn new(timeline: Timeline) -> Self {
        let (islands, filters) = (BTreeMap::new(), Vec::new());
        let state = NetworkState { islands, filters, timeline, messages: 0, has_had_fault: false };
        Self(Arc::new(state.into()))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, NetworkState> {
        self.0.lock()
    }

    pub(crate) fn connects(&self, first: Party, second: Party) -> bool {
        let islands = &self.lock().islands;
        islands.get(&first) == islands.get(&second)
    }

    pub(crate) fn note(&self, node: usize, event: Event) {
        self.lock().timeline.note(node, event);
    }

    /// How many have been sent, on all links.
    pub(crate) fn messages(&self) -> u64 {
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

    pub(crate) fn heal(&self) {
        let mut state = self.lock();
        (state.islands, state.filters) = Default::default();
    }
}

impl NetworkState {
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
pub(crate) struct Wire<T> {
    network: Network,
    from: Party,
    to: Party,
    queue: Vec<InFlight<T>>,
}

#[derive(Clone)]
struct InFlight<T> {
    message: T,
    due: Instant,
    is_held: bool,
    /// What its sender knew, if it carries blocks.
    past: Option<CausalPast>,
}

impl<T: Clone> Wire<T> {
    pub(crate) fn new(network: &Network, from: Party, to: Party) -> Self {
        Self { network: network.clone(), from, to, queue: Vec::new() }
    }

    pub(crate) fn send(&mut self, kind: &str, has_blocks: bool, message: T) {
        let (mut state, now) = (self.network.lock(), Instant::now());
        state.messages += 1;
        let effect = state.filter(self.from, self.to, kind);
        let past = has_blocks.then(|| state.timeline.past(self.from));
        // The peer has no timeline, so what happens to a message for it is noted on the sender's.
        if let (Some(effect), (_, Party::Node(node)) | (Party::Node(node), _)) =
            (effect, (self.from, self.to))
        {
            state.timeline.note(node, effect.event());
        }
        let overtaken: Vec<_> = self.queue.extract_if(.., |it| it.is_held).collect();
        let (copies, delay, is_held) = match effect {
            Some(Effect::Drop) => (0, Duration::ZERO, false),
            Some(Effect::Delay { milliseconds }) => {
                (1, Duration::from_millis(milliseconds.into()), false)
            }
            Some(Effect::Repeat) => (2, Duration::ZERO, false),
            Some(Effect::Reorder) if overtaken.is_empty() => (1, LONGEST_HOLD, true),
            Some(Effect::Reorder) | None => (1, Duration::ZERO, false),
        };
        self.queue.extend(vec![InFlight { message, due: now + delay, is_held, past }; copies]);
        let release = |held| InFlight { due: now, is_held: false, ..held };
        self.queue.extend(overtaken.into_iter().map(release));
    }

    /// The messages that have arrived by now.
    pub(crate) fn arrivals(&mut self) -> Vec<T> {
        let now = Instant::now();
        let arrive = |InFlight { message, past, .. }: InFlight<T>| {
            if let (Some(past), Party::Node(node)) = (past, self.to) {
                self.network.lock().timeline.receive(node, past);
            }
            message
        };
        self.queue.extract_if(.., |in_flight| in_flight.due <= now).map(arrive).collect()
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
        network.heal();
        assert!(network.connects(a, c));
    }
}
