//! RLPx, from the side that dials: the handshake, and the encrypted frames that follow.

mod ecies;
pub(crate) mod frame;
pub(crate) mod handshake;

pub(crate) use handshake::{dial, node_id};

use std::io;

fn malformed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
