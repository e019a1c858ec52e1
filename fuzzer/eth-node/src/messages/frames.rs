//! Malformed frames and snappy, around a request that the node would otherwise answer.

use super::message::{Duty, Message, Sent};
use crate::NodeUnderTest;
use dissent_eth_peer::Reaction::Answered;
use dissent_eth_peer::wire::eth::{GET_BLOCK_HEADERS, HeaderQuery};
use dissent_eth_peer::{MAX_MESSAGE, PeerSlot, compress, wire};
use dissent_seal::forgery::Variant;
use std::sync::LazyLock;

const NO_ANSWER: Duty = Duty::never(&[Answered], "must not answer");

pub(super) const MESSAGES: &[Message] = &[
    Message::new("damaged-frame", damaged).hostile(NO_ANSWER),
    Message::new("broken-snappy", broken_snappy).hostile(NO_ANSWER),
    Message::new("oversized-snappy", oversized).hostile(NO_ANSWER),
    Message::new("odd-frame", odd).hostile(Duty::never_taken(
        "must not answer, unless it holds a request under that request's code",
    )),
];

/// Changes one bit, or cuts the end off.
pub(super) fn damage(bytes: &mut Vec<u8>, variant: &mut Variant) {
    // Were only the last byte cut, the next one on the wire would replace it once in 256 times.
    const LEAST_CUT: usize = 8;
    if variant.below(4) == 0 {
        bytes.truncate(1 + variant.below(bytes.len() - LEAST_CUT));
    } else {
        let at = variant.below(bytes.len());
        bytes[at] ^= 1 << variant.below(8);
    }
}

fn request(id: u64) -> Vec<u8> {
    wire::with_id(id, wire::encode(HeaderQuery::GENESIS)).into()
}

fn compressed_request(node: &NodeUnderTest, slot: PeerSlot) -> Vec<u8> {
    compress(&request(node.peer.request_id(slot)))
}

fn body(payload: &[u8]) -> Vec<u8> {
    [&[GET_BLOCK_HEADERS], payload].concat()
}

fn send(
    node: &mut NodeUnderTest,
    slot: PeerSlot,
    header_data: Option<&[u8]>,
    body: Vec<u8>,
    edit: impl FnOnce(&mut Vec<u8>),
) -> Sent {
    Ok(node.peer.send_and_await(slot, GET_BLOCK_HEADERS, node.peer.reply_wait(slot), |server| {
        server.connections[slot]
            .writer
            .as_mut()
            .map(|writer| writer.send_frame(header_data, body, edit));
    }))
}

fn damaged(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let request = body(&compressed_request(node, slot));
    send(node, slot, None, request, |frame| damage(frame, variant))
}

fn broken_snappy(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    /// A copy of four bytes from further back than the start.
    const STRAY_COPY: [u8; 2] = [0x01, 0xff];
    let mut snappy = compressed_request(node, slot);
    // Its first byte is the length of the request.
    match variant.below(5) {
        0 => snappy.truncate(variant.below(snappy.len())),
        1 => snappy[0] += 1,
        2 => snappy[0] -= 1,
        3 => drop(snappy.splice(1..1, STRAY_COPY)),
        _ => drop(snappy.splice(..1, [0xff; 10])),
    }
    send(node, slot, None, body(&snappy), |_| {})
}

/// One that claims four gigabytes, or one that really inflates past the limit.
fn oversized(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    const LARGEST_LENGTH: [u8; 5] = [0xff, 0xff, 0xff, 0xff, 0x0f];
    static INFLATING: LazyLock<Vec<u8>> =
        LazyLock::new(|| compress(&[request(u64::MAX), vec![0; 2 * MAX_MESSAGE]].concat()));
    let claiming = [&LARGEST_LENGTH, &compressed_request(node, slot)[1..]].concat();
    send(node, slot, None, body(variant.of([&claiming, &*INFLATING])), |_| {})
}

fn odd(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let payload = compressed_request(node, slot);
    if variant.flag() {
        let header_data = variant.of::<&[u8], _>([
            &[],
            &[0xff; 13],
            &[0xc2, 0x01, 0x01],
            &[0xc4, 0x80, 0x01, 0x81, 0xff],
        ]);
        return send(node, slot, Some(header_data), body(&payload), |_| {});
    }
    let too_wide = [&[0x89][..], &[0xff; 9]].concat();
    // Only the first is the request's own code, in a form that a lenient node may read.
    let own = [0x81, GET_BLOCK_HEADERS];
    let code = variant.of::<&[u8], _>([&own, &[0x82, 0x01, GET_BLOCK_HEADERS], &too_wide, &[0xc0]]);
    let frame = variant.of([[code, &payload].concat(), Vec::new(), body(&[])]);
    let is_a_request = frame.starts_with(&own);
    let reaction = send(node, slot, None, frame, |_| {})?;
    Ok(reaction.or_taken_if(reaction == Answered && !is_a_request))
}
