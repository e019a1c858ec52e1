//! The runs so far, kept on disk so that the benchmark resumes.

use anyhow::Result;
use dissent_util::{Format, files};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const FORMAT: Format = Format { name: "dissent-bug-runs", version: 1 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Ablation {
    Whole,
    NoFeedback,
    OneTransaction,
    /// Messages are picked without the state model.
    Uniform,
}

impl Ablation {
    pub(super) fn compared(live: bool) -> &'static [Self] {
        if live { &[Self::Uniform] } else { &[Self::NoFeedback, Self::OneTransaction] }
    }
}

/// What makes two campaigns the same run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RunSettings {
    pub(super) client: String,
    pub(super) variant: Ablation,
    pub(super) seed: u64,
    pub(super) limit_s: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct BugRun {
    pub(super) terms: RunSettings,
    pub(super) elapsed_s: f64,
    /// How many cases the release ran.
    pub(super) cases: u64,
    /// The bugs that it looked for, each with the seconds until it was first seen.
    pub(super) bugs: BTreeMap<String, Option<f64>>,
    pub(super) findings: Vec<RunFinding>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RunFinding {
    pub(super) id: String,
    pub(super) cause: String,
    /// The bug that it was shown to be.
    pub(super) bug: Option<String>,
    pub(super) transactions: usize,
    pub(super) code_bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct BugRuns {
    pub(super) runs: Vec<BugRun>,
}

impl BugRuns {
    pub(super) fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        FORMAT.decode(&files::read_text(path)?).map_err(|error| files::unreadable(path, error))
    }

    pub(super) fn add(&mut self, run: BugRun, path: &Path) -> Result<()> {
        self.runs.push(run);
        files::write_whole(path, &serde_json::to_vec_pretty(&FORMAT.wrap(self))?)
    }

    /// The first run on these terms that looked for a bug.
    pub(super) fn of(&self, terms: &RunSettings, bug: &str) -> Option<&BugRun> {
        self.runs.iter().find(|run| run.terms == *terms && run.bugs.contains_key(bug))
    }
}
