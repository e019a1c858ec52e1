//! What the supervisor and a worker tell each other: orders on the worker's standard input, and one
//! event for each line of its standard output. Its keeper passes the events on.

use crate::OutFolder;
use alloy_primitives::B256;
use dissent_oracle::resume::SkippedFile;
use dissent_oracle::{BadInput, Kind, Reason, Results, Source, Tally};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Orders {
    pub lane: String,
    /// Whatever the lane needs, which the engine does not read.
    pub setup: Box<RawValue>,
    pub out: OutFolder,
    pub board: PathBuf,
    pub(crate) seed: u64,
    pub(crate) cases: Option<u64>,
    /// Whether other workers add to the same corpus.
    pub(crate) shared: bool,
    /// The hashes of inputs that have killed a worker.
    pub(crate) deadly: Vec<B256>,
}

impl Orders {
    /// Whether the run has to repeat exactly, and so may take nothing that depends on timing.
    pub fn is_reproducible(&self) -> bool {
        self.cases.is_some() && !self.shared
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Event {
    /// Totals since this worker started. A keeper adds those of the workers before it.
    Report {
        tally: Tally,
        gauges: Tally,
        results: Results,
    },
    Suspect(Box<RawValue>),
    Skipped(SkippedFile),
    /// Only a keeper can say this.
    Casualty(Casualty),
    /// Or this: its worker died outside any client, of no fault of its own.
    Death(Reason),
    Failed {
        message: String,
        bad_input: bool,
    },
    Finished,
}

/// An embedded client took a worker down.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Casualty {
    pub(crate) kind: Kind,
    pub(crate) source: Source,
    pub(crate) client: String,
    pub(crate) words: String,
    pub(crate) input: Vec<u8>,
}

impl Event {
    pub(crate) fn failed(error: &anyhow::Error) -> Self {
        Self::Failed { message: format!("{error:#}"), bad_input: error.is::<BadInput>() }
    }
}
