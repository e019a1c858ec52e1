//! What has come of each of a node's mutants, kept on disk so that the benchmark resumes.

use anyhow::Result;
use dissent_util::{Format, files};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;

const FORMAT: Format = Format { name: "dissent-node-mutant-results", version: 1 };

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "kebab-case")]
pub(super) enum Verdict {
    NeverRun,
    /// Its code ran, and it would have changed no value.
    NeverReached,
    Reached,
    Found {
        cause: String,
        seconds: f64,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct NodeResults {
    #[serde(skip)]
    file: PathBuf,
    pub(super) verdicts: Vec<Verdict>,
    /// The ids of the findings that the node gives with no mutant on.
    pub(super) own_findings: BTreeSet<String>,
    /// The mutants that have yet to be tried alone. Absent until the node has run with none on.
    pub(super) alone: Option<Vec<usize>>,
    /// Those that have yet to last through a whole campaign together. The last group is next.
    pub(super) groups: Vec<Vec<usize>>,
}

impl NodeResults {
    pub(super) fn open(file: PathBuf, mutants: usize) -> Result<Self> {
        let stored = file.exists().then(|| files::read_stored(&file, FORMAT)).transpose()?;
        let new = || Self { verdicts: vec![Verdict::NeverRun; mutants], ..Self::default() };
        Ok(Self { file, ..stored.unwrap_or_else(new) })
    }

    pub(super) fn save(&self) -> Result<()> {
        files::write_whole(&self.file, &serde_json::to_vec(&FORMAT.wrap(self))?)
    }

    /// No verdict goes down.
    pub(super) fn note_reach(&mut self, mutant: usize, reach: Verdict) {
        if reach > self.verdicts[mutant] {
            self.verdicts[mutant] = reach;
        }
    }

    pub(super) fn note_found(&mut self, mutant: usize, cause: String, seconds: f64) {
        self.verdicts[mutant] = Verdict::Found { cause, seconds };
        self.groups.iter_mut().for_each(|group| group.retain(|&member| member != mutant));
    }
}
