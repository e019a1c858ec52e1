//! A fixture runner. It reads paths on standard input, or takes one as `{file}` and starts anew each time.

use crate::adapter::piped::{ClientCommand, PipedProcess, broken};
use crate::manifest::template::Placeholders;
use alloy_primitives::B256;
use anyhow::Result;
use dissent_adapter::ClientError;
use serde::Deserialize;
use std::io::Write;

/// What runners print for each test, in a JSON array for each file. Their exit status says nothing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FixtureResult {
    pub(super) pass: bool,
    pub(super) error: Option<String>,
    pub(super) state_root: Option<B256>,
}

pub(crate) struct FixtureRunner {
    command: ClientCommand,
    running: Option<PipedProcess>,
}

impl FixtureRunner {
    pub(crate) fn new(command: ClientCommand) -> Self {
        Self { command, running: None }
    }

    /// `fixture` holds one test, of this many blocks.
    pub(super) fn run(
        &mut self,
        fixture: &str,
        blocks: usize,
    ) -> Result<FixtureResult, ClientError> {
        let mut file = tempfile::Builder::new().suffix(".json").tempfile().map_err(broken)?;
        file.write_all(fixture.as_bytes()).map_err(broken)?;
        let line =
            Placeholders::default().with_path("file", file.path()).fill_all(&self.command.line);
        let batched = line == self.command.line;
        let start = || PipedProcess::start(&ClientCommand { line, ..self.command.clone() });
        let mut running = self.running.take().map_or_else(start, Ok).map_err(broken)?;
        running.expect(blocks);
        if batched {
            writeln!(running, "{}", file.path().display())
                .map_err(|error| running.explain(&error))?;
        }
        let mut output = serde_json::Deserializer::from_reader(&mut running);
        let reports = <[FixtureResult; 1]>::deserialize(&mut output);
        let [report] = reports.map_err(|error| running.explain(&error.into()))?;
        running.has_answered = true;
        self.running = batched.then_some(running);
        Ok(report)
    }
}
