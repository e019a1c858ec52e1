//! A fixture runner. It reads paths on standard input, or takes one as `{file}` and starts anew each time.

use super::broken;
use crate::Timer;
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
    memory: u64,
    timer: Timer,
    running: Option<Conversation>,
}

impl Runner {
    pub(super) fn new(command: Vec<String>, memory: u64, timer: Timer) -> Self {
        Self { command, memory, timer, running: None }
    }

    /// `fixture` holds one test, of this many blocks.
    pub(super) fn run(&mut self, fixture: &str, blocks: usize) -> Result<Report, Fault> {
        let mut file = tempfile::Builder::new().suffix(".json").tempfile().map_err(broken)?;
        file.write_all(fixture.as_bytes()).map_err(broken)?;
        let command = Values::default().with_path("file", file.path()).fill_all(&self.command);
        let batched = command == self.command;
        let running = self
            .running
            .take()
            .map_or_else(|| Conversation::start(&command, self.memory, &self.timer), Ok);
        let mut running = running.map_err(broken)?;
        running.expect(blocks);
        if batched {
            writeln!(running, "{}", file.path().display())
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
