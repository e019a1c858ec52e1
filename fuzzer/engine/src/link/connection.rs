//! Messages to and from a machine that holds the secret: a length, the bytes, and an HMAC of those and
//! their number. So no one on the path can add, change or repeat one. They are not encrypted.

use super::secret::{Secret, Tag};
use super::socket::Socket;
use anyhow::{Result, ensure};
use std::time::Duration;

pub(crate) const LARGEST_MESSAGE: usize = 256 << 20;
const HEADER: usize = size_of::<u32>();

pub(crate) struct Connection {
    socket: Socket,
    outgoing: Direction,
    incoming: Direction,
}

struct Direction {
    key: Secret,
    messages: u64,
}

impl Direction {
    fn next_number(&mut self) -> [u8; 8] {
        self.messages += 1;
        self.messages.to_be_bytes()
    }
}

impl Connection {
    pub(super) fn new(socket: Socket, keys: [Secret; 2]) -> Self {
        let [outgoing, incoming] = keys.map(|key| Direction { key, messages: 0 });
        Self { socket, outgoing, incoming }
    }

    /// Queues it for [`Self::flush`]. The other end hangs up on one over [`LARGEST_MESSAGE`].
    pub(crate) fn send(&mut self, message: &[u8]) {
        let number = self.outgoing.next_number();
        let tag = self.outgoing.key.sign(&[&number, message]);
        let length = u32::try_from(message.len()).unwrap_or(u32::MAX);
        self.socket.queue(&[&length.to_be_bytes(), message, &tag]);
    }

    /// The next message, once all of it has come. After an error, the connection is of no more use.
    pub(crate) fn receive(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(&header) = self.socket.fill(HEADER)?.first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes(header) as usize;
        ensure!(length <= LARGEST_MESSAGE, "a message is too large");
        let Some(frame) = self.socket.take(HEADER + length + size_of::<Tag>())? else {
            return Ok(None);
        };
        let (message, tag) = frame[HEADER..].split_at(length);
        let number = self.incoming.next_number();
        ensure!(self.incoming.key.verifies(&[&number, message], tag), "a message was altered");
        Ok(Some(message.into()))
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        Ok(self.socket.flush()?)
    }

    /// The bytes that wait to be written.
    pub(crate) fn backlog(&self) -> usize {
        self.socket.backlog()
    }

    /// How long ago the last byte came.
    pub(crate) fn silence(&self) -> Duration {
        self.socket.silence()
    }
}
