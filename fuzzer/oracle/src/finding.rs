//! A difference as a lane describes it, and the finding that it may become.

use crate::{CRASH, Cause, Check, Fact, Facts, HANG, Known, message, migration};
use alloy_primitives::{hex, keccak256};
use dissent_chain::Fork;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeMap, fmt};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Divergence,
    Crash,
    Hang,
    /// Every client that was asked broke the same rule, so none differs from another.
    Property,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Clients that gave the same answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Side {
    /// Each client, with its answer in its own words.
    pub clients: BTreeMap<String, String>,
    /// Whether this answer is wrong however many give it, as accepting a forged block is.
    pub breaks_rule: bool,
}

impl Side {
    /// Groups `(client, answer, words)` by answer.
    pub fn group<Answer: PartialEq>(
        answers: impl IntoIterator<Item = (String, Answer, String)>,
        breaks_rule: impl Fn(&Answer) -> bool,
    ) -> Vec<Self> {
        let mut sides: Vec<(Answer, Self)> = Vec::new();
        for (client, answer, words) in answers {
            match sides.iter_mut().find(|(known, _)| *known == answer) {
                Some((_, side)) => drop(side.clients.insert(client, words)),
                None => {
                    let side = Self {
                        clients: [(client, words)].into(),
                        breaks_rule: breaks_rule(&answer),
                    };
                    sides.push((answer, side));
                }
            }
        }
        sides.into_iter().map(|(_, side)| side).collect()
    }
}

/// Where clients first differ, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spot {
    /// Counted through the input, from 1.
    pub block: Option<usize>,
    /// Its index in the block.
    pub transaction: Option<usize>,
    /// The index of the last step that the clients agree on, whose effect differs.
    pub step: Option<usize>,
    pub opcode: Option<String>,
    /// The EIP-3155 lines up to that step.
    pub agreed: Vec<Value>,
    /// Each client's next line, or null where its transaction ends.
    pub next: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "migration::StoredDispute")]
pub struct Dispute {
    pub kind: Kind,
    pub lane: String,
    /// Where in the input it shows, for people.
    pub place: String,
    /// Findings with the same cause and dissenters are one finding.
    #[serde(flatten)]
    pub cause: Cause,
    pub sides: Vec<Side>,
    pub facts: Facts,
    pub spot: Spot,
}

impl Dispute {
    /// One client crashed or hung.
    pub fn failure(kind: Kind, lane: &str, client: &str, words: String, facts: Facts) -> Self {
        let cause =
            if kind == Kind::Hang { HANG.cause() } else { CRASH.about(message::of_crash(&words)) };
        let sides = vec![Side { clients: [(client.into(), words)].into(), breaks_rule: true }];
        Self {
            kind,
            lane: lane.into(),
            place: "the whole input".into(),
            cause,
            sides,
            facts,
            spot: Spot::default(),
        }
    }

    pub fn fork(&self) -> Option<Fork> {
        self.facts.get(&Fact::Fork)?.names().first()?.parse().ok()
    }

    /// A client's answer, if it has a side.
    pub fn says(&self, client: &str) -> Option<&str> {
        self.sides.iter().find_map(|side| side.clients.get(client)).map(String::as_str)
    }

    /// Whether a client failed for want of room, which is no fault of its own.
    pub fn blames_the_disk(&self) -> bool {
        const SIGNS: [&str; 3] =
            ["no space left on device", "disk quota exceeded", "low disk space"];
        let mut answers = self.sides.iter().flat_map(|side| side.clients.values());
        answers.any(|says| SIGNS.iter().any(|sign| says.to_lowercase().contains(sign)))
    }

    pub fn is_contested(&self) -> bool {
        self.sides.len() > 1 || self.sides.iter().any(|side| side.breaks_rule)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub dissenters: Vec<String>,
    /// Those that the vote alone would blame, where it is overruled. The id rests on them, so that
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
    pub dispute: Dispute,
}

impl Finding {
    pub(crate) fn new(dispute: Dispute, mut dissenters: Vec<String>) -> Self {
        dissenters.sort();
        Self {
            id: id(&dispute, &dissenters, &dispute.cause.key()),
            dissenters,
            outvoted: Vec::new(),
            known: Vec::new(),
            check: None,
            dispute,
        }
    }

    /// No side has a majority, and nothing else says which is right.
    pub fn is_tie(&self) -> bool {
        let dissents = |side: &Side| {
            !side.breaks_rule && side.clients.keys().all(|it| self.dissenters.contains(it))
        };
        self.dispute.sides.len() > 1 && self.dispute.sides.iter().all(dissents)
    }

    /// Blames others than the vote did.
    pub fn overrule(&mut self, mut dissenters: Vec<String>) {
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
        id.split_once('-').is_some_and(|(kind, _)| kind == self.dispute.kind.to_string())
    }

    /// Its own, and then those that version 1 can have given it, which baselines and folders hold.
    pub fn ids(&self) -> impl Iterator<Item = String> {
        let old = migration::sentences(&self.dispute).into_iter();
        [self.id.clone()]
            .into_iter()
            .chain(old.map(|cause| id(&self.dispute, self.voted(), &cause)))
    }
}

fn id(Dispute { kind, lane, .. }: &Dispute, dissenters: &[String], cause: &str) -> String {
    let digest = keccak256(format!("{lane} {} {cause}", dissenters.join(",")));
    format!("{kind}-{}", hex::encode(&digest[..5]))
}

/// One line.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Dispute { lane, cause, .. } = &self.dispute;
        write!(f, "{} in the {lane} lane: {}: {cause}", self.id, self.dissenters.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Property;

    #[test]
    fn rewording_a_cause_changes_no_id() {
        let id = |code, text, subject| {
            let cause = Property::new(code, text).about(subject);
            let failure = Dispute::failure(Kind::Property, "evm", "a", String::new(), Facts::new());
            Finding::new(Dispute { cause, ..failure }, vec!["a".into()]).id
        };
        let first = id("opcode", "{}", "ADD");
        assert_eq!(first, id("opcode", "the result of {} differs", "ADD"));
        assert_ne!(first, id("opcode", "{}", "MUL"));
        assert_ne!(first, id("other", "{}", "ADD"));
    }
}
