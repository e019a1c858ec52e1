//! A fixture runner. It reads paths on standard input, or takes one as `{file}` and starts anew each time.

use super::broken;
use crate::Limits;
use crate::conversation::Conversation;
use crate::template::Values;
use alloy_primitives::B256;
use dissent_adapter::Fault;
use serde::Deserialize;
use std::io::Write;

/// What runners print for each test, in a JSON array for each file. Their exit status says nothing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub(super) pass: bool,
    pub(super) error: Option<String>,
    pub(super) state_root: Option<B256>,
}

pub(super) struct Runner {
    command: Vec<String>,
    limits: Limits,
    running: Option<Conversation>,
}

impl Runner {
    pub(super) fn new(command: Vec<String>, limits: Limits) -> Self {
        Self { command, limits, running: None }
    }

    /// `fixture` holds one test.
    pub(super) fn run(&mut self, fixture: &str) -> Result<Report, Fault> {
        let mut file = tempfile::Builder::new().suffix(".json").tempfile().map_err(broken)?;
        file.write_all(fixture.as_bytes()).map_err(broken)?;
        let command = Values::default().with_path("file", file.path()).fill_all(&self.command);
        let batched = command == self.command;
        let running =
            self.running.take().map_or_else(|| Conversation::start(&command, self.limits), Ok);
        let mut running = running.map_err(broken)?;
        if batched {
            writeln!(running.input(), "{}", file.path().display())
                .map_err(|error| running.explain(&error))?;
        }
        let reports =
            <[Report; 1]>::deserialize(&mut serde_json::Deserializer::from_reader(&mut running));
        let [report] = reports.map_err(|error| running.explain(&error.into()))?;
        running.has_started();
        self.running = batched.then_some(running);
        Ok(report)
    }
}
