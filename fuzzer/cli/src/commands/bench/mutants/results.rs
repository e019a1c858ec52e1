//! What one suite has made of each mutant, kept on disk so that the benchmark resumes.

use super::baseline::Baseline;
use anyhow::Result;
use dissent_util::{Format, files};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

const FORMAT: Format = Format { name: "dissent-mutant-results", version: 1 };

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "kebab-case")]
pub(super) enum Verdict {
    /// No case made it change a value.
    NeverReached,
    Reached,
    /// By this one of the baseline's cases first, which a campaign ran after this many seconds.
    Found {
        case: usize,
        seconds: Option<f64>,
    },
}

impl Verdict {
    pub(super) fn is_found(self) -> bool {
        matches!(self, Self::Found { .. })
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct SuiteResults {
    pub(super) name: String,
    /// When a campaign began, and how many seconds it had.
    pub(super) campaign: Option<(SystemTime, f64)>,
    pub(super) cases: usize,
    /// Fixtures that are for other forks or cannot be run, and cases that fail with no mutant on.
    pub(super) skipped: usize,
    pub(super) failing: usize,
    /// For each block of code, whether the fixtures reach it, or else the campaign's corpus.
    pub(super) covered: Vec<bool>,
    pub(super) verdicts: Vec<Verdict>,
    pub(super) searched_chunks: BTreeSet<usize>,
    pub(super) is_complete: bool,
}

impl SuiteResults {
    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        path.exists().then(|| files::read_stored(path, FORMAT)).transpose()
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        files::write_whole(path, &serde_json::to_vec(&FORMAT.wrap(self))?)
    }

    pub(super) fn take_in(&mut self, baseline: &Baseline, recorded: usize) {
        (self.cases, self.failing) = (baseline.cases.len(), recorded - baseline.cases.len());
        if self.campaign.is_none() {
            self.covered.clone_from(&baseline.covered);
        }
        self.verdicts.resize(baseline.at_start.len(), Verdict::NeverReached);
        for (mutant, verdict) in self.verdicts.iter_mut().enumerate() {
            if !verdict.is_found()
                && (0..baseline.cases.len()).any(|case| baseline.reaches(case, mutant))
            {
                *verdict = Verdict::Reached;
            }
        }
    }

    pub(super) fn found(&self) -> usize {
        self.verdicts.iter().filter(|verdict| verdict.is_found()).count()
    }

    pub(super) fn first_case(&self, mutant: usize) -> Option<usize> {
        if let Verdict::Found { case, .. } = self.verdicts[mutant] { Some(case) } else { None }
    }

    pub(super) fn note_found(&mut self, mutant: usize, case: usize, time: SystemTime) {
        if self.first_case(mutant).is_none_or(|first| case < first) {
            let seconds = self
                .campaign
                .map(|(start, _)| time.duration_since(start).unwrap_or_default().as_secs_f64());
            self.verdicts[mutant] = Verdict::Found { case, seconds };
        }
    }
}
