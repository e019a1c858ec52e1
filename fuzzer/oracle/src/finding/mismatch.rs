//! A difference as a lane describes it, before the vote.

use super::message;
use crate::{CRASH, Cause, Fact, Facts, HANG};
use dissent_chain::Fork;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FindingKind {
    Divergence,
    Crash,
    Hang,
    /// Every client that was asked broke the same rule, so none differs from another.
    Property,
}

/// Clients that gave the same answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Side {
    /// Each client, with its own message.
    pub clients: BTreeMap<String, String>,
    /// Whether this answer is wrong however many give it, as accepting a forged block is.
    pub breaks_rule: bool,
}

impl Side {
    /// Groups `(client, answer, message)` by answer.
    pub fn group<Answer: PartialEq>(
        answers: impl IntoIterator<Item = (String, Answer, String)>,
        breaks_rule: impl Fn(&Answer) -> bool,
    ) -> Vec<Self> {
        let mut sides: Vec<(Answer, Self)> = Vec::new();
        for (client, answer, message) in answers {
            match sides.iter_mut().find(|(known, _)| *known == answer) {
                Some((_, side)) => drop(side.clients.insert(client, message)),
                None => {
                    let (clients, breaks_rule) = ([(client, message)].into(), breaks_rule(&answer));
                    sides.push((answer, Self { clients, breaks_rule }));
                }
            }
        }
        sides.into_iter().map(|(_, side)| side).collect()
    }
}

/// Where clients first differ, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Location {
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

/// `migration.rs` deserialises it, from any version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Mismatch {
    pub kind: FindingKind,
    pub lane: String,
    /// Where in the input it shows, for people.
    pub place: String,
    /// Findings with the same cause and dissenters are one finding.
    #[serde(flatten)]
    pub cause: Cause,
    pub sides: Vec<Side>,
    pub facts: Facts,
    #[serde(rename = "spot")]
    pub location: Location,
}

impl Mismatch {
    /// One client crashed or hung.
    pub fn failure(
        kind: FindingKind,
        lane: &str,
        client: &str,
        message: String,
        facts: Facts,
    ) -> Self {
        let cause = match kind {
            FindingKind::Hang => HANG.cause(),
            _ => CRASH.about(message::generalise_crash(&message)),
        };
        let sides = vec![Side { clients: [(client.into(), message)].into(), breaks_rule: true }];
        let (lane, place) = (lane.into(), "the whole input".into());
        Self { kind, lane, place, cause, sides, facts, location: Location::default() }
    }

    pub fn fork(&self) -> Option<Fork> {
        self.facts.get(&Fact::Fork)?.names().first()?.parse().ok()
    }

    /// What is said of a fork also holds for those that change only its blob parameters.
    pub(crate) fn is_at(&self, is_wanted: impl Fn(Fork) -> bool) -> bool {
        self.fork().is_some_and(|fork| is_wanted(fork) || is_wanted(fork.rules()))
    }

    /// A client's answer, if it has a side, without the log that is shown beside a death.
    pub fn answer_of(&self, client: &str) -> Option<&str> {
        self.sides
            .iter()
            .find_map(|side| side.clients.get(client))
            .map(|it| message::without_log(it))
    }

    /// Whether a client failed for want of room, which is no fault of its own.
    pub fn blames_the_disk(&self) -> bool {
        const SIGNS: [&str; 3] =
            ["no space left on device", "disk quota exceeded", "low disk space"];
        let mut answers = self.sides.iter().flat_map(|side| side.clients.values());
        answers.any(|message| SIGNS.iter().any(|sign| message.to_lowercase().contains(sign)))
    }

    pub fn has_dissent(&self) -> bool {
        self.sides.len() > 1 || self.breaks_rule()
    }

    pub fn breaks_rule(&self) -> bool {
        self.sides.iter().any(|side| side.breaks_rule)
    }

    /// Those that have a side.
    pub(crate) fn clients(&self) -> impl Iterator<Item = &String> {
        self.sides.iter().flat_map(|side| side.clients.keys())
    }

    /// Leaves only the clients that are kept, and the sides that they are on.
    pub(crate) fn retain(&mut self, is_kept: impl Fn(&String) -> bool) {
        self.sides.iter_mut().for_each(|side| side.clients.retain(|client, _| is_kept(client)));
        self.sides.retain(|side| !side.clients.is_empty());
    }
}
