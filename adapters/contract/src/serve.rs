//! Makes a program of a Rust client: the wire protocol on standard input and output.

use crate::{Adapter, ClientLibrary, Embedded, wire};
use std::io::{self, ErrorKind};

/// Answers batches until standard input closes.
pub fn serve(version: &str, make: fn() -> Box<dyn ClientLibrary>) -> io::Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let mut adapter = Embedded::new(make);
    wire::write_frame(&mut output, &wire::encode_hello(version))?;
    loop {
        let frame = match wire::read_frame(&mut input) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            frame => frame?,
        };
        let batch = wire::decode_requests(&frame).map_err(io::Error::other)?;
        wire::write_frame(&mut output, &wire::encode_replies(&adapter.call(&batch)))?;
    }
}
