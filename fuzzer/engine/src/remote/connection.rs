//! Messages to and from a machine that holds the secret: a length, the bytes, and an HMAC of those and
//! their number. So no one on the path can add, change or repeat one. They are not encrypted.

use super::secret::Tag;
use super::stream::NonblockingStream;
use crate::Secret;
use anyhow::{Result, ensure};

pub(crate) const MAX_MESSAGE_SIZE: usize = 256 << 20;
const HEADER: usize = size_of::<u32>();

pub(crate) struct SignedConnection {
    pub(crate) stream: NonblockingStream,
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

impl SignedConnection {
    pub(crate) fn new(stream: NonblockingStream, keys: [Secret; 2]) -> Self {
        let [outgoing, incoming] = keys.map(|key| Direction { key, messages: 0 });
        Self { stream, outgoing, incoming }
    }

    /// Queues it until the stream is flushed. The other end hangs up on one over [`MAX_MESSAGE_SIZE`].
    pub(crate) fn send(&mut self, message: &[u8]) {
        let number = self.outgoing.next_number();
        let tag = self.outgoing.key.sign(&[&number, message]);
        let length = u32::try_from(message.len()).unwrap_or(u32::MAX);
        self.stream.queue(&[&length.to_be_bytes(), message, &tag]);
    }

    /// The next message, once all of it has come. After an error, the connection is of no more use.
    pub(crate) fn receive(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(&header) = self.stream.fill(HEADER)?.first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes(header) as usize;
        ensure!(length <= MAX_MESSAGE_SIZE, "a message is too large");
        let Some(frame) = self.stream.take(HEADER + length + size_of::<Tag>())? else {
            return Ok(None);
        };
        let (message, tag) = frame[HEADER..].split_at(length);
        let number = self.incoming.next_number();
        ensure!(self.incoming.key.verifies(&[&number, message], tag), "a message was altered");
        Ok(Some(message.into()))
    }
}
