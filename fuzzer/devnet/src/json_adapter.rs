//! A consensus client's adapter: a process that speaks one JSON value for each line.

use crate::conversation::Conversation;
use crate::{Client, Limits, Timer};
use dissent_adapter::Fault;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};

/// Its process starts when it is first needed, and again after a fault.
pub struct JsonAdapter {
    command: Vec<String>,
    memory: u64,
    timer: Timer,
    conversation: Option<BufReader<Conversation>>,
}

impl JsonAdapter {
    pub fn new(client: &Client, limits: Limits) -> Self {
        let command = client.values.fill_all(&client.adapter);
        Self {
            command,
            memory: limits.memory,
            timer: Timer::of(client, limits),
            conversation: None,
        }
    }

    /// Sends one line, and reads one.
    pub fn exchange<T: DeserializeOwned>(&mut self, request: &Value) -> Result<T, Fault> {
        let mut conversation = match self.conversation.take() {
            Some(running) => running,
            None => Conversation::start(&self.command, self.memory, &self.timer)
                .map(BufReader::new)
                .map_err(|error| Fault::Broken(format!("{error:#}")))?,
        };
        let line = exchange(&mut conversation, request)
            .map_err(|error| conversation.get_mut().explain(&error))?;
        let reply = serde_json::from_str(&line)
            .map_err(|error| Fault::Broken(format!("{error} in its answer: {line:.200}")))?;
        conversation.get_mut().has_started();
        self.conversation = Some(conversation);
        Ok(reply)
    }
}

fn exchange(conversation: &mut BufReader<Conversation>, request: &Value) -> io::Result<String> {
    conversation.get_mut().expect(1);
    conversation.get_mut().write_all(format!("{request}\n").as_bytes())?;
    let mut line = String::new();
    match conversation.read_line(&mut line)? {
        0 => Err(ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}
