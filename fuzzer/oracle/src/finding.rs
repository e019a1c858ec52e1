//! A difference as a lane describes it, and the finding that it may become.

use alloy_primitives::{hex, keccak256};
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

/// What known deviations and baselines match on. `docs/findings.md` lists the names.
pub type Facts = BTreeMap<String, String>;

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
pub struct Dispute {
    pub kind: Kind,
    pub lane: String,
    /// Where in the input it shows, for people.
    pub place: String,
    /// What went wrong, free of anything that changes from one input to the next. Findings with the
    /// same cause and dissenters are one finding.
    pub cause: String,
    pub sides: Vec<Side>,
    pub facts: Facts,
    #[serde(default)]
    pub spot: Spot,
}

impl Dispute {
    /// One client crashed or hung.
    pub fn failure(kind: Kind, lane: &str, client: &str, words: String, facts: Facts) -> Self {
        let cause = generalise(&without_build_folders(&words));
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

    /// Baselines may hold a crash's cause, or its id, as it is with the build folders left in.
    pub(crate) fn with_build_folders(&self) -> Option<Self> {
        let words = self.sides.first()?.clients.values().next()?;
        (self.kind == Kind::Crash).then(|| Self { cause: generalise(words), ..self.clone() })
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
    #[serde(flatten)]
    pub dispute: Dispute,
}

impl Finding {
    pub(crate) fn new(dispute: Dispute, mut dissenters: Vec<String>) -> Self {
        dissenters.sort();
        let Dispute { kind, lane, cause, .. } = &dispute;
        let digest = keccak256(format!("{lane} {} {cause}", dissenters.join(",")));
        Self { id: format!("{kind}-{}", hex::encode(&digest[..5])), dissenters, dispute }
    }

    pub(crate) fn id_with_build_folders(&self) -> Option<String> {
        Some(Self::new(self.dispute.with_build_folders()?, self.dissenters.clone()).id)
    }
}

/// One line.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Dispute { lane, cause, .. } = &self.dispute;
        write!(f, "{} in the {lane} lane: {}: {cause}", self.id, self.dissenters.join(", "))
    }
}

/// A Rust panic names the folder that its crate was built from, which differs between machines.
fn without_build_folders(message: &str) -> String {
    let in_crate =
        |word: &'_ str| Some(word.split_once("/registry/src/")?.1.split_once('/')?.1.to_owned());
    message
        .split(' ')
        .map(|word| in_crate(word).unwrap_or(word.into()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Takes the numbers, hashes and addresses out of a client's message, and anything unprintable.
pub fn generalise(message: &str) -> String {
    const MAX_WORDS: usize = 16;
    let words = message.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    let plain =
        words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()));
    plain.take(MAX_WORDS).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_has_one_id_wherever_its_crate_was_built() {
        let [mine, yours] = ["/home/me", "/Users/you"].map(|home| {
            let words = format!(
                "panicked at {home}/.cargo/registry/src/mirror-1f/evm-1.0.0/src/call.rs:6:1: empty"
            );
            Finding::new(
                Dispute::failure(Kind::Crash, "evm", "a", words, Facts::new()),
                vec!["a".into()],
            )
        });
        assert_eq!(
            (&mine.id, mine.dispute.cause.as_str()),
            (&yours.id, "panicked at src call rs empty")
        );
        assert_ne!(mine.id_with_build_folders(), yours.id_with_build_folders());
    }

    #[test]
    fn messages_that_differ_in_numbers_have_one_cause() {
        let first = generalise("nonce too low: address 0xab12, tx: 3 state: 4");
        assert_eq!(first, generalise("nonce too low: address 0x99fe, tx: 17 state: 18"));
        assert_ne!(first, generalise("nonce too high: address 0xab12, tx: 5 state: 4"));
    }
}
