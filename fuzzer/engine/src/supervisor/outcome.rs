//! What has become of a campaign's findings and suspects, for its summary.

use dissent_oracle::resume::SkippedFile;
use dissent_oracle::{Finding, Frequency, Known, NotChecked, Reason};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// A finding that is on disk, and holds for this run.
#[derive(Clone, Debug)]
pub struct Found {
    pub finding: Finding,
    pub flaky: bool,
    pub frequency: Option<Frequency>,
    /// Shrinking is over. Until then, it may yet turn out to be a symptom of another finding.
    pub settled: bool,
    /// Counted in the run that first saw it.
    pub first_seen_s: f64,
    pub path: PathBuf,
}

/// The finding that is being worked on.
#[derive(Clone, Debug)]
pub enum Hearing {
    Confirming(String),
    Shrinking { id: String, tries: u64 },
}

/// Everything but the findings that a run has to account for.
#[derive(Clone, Debug, Default)]
pub struct Accounts {
    /// The findings from earlier runs and other machines, by folder.
    pub stored: BTreeMap<PathBuf, Stored>,
    /// Those that are not confirmed yet, by file.
    pub suspects: BTreeMap<PathBuf, Unconfirmed>,
    /// The id of each symptom, with that of the finding that shrinking traced it to.
    pub symptoms: BTreeMap<String, String>,
    /// How often each happened.
    pub deaths: BTreeMap<Death, u64>,
    pub skipped_files: BTreeSet<SkippedFile>,
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub finding: Finding,
    pub status: StoredStatus,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoredStatus {
    /// Under this id, which may not be its own.
    Repeats(String),
    /// It is too rare for a replay to show, and its dissenters are the releases that had it.
    Stands,
    /// Its own input did not show it, and a new one has.
    SeenAgain,
    NoLongerRepeats,
    Known(Vec<(String, Known)>),
    Unchecked(NotChecked),
}

#[derive(Clone, Debug)]
pub struct Unconfirmed {
    pub finding: Finding,
    pub why: NotChecked,
}

/// A process died, and nothing shows that a client is at fault.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Death {
    pub lane: String,
    /// The client that was running, if any was.
    pub client: Option<String>,
    pub reason: Reason,
}

impl Accounts {
    /// The stored findings and suspects that this run should have decided, and why it did not.
    pub fn gaps(&self) -> impl Iterator<Item = (&PathBuf, &Finding, &NotChecked)> {
        let stored = self.stored.iter().filter_map(|(path, stored)| match &stored.status {
            StoredStatus::Unchecked(why) => Some((path, &stored.finding, why)),
            _ => None,
        });
        let suspects = self.suspects.iter().map(|(path, it)| (path, &it.finding, &it.why));
        stored.chain(suspects).filter(|(.., why)| why.leaves_a_gap())
    }
}
