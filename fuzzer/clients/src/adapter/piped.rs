//! A long-lived process that answers on its standard output, within a time limit.

use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_process::child::{Death, Process, Spawn};
use dissent_process::{Timer, Wait};
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// How often a silent process's deadline is looked at.
const TICK: Duration = Duration::from_millis(100);

/// How to start a client's process, and its limits.
#[derive(Clone)]
pub(crate) struct ClientCommand {
    pub(crate) line: Vec<String>,
    pub(crate) memory: u64,
    pub(crate) timer: Timer,
}

/// Reads and writes go to its standard output and input.
pub(crate) struct PipedProcess {
    pub(crate) process: Process,
    stream: BufReader<UnixStream>,
    timer: Timer,
    wait: Wait,
    pub(crate) has_answered: bool,
}

impl PipedProcess {
    pub(crate) fn start(ClientCommand { line, memory, timer }: &ClientCommand) -> Result<Self> {
        // Unlike a pipe, a socket can time out.
        let (stream, theirs) = UnixStream::pair()?;
        let ends = (OwnedFd::from(theirs.try_clone()?), OwnedFd::from(theirs));
        let process = Spawn::new(line)?.memory(*memory).with_stdio(ends.0, ends.1).start()?;
        stream.set_read_timeout(Some(TICK))?;
        stream.set_write_timeout(Some(TICK))?;
        timer.watch(process.id());
        let (stream, timer) = (BufReader::new(stream), timer.clone());
        Ok(Self { process, stream, timer, wait: Wait::Start, has_answered: false })
    }

    /// Says how much work the next request is. The first may also have to wait for the start.
    pub(crate) fn expect(&mut self, blocks: usize) {
        let case = Wait::Case { blocks };
        let is_starting =
            !self.has_answered && self.timer.budget(Wait::Start) > self.timer.budget(case);
        self.wait = if is_starting { Wait::Start } else { case };
    }

    pub(crate) fn explain(&mut self, error: &io::Error) -> ClientError {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => ClientError::Hung,
            ErrorKind::InvalidData => ClientError::Broken(error.to_string()),
            _ => {
                let death = self.process.death_by(&self.timer.deadline(Wait::Exit));
                match death.filter(Death::is_crash) {
                    Some(death) => ClientError::Crashed(death.to_string()),
                    None => {
                        ClientError::Broken(format!("it stopped:\n{}", self.process.last_lines()))
                    }
                }
            }
        }
    }

    /// Nearly every transfer ends within one tick, and then costs no deadline.
    fn in_time(
        &mut self,
        mut transfer: impl FnMut(&mut BufReader<UnixStream>) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let mut deadline = None;
        loop {
            let done = transfer(&mut self.stream);
            if !done.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
                || deadline.get_or_insert_with(|| self.timer.deadline(self.wait)).has_passed()
            {
                return done;
            }
        }
    }
}

impl Read for PipedProcess {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.in_time(|stream| stream.read(buffer))
    }
}

impl Write for PipedProcess {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.in_time(|stream| stream.get_mut().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn broken(cause: impl std::fmt::Display) -> ClientError {
    ClientError::Broken(format!("{cause:#}"))
}
