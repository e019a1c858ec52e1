//! A long-lived process that answers on its standard output, within a time limit.

use crate::Limits;
use crate::process::{Death, Process, Spawn};
use dissent_adapter::Fault;
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::time::Duration;

/// Starting may take longer than a case is allowed to.
const START_TIME: Duration = Duration::from_secs(60);
/// How long a process that closed its output gets to finish dying.
const DYING_TIME: Duration = Duration::from_secs(5);

/// How often a silent process's time is looked at.
const TICK: Duration = Duration::from_millis(250);

/// Its standard input and output.
pub(crate) struct Conversation {
    process: Process,
    stream: BufReader<UnixStream>,
    time: Duration,
    has_started: bool,
}

impl Conversation {
    pub(crate) fn start(command: &[String], limits: Limits) -> anyhow::Result<Self> {
        // Unlike a pipe, a socket can time out.
        let (stream, theirs) = UnixStream::pair()?;
        let ends = (OwnedFd::from(theirs.try_clone()?), OwnedFd::from(theirs));
        let process = Spawn::new(command)?.memory(limits.memory).talking(ends.0, ends.1).start()?;
        stream.set_read_timeout(Some(TICK))?;
        stream.set_write_timeout(Some(limits.time))?;
        Ok(Self { process, stream: BufReader::new(stream), time: limits.time, has_started: false })
    }

    /// From here on, it has only the time limit for each answer.
    pub(crate) fn has_started(&mut self) {
        self.has_started = true;
    }

    pub(crate) fn input(&mut self) -> &mut UnixStream {
        self.stream.get_mut()
    }

    pub(crate) fn last_lines(&self) -> String {
        self.process.last_lines()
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

impl Read for Conversation {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let time =
            self.time.saturating_add(if self.has_started { Duration::ZERO } else { START_TIME });
        let mut silence = self.process.stopwatch();
        loop {
            match self.stream.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && silence.elapsed() < time => {
                }
                read => return read,
            }
        }
    }
}
