//! A node's state model, learned from outside. It knows no protocol: states and messages are names.
//!
//! A lane tells the [`Model`] each step that it saw, and asks it which message to send next.

mod chooser;
mod drawing;

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// For each state, each message that could be sent there, and how often it led to each state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model {
    states: BTreeMap<String, BTreeMap<String, Successors>>,
}

type Successors = BTreeMap<String, u64>;

impl Model {
    /// Notes which messages can be sent in a state, tried or not.
    pub fn offer(&mut self, state: &str, messages: &[&str]) {
        let known = self.states.entry(state.into()).or_default();
        messages.iter().for_each(|&message| _ = known.entry(message.into()).or_default());
    }

    /// Says whether the transition is new.
    pub fn observe(&mut self, from: &str, message: &str, to: &str) -> bool {
        self.states.entry(to.into()).or_default();
        let successors =
            self.states.entry(from.into()).or_default().entry(message.into()).or_default();
        let count = successors.entry(to.into()).or_default();
        *count += 1;
        *count == 1
    }

    pub fn states(&self) -> usize {
        self.states.len()
    }

    /// Each as `(from, message, to, count)`.
    pub fn transitions(&self) -> impl Iterator<Item = (&str, &str, &str, u64)> {
        self.states.iter().flat_map(|(from, messages)| {
            messages.iter().flat_map(move |(message, successors)| {
                successors
                    .iter()
                    .map(move |(to, &count)| (from.as_str(), message.as_str(), to.as_str(), count))
            })
        })
    }
}
