//! A long-lived process that answers on its standard output, within a time limit.

use crate::process::{Death, Process, Spawn};
use crate::{Timer, Wait};
use dissent_adapter::Fault;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::time::Duration;

/// How often a silent process's deadline is looked at.
const TICK: Duration = Duration::from_millis(100);

/// Its standard input and output.
pub(crate) struct Conversation {
    process: Process,
    stream: BufReader<UnixStream>,
    timer: Timer,
    wait: Wait,
    has_answered: bool,
}

impl Conversation {
    pub(crate) fn start(command: &[String], memory: u64, timer: &Timer) -> anyhow::Result<Self> {
        // Unlike a pipe, a socket can time out.
        let (stream, theirs) = UnixStream::pair()?;
        let ends = (OwnedFd::from(theirs.try_clone()?), OwnedFd::from(theirs));
        let process = Spawn::new(command)?.memory(memory).talking(ends.0, ends.1).start()?;
        stream.set_read_timeout(Some(TICK))?;
        stream.set_write_timeout(Some(TICK))?;
        timer.watch(&process);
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

    pub(crate) fn has_started(&mut self) {
        self.has_answered = true;
    }

    pub(crate) fn last_lines(&self) -> String {
        self.process.last_lines()
    }

    pub(crate) fn explain(&mut self, error: &io::Error) -> Fault {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Fault::Hung,
            ErrorKind::InvalidData => Fault::Broken(error.to_string()),
            _ => {
                let death = self.process.death_by(&self.timer.deadline(Wait::Exit));
                match death.filter(Death::is_crash) {
                    Some(death) => Fault::Crashed(death.to_string()),
                    None => Fault::Broken(format!("it stopped:\n{}", self.process.last_lines())),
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

impl Read for Conversation {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.in_time(|stream| stream.read(buffer))
    }
}

impl Write for Conversation {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.in_time(|stream| stream.get_mut().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
