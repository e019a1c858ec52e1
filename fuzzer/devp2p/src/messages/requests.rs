//! Requests to the node, well-formed or mangled. What it answers is compared in [`crate::questions`].

use super::{Message, Sent};
use crate::peer::{Phase::Ready, REQUEST_ID, Seat};
use crate::questions::header_query;
use crate::subject::Subject;
use crate::wire::mangle::mangle;
use crate::wire::{self, encode, eth, snap, with_id};
use alloy_primitives::{B128, B256, Bytes, KECCAK256_EMPTY, keccak256};
use dissent_chain::case::SystemContract;
use dissent_seal::{forgery::Variant, system};

const MAY_DROP: &str = "drops the peer, or answers what it can";

pub(super) const MESSAGES: &[Message] = &[
    Message::new("get-headers", |node, seat, variant| send(node, seat, variant, headers)).on(Ready),
    Message::new("get-bodies", |node, seat, variant| send(node, seat, variant, bodies)).on(Ready),
    Message::new("get-receipts", |node, seat, variant| send(node, seat, variant, receipts))
        .on(Ready),
    Message::new("get-pooled", get_pooled).on(Ready),
    Message::new("get-state", |node, seat, variant| send(node, seat, variant, state))
        .hostile(MAY_DROP)
        .only_if(has_snap),
    Message::new("mangled-request", |node, seat, variant| mangled(node, seat, variant, any))
        .hostile(MAY_DROP),
    Message::new("mangled-get-state", |node, seat, variant| mangled(node, seat, variant, state))
        .hostile(MAY_DROP)
        .only_if(has_snap),
];

/// Gives a code and a payload.
type Request = fn(&Subject, Seat, &mut Variant) -> (u8, Bytes);

fn has_snap(node: &Subject) -> bool {
    node.peer.ready_seat().is_some_and(|seat| node.peer.desk.lock().lines[seat].has_snap())
}

fn send(node: &mut Subject, seat: Seat, variant: &mut Variant, request: Request) -> Sent {
    let (code, payload) = request(node, seat, variant);
    Ok(node.peer.exchange(seat, code, &payload))
}

fn mangled(node: &mut Subject, seat: Seat, variant: &mut Variant, request: Request) -> Sent {
    let (code, payload) = request(node, seat, &mut { *variant });
    variant.below(7);
    Ok(node.peer.exchange(seat, code, &mangle(&payload, variant)))
}

fn get_pooled(node: &mut Subject, seat: Seat, _: &mut Variant) -> Sent {
    Ok(node.peer.ask(seat, eth::GET_POOLED, &pooled(node)))
}

/// Any request that the seat's version of eth has.
pub(super) fn any(node: &Subject, seat: Seat, variant: &mut Variant) -> (u8, Bytes) {
    match (variant.below(7), node.peer.version(seat)) {
        (0, _) => bodies(node, seat, variant),
        (1, _) => receipts(node, seat, variant),
        (2, _) => (eth::GET_POOLED, pooled(node)),
        (3, 71..) => (eth::GET_ACCESS_LISTS, with_id(REQUEST_ID, encode(recent(node)))),
        (4, 72..) => {
            (eth::GET_CELLS, wire::fields(&[&REQUEST_ID, &recent(node), &B128::repeat_byte(0xff)]))
        }
        _ => headers(node, seat, variant),
    }
}

/// The newest blocks on offer, which the node may or may not have.
fn recent(node: &Subject) -> Vec<B256> {
    node.tip.lineage().take(6).map(|block| block.hash).collect()
}

fn headers(node: &Subject, _: Seat, variant: &mut Variant) -> (u8, Bytes) {
    let mut query = header_query(&node.tip, variant);
    query.start =
        variant.of([query.start, query.start, (node.tip.height + 1).into(), u64::MAX.into()]);
    query.skip = variant.of([query.skip, query.skip, 1 << 63, u64::MAX]);
    (eth::GET_BLOCK_HEADERS, with_id(REQUEST_ID, encode(query)))
}

fn bodies(node: &Subject, _: Seat, _: &mut Variant) -> (u8, Bytes) {
    (eth::GET_BLOCK_BODIES, with_id(REQUEST_ID, encode(recent(node))))
}

fn receipts(node: &Subject, seat: Seat, variant: &mut Variant) -> (u8, Bytes) {
    let first = variant.of([0, 0, 1, u64::MAX]);
    (eth::GET_RECEIPTS, eth::get_receipts(node.peer.version(seat), REQUEST_ID, first, recent(node)))
}

fn pooled(node: &Subject) -> Bytes {
    let envelopes = node.tip.raw.envelopes().unwrap_or_default();
    with_id(REQUEST_ID, encode(envelopes.iter().map(keccak256).collect::<Vec<_>>()))
}

/// A snap request with bounds of any kind, on a state that the node has or has not.
fn state(node: &Subject, _: Seat, variant: &mut Variant) -> (u8, Bytes) {
    let kind = variant.below(4);
    let block = variant.of([&node.base, &node.base, &node.tip]);
    let root = block.raw.decode_header().unwrap_or_default().state_root;
    let [start, limit] = [(); 2].map(|()| B256::repeat_byte(variant.of([0, 0x80, 0xff])));
    let bytes = variant.of([0, 1, 4_096, u64::MAX]);
    let account = keccak256(system::address(SystemContract::History));
    match kind {
        0 => (snap::GET_ACCOUNT_RANGE, wire::fields(&[&REQUEST_ID, &root, &start, &limit, &bytes])),
        1 => (
            snap::GET_STORAGE_RANGES,
            wire::fields(&[&REQUEST_ID, &root, &vec![account, start], &start, &limit, &bytes]),
        ),
        2 => (
            snap::GET_BYTE_CODES,
            wire::fields(&[&REQUEST_ID, &vec![KECCAK256_EMPTY, start], &bytes]),
        ),
        _ => {
            let path = Bytes::copy_from_slice(&account[..variant.small_below(33)]);
            let paths = variant.of([vec![path.clone()], vec![account.into(), path], Vec::new()]);
            (snap::GET_TRIE_NODES, wire::fields(&[&REQUEST_ID, &root, &vec![paths], &bytes]))
        }
    }
}
