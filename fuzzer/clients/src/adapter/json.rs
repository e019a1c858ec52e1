//! A consensus client's adapter: a process that speaks one JSON value for each line.

use super::piped::{ClientCommand, PipedProcess, broken};
use crate::Client;
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_process::Limits;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};

pub struct JsonAdapter {
    command: ClientCommand,
    running: Option<BufReader<PipedProcess>>,
}

impl JsonAdapter {
    pub fn new(client: &Client, limits: Limits) -> Self {
        let (line, timer) = (client.values.fill_all(&client.adapter), client.timer(limits));
        Self { command: ClientCommand { line, memory: limits.memory, timer }, running: None }
    }

    /// Nothing, for a client that has none.
    pub fn of(client: &Client, limits: Limits) -> Option<Self> {
        (!client.adapter.is_empty()).then(|| Self::new(client, limits))
    }

    /// Sends one line, and reads one.
    pub fn exchange<T: DeserializeOwned>(&mut self, request: &Value) -> Result<T, ClientError> {
        let start = || PipedProcess::start(&self.command).map(BufReader::new).map_err(broken);
        let mut running = self.running.take().map_or_else(start, Ok)?;
        let line = exchange(&mut running, request).map_err(|it| running.get_mut().explain(&it))?;
        let reply = serde_json::from_str(&line)
            .map_err(|error| broken(format!("{error} in its answer: {line:.200}")))?;
        running.get_mut().has_answered = true;
        self.running = Some(running);
        Ok(reply)
    }
}

fn exchange(running: &mut BufReader<PipedProcess>, request: &Value) -> io::Result<String> {
    running.get_mut().expect(1);
    running.get_mut().write_all(format!("{request}\n").as_bytes())?;
    let mut line = String::new();
    match running.read_line(&mut line)? {
        0 => Err(ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}
