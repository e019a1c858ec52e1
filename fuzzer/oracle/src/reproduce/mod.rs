//! Repeats a difference on fresh instances, through a lane's [`Reproducer`]: `confirm` for a new
//! candidate, `shrink` to make it small, and `recheck` for a finding of an earlier campaign.

pub(crate) mod confirm;
pub(crate) mod recheck;
mod same;
#[cfg(test)]
mod scripted;
pub(crate) mod shrink;

use crate::{Finding, RunReport};
use anyhow::Result;
use dissent_util::Format;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fmt::Debug;
use std::time::Duration;

/// A value that can be kept in a corpus or a finding, and sent between processes.
pub trait Stored: Clone + Debug + Serialize + DeserializeOwned + Send + 'static {}

impl<T: Clone + Debug + Serialize + DeserializeOwned + Send + 'static> Stored for T {}

/// The half of a lane that repeats an input, with every client in a process of its own.
pub trait Reproducer {
    /// Intent, which can be mutated and shrunk.
    type Input: Stored;
    /// Bytes, which replay the same in every release.
    type Sealed: Stored;

    const LANE: &'static str;
    /// The format of a corpus entry.
    const INPUT: Format;
    /// How many runs a finding gets to show. With more than one, a finding that shows only at times is shrunk too.
    const TRIES: usize = 1;
    /// The most that goes into shrinking one finding.
    const SHRINK_TIME: Duration = Duration::from_secs(60);
    /// After this long, confirming or shrinking one difference gives way to new candidates.
    const TURN: Duration = Duration::from_secs(15);

    /// Replaces every client with a fresh instance.
    fn refresh(&mut self);
    /// Until the next refresh, it may leave out the work that this finding does not need.
    fn focus(&mut self, _finding: &Finding) {}
    /// Whether this lane knows a repeat's finding for a better account of a candidate with the same
    /// dissenter. Otherwise a finding with another cause is kept beside it.
    fn explains(_candidate: &Finding, _found: &Finding) -> bool {
        false
    }
    /// Seals and runs one input.
    fn try_input(&mut self, input: &Self::Input) -> Result<(Self::Sealed, RunReport)>;
    /// Runs sealed inputs in order on the same instances, up to the first finding.
    fn replay(&mut self, sequence: &[Self::Sealed]) -> Result<RunReport>;
    /// As [`Self::replay`]. A lane whose sequences take minutes gives up once `goes_on` is false.
    fn replay_while(
        &mut self,
        sequence: &[Self::Sealed],
        _goes_on: &dyn Fn() -> bool,
    ) -> Result<RunReport> {
        self.replay(sequence)
    }
    /// As [`Self::replay`]. A lane may go on to ways that are fair only to the finding that it looks for.
    fn replay_finding(&mut self, _: &Finding, sequence: &[Self::Sealed]) -> Result<RunReport> {
        self.replay(sequence)
    }
    /// Makes the `nth` of the ways to simplify an input, or nothing once there are no more.
    fn simplify(&self, input: &Self::Input, nth: usize) -> Option<Self::Input>;
    /// Inputs that run as this one does, and stop sooner.
    fn prefixes(&self, _input: &Self::Input) -> Vec<Self::Input> {
        Vec::new()
    }
    /// Inputs that leave out the start of a long one, the shortest first and the whole last. A candidate is
    /// tried on these first.
    fn suffixes(&self, _input: &Self::Input) -> Vec<Self::Input> {
        Vec::new()
    }
    /// More files for a finding's folder, by name.
    fn exports(&mut self, input: &Self::Input, finding: &Finding) -> Result<Vec<Export>>;
}

/// A file that shows a finding without dissent.
pub struct Export {
    pub name: String,
    pub content: String,
    /// Whose results it expects, and who fails it.
    pub about: String,
    /// How a client's own tool runs it.
    pub command: String,
}

/// Who saw a candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CandidateSource {
    Lane,
    /// A worker died or hung in an embedded client, so no lane has described it.
    WorkerDeath,
    /// The same, for want of the memory that all the worker's clients share.
    WorkerOutOfMemory,
}
