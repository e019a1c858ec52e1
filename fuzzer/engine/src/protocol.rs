//! What the supervisor and a worker tell each other: a config on the worker's standard input, and one
//! event for each line of its standard output.

use crate::OutFolder;
use alloy_primitives::B256;
use anyhow::Result;
use dissent_oracle::Results;
use dissent_util::Counters;
use dissent_util::resume::SkippedFile;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

/// How often the supervisor, and anything else that waits, polls.
pub(crate) const TICK: Duration = Duration::from_millis(25);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerConfig {
    pub lane: String,
    /// Whatever the lane needs, which the engine does not read.
    pub setup: Box<RawValue>,
    pub out: OutFolder,
    /// The file of its [`crate::WorkerShmem`].
    pub shmem: PathBuf,
    pub(crate) seed: u64,
    pub(crate) cases: Option<u64>,
    /// Whether other workers add to the same corpus.
    pub(crate) shared: bool,
    /// The hashes of inputs that have crashed or hung this worker.
    pub(crate) crashing_inputs: Vec<B256>,
}

impl WorkerConfig {
    /// Whether the run has to repeat exactly, and so may take nothing that depends on timing.
    pub fn is_reproducible(&self) -> bool {
        self.cases.is_some() && !self.shared
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum WorkerEvent {
    Report(WorkerReport),
    Candidate(Box<RawValue>),
    Skipped(SkippedFile),
    Failed { message: String, bad_input: bool },
    Finished,
}

/// Totals since the worker's process started.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct WorkerReport {
    pub(crate) counters: Counters,
    pub(crate) gauges: Counters,
    pub(crate) results: Results,
}

impl WorkerEvent {
    pub(crate) fn send(&self) -> Result<()> {
        Ok(writeln!(io::stdout(), "{}", serde_json::to_string(self)?)?)
    }
}
