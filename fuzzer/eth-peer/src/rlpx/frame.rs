//! Encrypted, authenticated frames, each holding one message.

use super::malformed;
use aes::Aes256;
use aes::cipher::{BlockEncrypt, KeyInit, KeyIvInit, StreamCipher};
use alloy_primitives::{B128, B256, Bytes};
use alloy_rlp::Decodable;
use sha3::{Digest, Keccak256};
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

const BLOCK: usize = 16;
/// The protocol's limit, which also holds for a message once it is decompressed.
pub const MAX_MESSAGE: usize = (1 << 24) - 1;
/// An unused capability and context, as an RLP list.
const HEADER_DATA: [u8; 3] = [0xc2, 0x80, 0x80];
/// Every message after Hello is compressed.
const HELLO: u8 = 0;

/// The cipher and the running MAC of one direction.
pub struct CipherState {
    cipher: ctr::Ctr128BE<Aes256>,
    mac_cipher: Aes256,
    mac: Keccak256,
}

impl CipherState {
    pub fn new(aes_secret: B256, mac_secret: B256, nonce: B256, handshake: &[u8]) -> Self {
        Self {
            cipher: ctr::Ctr128BE::new(&aes_secret.0.into(), &Default::default()),
            mac_cipher: Aes256::new(&mac_secret.0.into()),
            mac: Keccak256::new().chain_update(mac_secret ^ nonce).chain_update(handshake),
        }
    }

    fn digest(&self) -> B128 {
        B128::from_slice(&self.mac.clone().finalize()[..BLOCK])
    }

    fn header_tag(&mut self, encrypted: B128) -> B128 {
        let mut seed = self.digest().0.into();
        self.mac_cipher.encrypt_block(&mut seed);
        self.mac.update(B128::new(seed.into()) ^ encrypted);
        self.digest()
    }

    fn body_tag(&mut self, encrypted: &[u8]) -> B128 {
        self.mac.update(encrypted);
        self.header_tag(self.digest())
    }
}

pub fn compress(payload: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(payload).expect("no message has four gigabytes")
}

pub struct Writer<Stream = TcpStream> {
    stream: Stream,
    egress: CipherState,
    compresses: bool,
}

impl<Stream: Write> Writer<Stream> {
    pub fn new(stream: Stream, egress: CipherState) -> Self {
        Self { stream, egress, compresses: false }
    }

    pub fn send(&mut self, code: u8, payload: &[u8]) -> io::Result<()> {
        let payload = if self.compresses { compress(payload) } else { payload.to_vec() };
        self.compresses |= code == HELLO;
        self.send_frame(None, [alloy_rlp::encode(code), payload].concat(), |_| {})
    }

    /// Any body, under any header data. `edit` may change the frame once it is sealed.
    pub fn send_frame(
        &mut self,
        header_data: Option<&[u8]>,
        mut body: Vec<u8>,
        edit: impl FnOnce(&mut Vec<u8>),
    ) -> io::Result<()> {
        if body.len() > MAX_MESSAGE {
            return Err(malformed("a message is too long for one frame"));
        }
        let size = (body.len() as u32).to_be_bytes();
        let mut header =
            B128::right_padding_from(&[&size[1..], header_data.unwrap_or(&HEADER_DATA)].concat());
        body.resize(body.len().next_multiple_of(BLOCK), 0);
        self.egress.cipher.apply_keystream(header.as_mut_slice());
        self.egress.cipher.apply_keystream(&mut body);
        let (header_tag, body_tag) = (self.egress.header_tag(header), self.egress.body_tag(&body));
        let mut frame =
            [header.as_slice(), header_tag.as_slice(), &body, body_tag.as_slice()].concat();
        edit(&mut frame);
        self.stream.write_all(&frame)
    }
}

pub struct Reader<Stream = TcpStream> {
    stream: BufReader<Stream>,
    ingress: CipherState,
}

impl<Stream: Read> Reader<Stream> {
    pub fn new(stream: Stream, ingress: CipherState) -> Self {
        Self { stream: BufReader::new(stream), ingress }
    }

    pub fn receive(&mut self) -> io::Result<(u8, Bytes)> {
        let mut header = self.block()?;
        let tag = self.ingress.header_tag(header);
        self.expect_tag(tag)?;
        self.ingress.cipher.apply_keystream(header.as_mut_slice());
        let size = u32::from_be_bytes([0, header[0], header[1], header[2]]) as usize;

        let mut body = vec![0; size.next_multiple_of(BLOCK)];
        self.stream.read_exact(&mut body)?;
        let tag = self.ingress.body_tag(&body);
        self.expect_tag(tag)?;
        self.ingress.cipher.apply_keystream(&mut body);

        let mut payload = &body[..size];
        let code = u8::decode(&mut payload).map_err(malformed)?;
        if code == HELLO {
            return Ok((code, payload.to_vec().into()));
        }
        if snap::raw::decompress_len(payload)? > MAX_MESSAGE {
            return Err(malformed("a message is too long once decompressed"));
        }
        Ok((code, snap::raw::Decoder::new().decompress_vec(payload)?.into()))
    }

    fn block(&mut self) -> io::Result<B128> {
        let mut block = B128::ZERO;
        self.stream.read_exact(block.as_mut_slice()).map(|()| block)
    }

    fn expect_tag(&mut self, tag: B128) -> io::Result<()> {
        if self.block()? == tag { Ok(()) } else { Err(malformed("a frame is not authentic")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn direction() -> CipherState {
        CipherState::new(B256::ZERO, B256::ZERO, B256::ZERO, &[])
    }

    fn sealed(body: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        Writer::new(&mut frame, direction()).send_frame(None, body.into(), |_| {}).unwrap();
        frame
    }

    #[test]
    fn parser_of_frames_takes_only_authentic_ones() {
        let frame = sealed(b"\x80hello");
        dissent_parser_fuzz::check([&frame], |bytes| {
            let is_taken = Reader::new(bytes, direction()).receive().is_ok();
            assert_eq!(is_taken, bytes.starts_with(&frame));
            is_taken
        });
    }

    #[test]
    fn parser_of_frame_bodies_keeps_to_the_size_limit() {
        dissent_parser_fuzz::check([[&[0x10], &compress(&[7; 300])[..]].concat()], |body| {
            let message = Reader::new(&sealed(body)[..], direction()).receive();
            message.inspect(|(_, payload)| assert!(payload.len() <= MAX_MESSAGE)).is_ok()
        });
    }
}
