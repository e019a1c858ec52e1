//! A long-lived process that answers on its standard output, within a time limit.

use crate::Limits;
use crate::process::{Death, Process, Spawn};
use dissent_adapter::Fault;
use std::io::{self, BufReader, ErrorKind};
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::time::Duration;

/// Starting may take longer than a case is allowed to.
const START_TIME: Duration = Duration::from_secs(60);
/// How long a process that closed its output gets to finish dying.
const DYING_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Conversation {
    pub(crate) process: Process,
    /// The stream inside is its standard input too.
    pub(crate) output: BufReader<UnixStream>,
    time: Duration,
}

impl Conversation {
    pub(crate) fn start(command: &[String], limits: Limits) -> anyhow::Result<Self> {
        // Unlike a pipe, a socket can time out.
        let (stream, theirs) = UnixStream::pair()?;
        let ends = (OwnedFd::from(theirs.try_clone()?), OwnedFd::from(theirs));
        let process = Spawn::new(command)?.memory(limits.memory).talking(ends.0, ends.1).start()?;
        stream.set_read_timeout(Some(limits.time.saturating_add(START_TIME)))?;
        stream.set_write_timeout(Some(limits.time))?;
        Ok(Self { process, output: BufReader::new(stream), time: limits.time })
    }

    /// From here on, it has only the time limit for each answer.
    pub(crate) fn has_started(&self) -> io::Result<()> {
        self.output.get_ref().set_read_timeout(Some(self.time))
    }

    pub(crate) fn explain(&mut self, error: &io::Error) -> Fault {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Fault::Hung,
            ErrorKind::InvalidData => Fault::Broken(error.to_string()),
            _ => match self.process.death(DYING_TIME).filter(Death::is_crash) {
                Some(death) => Fault::Crashed(death.to_string()),
                None => Fault::Broken(format!("it stopped:\n{}", self.process.last_lines())),
            },
        }
    }
}
