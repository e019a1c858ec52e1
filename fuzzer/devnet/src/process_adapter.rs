//! A client behind the adapter protocol, in a long-lived process of its own.

use crate::process::{Process, Spawn};
use crate::{Client, Limits};
use alloy_primitives::Bytes;
use dissent_adapter::{Adapter, Fault, Reply, Request, wire};
use std::io::{self, ErrorKind};
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::time::Duration;

/// Starting may take longer than a case is allowed to.
const START_TIME: Duration = Duration::from_secs(60);
/// How long a process that closed its output gets to finish dying.
const DYING_TIME: Duration = Duration::from_secs(5);

/// It starts on first use, and again after a fault.
pub struct ProcessAdapter {
    command: Vec<String>,
    limits: Limits,
    running: Option<Running>,
}

struct Running {
    process: Process,
    stream: UnixStream,
    version: String,
}

impl ProcessAdapter {
    pub fn new(client: &Client, limits: Limits) -> Self {
        Self { command: client.adapter.clone(), limits, running: None }
    }

    /// The version that the client itself gives.
    pub fn version(&mut self) -> Result<String, Fault> {
        Ok(self.running()?.version.clone())
    }

    fn running(&mut self) -> Result<&mut Running, Fault> {
        let running = match self.running.take() {
            Some(running) => running,
            None => self.start().map_err(|error| Fault::Broken(format!("{error:#}")))?,
        };
        Ok(self.running.insert(running))
    }

    fn start(&self) -> anyhow::Result<Running> {
        // Unlike a pipe, a socket can time out.
        let (mut stream, theirs) = UnixStream::pair()?;
        let ends = (OwnedFd::from(theirs.try_clone()?), OwnedFd::from(theirs));
        let process = Spawn::new(&self.command)?
            .memory(self.limits.memory)
            .talking(ends.0, ends.1)
            .start()?;
        stream.set_read_timeout(Some(START_TIME))?;
        let hello = wire::read_frame(&mut stream).map_err(|error| {
            anyhow::anyhow!("its adapter did not start: {error}\n{}", process.last_lines())
        })?;
        let (protocol, version) = wire::decode_hello(&hello)?;
        let expected = wire::VERSION;
        anyhow::ensure!(
            protocol == expected,
            "its adapter speaks protocol {protocol}, not {expected}; install it again"
        );
        stream.set_read_timeout(Some(self.limits.time))?;
        stream.set_write_timeout(Some(self.limits.time))?;
        Ok(Running { process, stream, version })
    }
}

impl Running {
    fn exchange(&mut self, frame: &[u8]) -> io::Result<Bytes> {
        wire::write_frame(&mut self.stream, frame)?;
        wire::read_frame(&mut self.stream)
    }

    fn explain(&mut self, error: &io::Error) -> Fault {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Fault::Hung,
            ErrorKind::InvalidData => Fault::Broken(error.to_string()),
            _ => match self.process.death(DYING_TIME) {
                Some(death) if death.reason.is_some() || death.status.code().is_none() => {
                    Fault::Crashed(death.to_string())
                }
                _ => Fault::Broken(format!("its adapter stopped:\n{}", self.process.last_lines())),
            },
        }
    }
}

impl Adapter for ProcessAdapter {
    fn call(&mut self, batch: &[Request]) -> Result<Vec<Reply>, Fault> {
        let running = self.running()?;
        let frame = running
            .exchange(&wire::encode_requests(batch))
            .map_err(|error| running.explain(&error));
        let replies = frame.and_then(|frame| wire::decode_replies(&frame)).and_then(|replies| {
            let whole = replies.len() == batch.len();
            if whole {
                Ok(replies)
            } else {
                Err(Fault::Broken("it left requests unanswered".into()))
            }
        });
        if replies.is_err() {
            self.running = None;
        }
        replies
    }
}
