//! A node's states, and the transitions that it has been seen to take.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Model {
    /// The states in which message sequences have begun.
    pub(crate) starts: BTreeSet<String>,
    /// For each state, each message that could be sent there, and what came of it.
    pub(crate) states: BTreeMap<String, BTreeMap<String, Vec<Edge>>>,
    pub(crate) sequences: BTreeSet<String>,
    #[serde(skip)]
    pub(crate) lookahead: Lookahead,
}

impl Model {
    pub fn begin(&mut self, state: &str) {
        self.starts.insert(state.into());
    }

    /// Says whether the transition is new.
    pub fn observe(
        &mut self,
        Transition { from, message, variant, reaction, to }: &Transition,
    ) -> bool {
        self.states.entry(to.clone()).or_default();
        let edges =
            self.states.entry(from.clone()).or_default().entry(message.clone()).or_default();
        let known = edges.iter_mut().find(|edge| edge.has_outcome(reaction, to));
        let is_new = known.map(|edge| edge.count += 1).is_none();
        if is_new {
            let (reaction, to) = (reaction.clone(), to.clone());
            edges.push(Edge { reaction, to, count: 1, variant: *variant });
        }
        is_new
    }

    pub fn states(&self) -> usize {
        self.states.len()
    }

    pub fn knows(&self, state: &str) -> bool {
        self.states.contains_key(state)
    }

    pub fn transitions(&self) -> usize {
        self.states.values().flat_map(BTreeMap::values).map(Vec::len).sum()
    }

    pub(crate) fn edges(&self, state: &str, message: &str) -> &[Edge] {
        self.states.get(state).and_then(|known| known.get(message)).map_or(&[], Vec::as_slice)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Edge {
    pub(crate) reaction: String,
    pub(crate) to: String,
    pub(crate) count: u64,
    /// The variant of the message that first had this outcome.
    pub(crate) variant: u32,
}

impl Edge {
    pub(crate) fn has_outcome(&self, reaction: &str, to: &str) -> bool {
        self.reaction == reaction && self.to == to
    }
}

/// One message, and what came of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Transition {
    pub from: String,
    pub message: String,
    /// Picks among the message's forms. The model tells them apart only by their outcomes.
    pub variant: u32,
    pub reaction: String,
    pub to: String,
}

#[cfg(test)]
pub(crate) fn step(from: &str, message: &str, reaction: &str, to: &str) -> Transition {
    let [from, message, reaction, to] = [from, message, reaction, to].map(String::from);
    Transition { from, message, variant: 0, reaction, to }
}

/// What `chooser.rs` keeps between choices.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lookahead {
    /// What could be sent when each state was last seen. Not every script may send every message.
    pub offered: BTreeMap<String, Vec<String>>,
    /// The worth of the best message in each state.
    pub values: BTreeMap<String, f64>,
    pub choices: u32,
}
