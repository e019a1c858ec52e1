//! How SSZ travels: as raw snappy in gossip, and in requests and responses as its length and then
//! snappy frames.

use snap::read::FrameDecoder;
use snap::write::FrameEncoder;
use std::io::{self, Read, Write};

pub(super) const MAX_PAYLOAD: usize = 10 << 20;
pub const SUCCESS: u8 = 0;

pub fn compress(ssz: &[u8]) -> anyhow::Result<Vec<u8>> {
    Ok(snap::raw::Encoder::new().compress_vec(ssz)?)
}

pub fn decompress(data: &[u8]) -> Option<Vec<u8>> {
    snap::raw::decompress_len(data).ok().filter(|&length| length <= MAX_PAYLOAD)?;
    snap::raw::Decoder::new().decompress_vec(data).ok()
}

/// Cut short, or with a bit flipped, most often near the start where lengths and checksums are.
pub fn mangled(mut data: Vec<u8>, rng: &mut fastrand::Rng) -> Vec<u8> {
    let reach = if rng.bool() { data.len() } else { data.len().min(24) };
    let at = rng.usize(..reach);
    if rng.u8(..4) == 0 {
        data.truncate(at.max(1))
    } else {
        data[at] ^= 1 << rng.u8(..8)
    }
    data
}

pub fn encode(ssz: &[u8]) -> Vec<u8> {
    let length = unsigned_varint::encode::usize(ssz.len(), &mut Default::default()).to_vec();
    let mut frames = FrameEncoder::new(length);
    frames.write_all(ssz).and_then(|()| frames.flush()).expect("memory takes every write");
    frames.get_ref().clone()
}

/// Takes one payload off the front.
pub fn decode(bytes: &mut &[u8]) -> io::Result<Vec<u8>> {
    let (length, frames) = unsigned_varint::decode::usize(bytes)
        .map_err(|error| io::Error::other(error.to_string()))?;
    if length > MAX_PAYLOAD {
        return Err(io::Error::other("its length is over the limit"));
    }
    *bytes = frames;
    let mut ssz = vec![0; length];
    FrameDecoder::new(bytes).read_exact(&mut ssz).map(|()| ssz)
}

/// One part of a response. Blocks have their fork's digest as `context`.
pub(super) fn chunk(context: &[u8], ssz: &[u8]) -> Vec<u8> {
    [&[SUCCESS], context, &encode(ssz)].concat()
}

/// The payloads of a response, up to its first error.
pub fn chunks(mut response: &[u8], context: usize) -> io::Result<Vec<Vec<u8>>> {
    let mut payloads = Vec::new();
    while let [SUCCESS, rest @ ..] = response {
        response = rest.get(context..).ok_or(io::ErrorKind::UnexpectedEof)?;
        payloads.push(decode(&mut response)?);
    }
    Ok(payloads)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_splits_into_its_chunks_and_any_cut_one_is_refused() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let payloads: Vec<_> =
                (0..3).map(|_| vec![rng.u8(..); rng.usize(1..100_000)]).collect();
            let response: Vec<_> = payloads.iter().flat_map(|ssz| chunk(b"fork", ssz)).collect();
            assert_eq!(chunks(&response, 4).unwrap(), payloads);
            assert!(chunks(&response[..response.len() - rng.usize(1..10)], 4).is_err());
        }
    }

    #[test]
    fn parser_of_responses_reads_what_was_written() {
        dissent_parser_fuzz::check(
            [[chunk(b"fork", &[7; 200]), chunk(b"fork", b"short")].concat()],
            |bytes| {
                let Ok(payloads) = chunks(bytes, 4) else { return false };
                payloads
                    .iter()
                    .for_each(|ssz| assert_eq!(decode(&mut &encode(ssz)[..]).unwrap(), *ssz));
                true
            },
        );
    }
}
