//! A finding: a [`Mismatch`] with its dissenters and its id. The id comes from the dissenters and the
//! mismatch's lane, kind and `cause`. Known deviations match on its `facts`.

pub(crate) mod cause;
pub(crate) mod facts;
pub(crate) mod message;
pub(crate) mod migration;
pub(crate) mod mismatch;

use crate::{Check, Known, Mismatch, Side};
use alloy_primitives::{hex, keccak256};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub dissenters: Vec<String>,
    /// Those that the vote alone would blame, where the blame was reassigned. The id rests on them, so that
    /// it is the same whether or not a reference is installed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outvoted: Vec<String>,
    /// The clients that had no vote, each with its known deviation.
    #[serde(default)]
    pub known: Vec<(String, Known)>,
    /// The one that the dissenters failed. Neither version 1 nor a dead worker says.
    #[serde(default)]
    pub check: Option<Check>,
    #[serde(flatten)]
    pub mismatch: Mismatch,
}

impl Finding {
    pub(crate) fn new(mismatch: Mismatch, mut dissenters: Vec<String>) -> Self {
        dissenters.sort();
        let id = id(&mismatch, &dissenters, &mismatch.cause.key());
        Self { id, dissenters, outvoted: Vec::new(), known: Vec::new(), check: None, mismatch }
    }

    /// No side has a majority, and nothing else says which is right.
    pub fn is_tie(&self) -> bool {
        let dissents = |side: &Side| {
            !side.breaks_rule && side.clients.keys().all(|it| self.dissenters.contains(it))
        };
        self.mismatch.sides.len() > 1 && self.mismatch.sides.iter().all(dissents)
    }

    /// Blames others than the vote did.
    pub fn reassign_blame(&mut self, mut dissenters: Vec<String>) {
        dissenters.sort();
        if dissenters != self.dissenters {
            self.outvoted = std::mem::replace(&mut self.dissenters, dissenters);
        }
    }

    /// The dissenters that its id rests on.
    pub fn voted(&self) -> &[String] {
        if self.outvoted.is_empty() { &self.dissenters } else { &self.outvoted }
    }

    pub(crate) fn has_the_kind_of(&self, id: &str) -> bool {
        id.split_once('-').is_some_and(|(kind, _)| kind == self.mismatch.kind.to_string())
    }

    /// Its own, and then those that version 1 can have given it, which baselines and folders hold.
    pub fn ids(&self) -> impl Iterator<Item = String> {
        let old = migration::sentences(&self.mismatch).into_iter();
        let old = old.map(|cause| id(&self.mismatch, self.voted(), &cause));
        [self.id.clone()].into_iter().chain(old)
    }
}

fn id(Mismatch { kind, lane, .. }: &Mismatch, dissenters: &[String], cause: &str) -> String {
    let digest = keccak256(format!("{lane} {} {cause}", dissenters.join(",")));
    format!("{kind}-{}", hex::encode(&digest[..5]))
}

/// One line.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Mismatch { lane, cause, .. } = &self.mismatch;
        write!(f, "{} in the {lane} lane: {}: {cause}", self.id, self.dissenters.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Facts, FindingKind, Property};

    #[test]
    fn rewording_a_cause_changes_no_id() {
        let id = |code, text, subject| {
            let cause = Property::new(code, text).about(subject);
            let failure =
                Mismatch::failure(FindingKind::Property, "evm", "a", String::new(), Facts::new());
            Finding::new(Mismatch { cause, ..failure }, vec!["a".into()]).id
        };
        let first = id("opcode", "{}", "ADD");
        assert_eq!(first, id("opcode", "the result of {} differs", "ADD"));
        assert_ne!(first, id("opcode", "{}", "MUL"));
        assert_ne!(first, id("other", "{}", "ADD"));
    }
}
