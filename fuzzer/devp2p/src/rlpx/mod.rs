//! RLPx, from the side that dials: the handshake, and the encrypted frames that follow.

mod ecies;
mod frame;
mod handshake;

pub(crate) use frame::{MAX_MESSAGE, Reader, Writer, compress};
pub(crate) use handshake::{Edit, Layer, dial, node_id};

use std::io;

fn malformed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
