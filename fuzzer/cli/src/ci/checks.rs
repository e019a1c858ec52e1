//! What a command found, as a list of checks.

use dissent_oracle::{ClientResult, Finding};
use std::fmt::Display;

#[derive(Default)]
pub(crate) struct CiChecks {
    pub(crate) about: String,
    pub(crate) all: Vec<CiCheck>,
}

pub(crate) struct CiCheck {
    pub(crate) group: String,
    pub(crate) name: String,
    pub(crate) outcome: CiOutcome,
    /// One line.
    pub(crate) message: String,
    pub(crate) detail: String,
}

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum CiOutcome {
    /// The command could not do its work.
    Broken,
    Failed,
    Skipped,
    Passed,
}

impl CiCheck {
    /// With no detail.
    pub(crate) fn new(
        group: &str,
        name: impl Display,
        outcome: CiOutcome,
        message: String,
    ) -> Self {
        Self {
            group: group.into(),
            name: name.to_string(),
            outcome,
            message,
            detail: String::new(),
        }
    }
}

impl CiOutcome {
    /// How many passed, failed and were skipped.
    pub(crate) fn totals(outcomes: impl Iterator<Item = impl Into<Self>>) -> [usize; 3] {
        let outcomes: Vec<Self> = outcomes.map(Into::into).collect();
        [Self::Passed, Self::Failed, Self::Skipped]
            .map(|wanted| outcomes.iter().filter(|&&it| it == wanted).count())
    }
}

impl From<&ClientResult> for CiOutcome {
    fn from(result: &ClientResult) -> Self {
        match result {
            ClientResult::Passed => Self::Passed,
            ClientResult::Failed(_) => Self::Failed,
            ClientResult::Known(_) | ClientResult::Inconclusive(..) => Self::Skipped,
        }
    }
}

/// Where a finding shows, and what each client answered.
pub(crate) fn describe(Finding { mismatch, .. }: &Finding) -> String {
    let answers = mismatch.sides.iter().flat_map(|side| &side.clients);
    let answers =
        answers.map(|(client, detail)| format!("\n  {client}: {}", detail.replace('\n', "\n    ")));
    format!("at {}{}", mismatch.place, answers.collect::<String>())
}
