//! A TCP stream that never blocks.

use anyhow::Result;
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

pub(crate) struct NonblockingStream {
    stream: TcpStream,
    /// It grows with what arrives, never with a length that the other end claims.
    received: Vec<u8>,
    unsent: VecDeque<u8>,
    last_received: Instant,
}

impl NonblockingStream {
    pub(crate) fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream,
            received: Vec::new(),
            unsent: VecDeque::new(),
            last_received: Instant::now(),
        })
    }

    /// Reads until `length` bytes are there or no more have come, and gives all that is there.
    pub(crate) fn fill(&mut self, length: usize) -> io::Result<&[u8]> {
        let before = self.received.len();
        let missing = length.saturating_sub(before) as u64;
        let read = (&self.stream).take(missing).read_to_end(&mut self.received);
        if self.received.len() > before {
            self.last_received = Instant::now();
        }
        match read {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            Ok(_) if self.received.len() < length => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(&self.received),
        }
    }

    /// The next `length` bytes, once all have come.
    pub(crate) fn take(&mut self, length: usize) -> io::Result<Option<Vec<u8>>> {
        let is_whole = self.fill(length)?.len() == length;
        Ok(is_whole.then(|| std::mem::take(&mut self.received)))
    }

    pub(crate) fn queue(&mut self, parts: &[&[u8]]) {
        parts.iter().for_each(|&part| self.unsent.extend(part));
    }

    /// Writes as much as the kernel takes.
    pub(crate) fn flush(&mut self) -> Result<()> {
        while !self.unsent.is_empty() {
            match self.stream.write(self.unsent.as_slices().0) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// The bytes that wait to be written.
    pub(crate) fn backlog(&self) -> usize {
        self.unsent.len()
    }

    /// How long ago the last byte came.
    pub(crate) fn silence(&self) -> Duration {
        self.last_received.elapsed()
    }
}
