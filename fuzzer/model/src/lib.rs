//! A node's state model, learned from outside. It knows no protocol: states, messages and reactions
//! are names.
//!
//! A lane tells the [`Model`] each [`Step`] that it saw, and asks it which message to send next.

mod chooser;
mod difference;
mod drawing;
mod sequences;
mod store;
mod turn;

pub use difference::Difference;
pub use store::{Models, Paths, read_model, read_models};
pub use turn::Turn;

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Model {
    /// The states in which dialogues have begun.
    starts: BTreeSet<String>,
    /// For each state, each message that could be sent there, and what came of it.
    states: BTreeMap<String, BTreeMap<String, Vec<Edge>>>,
    sequences: BTreeSet<String>,
    #[serde(skip)]
    outlook: chooser::Outlook,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Edge {
    reaction: String,
    to: String,
    count: u64,
    /// The variant of the message that first had this outcome.
    variant: u32,
}

/// One message, and what came of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    pub from: String,
    pub message: String,
    /// Picks among the message's forms. The model tells them apart only by their outcomes.
    pub variant: u32,
    pub reaction: String,
    pub to: String,
}

impl Edge {
    fn has_outcome(&self, reaction: &str, to: &str) -> bool {
        self.reaction == reaction && self.to == to
    }
}

impl Model {
    pub fn begin(&mut self, state: &str) {
        self.starts.insert(state.into());
    }

    /// Says whether the transition is new.
    pub fn observe(&mut self, Step { from, message, variant, reaction, to }: &Step) -> bool {
        self.states.entry(to.clone()).or_default();
        let edges =
            self.states.entry(from.clone()).or_default().entry(message.clone()).or_default();
        let known = edges.iter_mut().find(|edge| edge.has_outcome(reaction, to));
        let is_new = known.map(|edge| edge.count += 1).is_none();
        if is_new {
            edges.push(Edge {
                reaction: reaction.clone(),
                to: to.clone(),
                count: 1,
                variant: *variant,
            });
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

    fn edges(&self, state: &str, message: &str) -> &[Edge] {
        self.states.get(state).and_then(|known| known.get(message)).map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
fn step(from: &str, message: &str, reaction: &str, to: &str) -> Step {
    let [from, message, reaction, to] = [from, message, reaction, to].map(String::from);
    Step { from, message, variant: 0, reaction, to }
}
