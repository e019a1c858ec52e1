//! The adapter protocol as bytes. `docs/adapters.md` is its specification.
//!
//! It is RLP, because every client already has a library for that.

mod fields;
mod reply;
mod request;

pub use reply::{decode_replies, encode_replies};
pub use request::{decode_requests, encode_requests};

use alloy_primitives::Bytes;
use fields::{FieldReader, list};
use std::io::{self, Read, Write};

pub const VERSION: u64 = 1;

/// A longer frame means that the other side is not speaking this protocol.
const MAX_FRAME: usize = 1 << 29;

pub fn write_frame(output: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    let length = u32::try_from(frame.len()).map_err(io::Error::other)?;
    output.write_all(&[&length.to_be_bytes(), frame].concat())?;
    output.flush()
}

pub fn read_frame(input: &mut impl Read) -> io::Result<Bytes> {
    let mut prefix = [0; 4];
    input.read_exact(&mut prefix)?;
    let length = u32::from_be_bytes(prefix) as usize;
    if length > MAX_FRAME {
        let text = prefix.escape_ascii();
        let cause = format!("its output starts with \"{text}\", which is not a frame");
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    let mut frame = vec![0; length];
    input.read_exact(&mut frame)?;
    Ok(frame.into())
}

pub fn encode_hello(client_version: &str) -> Bytes {
    list![VERSION, client_version]
}

/// Gives the protocol's version and the client's.
pub fn decode_hello(frame: &Bytes) -> alloy_rlp::Result<(u64, String)> {
    let mut fields = FieldReader::of(frame)?;
    Ok((fields.take()?, fields.take()?))
}
