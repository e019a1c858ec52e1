//! Requests to the node, well-formed or mangled. Only its reaction counts here, and not what it answers.

use super::message::{Message, Sent};
use crate::NodeUnderTest;
use alloy_primitives::{B128, B256, Bytes, KECCAK256_EMPTY, keccak256};
use dissent_chain::case::SystemContract;
use dissent_eth_peer::Phase::Ready;
use dissent_eth_peer::wire::eth::{self, HeaderQuery};
use dissent_eth_peer::wire::{self, encode, mangle, snap, with_id};
use dissent_eth_peer::{ChainBlock, PeerSlot, REQUEST_ID};
use dissent_seal::forgery::Variant;
use dissent_seal::system;
use std::sync::Arc;

const MAY_DROP: &str = "drops the peer, or answers what it can";

pub(super) const MESSAGES: &[Message] = &[
    Message::new("get-headers", |node, slot, variant| send(node, slot, variant, headers)).on(Ready),
    Message::new("get-bodies", |node, slot, variant| send(node, slot, variant, bodies)).on(Ready),
    Message::new("get-receipts", |node, slot, variant| send(node, slot, variant, receipts))
        .on(Ready),
    Message::new("get-pooled", get_pooled).on(Ready),
    Message::new("get-state", |node, slot, variant| send(node, slot, variant, state))
        .hostile(MAY_DROP)
        .only_if(has_snap),
    Message::new("mangled-request", |node, slot, variant| mangled(node, slot, variant, any))
        .hostile(MAY_DROP),
    Message::new("mangled-get-state", |node, slot, variant| mangled(node, slot, variant, state))
        .hostile(MAY_DROP)
        .only_if(has_snap),
];

/// Gives a code and a payload.
type MakeRequest = fn(&NodeUnderTest, PeerSlot, &mut Variant) -> (u8, Bytes);

fn has_snap(node: &NodeUnderTest) -> bool {
    node.peer.ready_slot().is_some_and(|slot| node.peer.has_snap(slot))
}

fn send(
    node: &mut NodeUnderTest,
    slot: PeerSlot,
    variant: &mut Variant,
    request: MakeRequest,
) -> Sent {
    let (code, payload) = request(node, slot, variant);
    Ok(node.peer.exchange(slot, code, &payload))
}

fn mangled(
    node: &mut NodeUnderTest,
    slot: PeerSlot,
    variant: &mut Variant,
    request: MakeRequest,
) -> Sent {
    let (code, payload) = request(node, slot, &mut { *variant });
    variant.below(7);
    Ok(node.peer.exchange(slot, code, &mangle(&payload, variant)))
}

fn get_pooled(node: &mut NodeUnderTest, slot: PeerSlot, _: &mut Variant) -> Sent {
    Ok(node.peer.ask(slot, eth::GET_POOLED, &pooled(node)))
}

/// Any request that the slot's version of eth has.
pub(super) fn any(node: &NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> (u8, Bytes) {
    match (variant.below(7), node.peer.version(slot)) {
        (0, _) => bodies(node, slot, variant),
        (1, _) => receipts(node, slot, variant),
        (2, _) => (eth::GET_POOLED, pooled(node)),
        (3, 71..) => (eth::GET_ACCESS_LISTS, with_id(REQUEST_ID, encode(recent(node)))),
        (4, 72..) => {
            (eth::GET_CELLS, wire::fields(&[&REQUEST_ID, &recent(node), &B128::repeat_byte(0xff)]))
        }
        _ => headers(node, slot, variant),
    }
}

/// The newest blocks on offer, which the node may or may not have.
fn recent(node: &NodeUnderTest) -> Vec<B256> {
    node.chain.tip.ancestry().take(6).map(|block| block.hash).collect()
}

fn headers(node: &NodeUnderTest, _: PeerSlot, variant: &mut Variant) -> (u8, Bytes) {
    let mut query = header_query(&node.chain.tip, variant);
    query.start =
        variant.of([query.start, query.start, (node.chain.tip.height + 1).into(), u64::MAX.into()]);
    query.skip = variant.of([query.skip, query.skip, 1 << 63, u64::MAX]);
    (eth::GET_BLOCK_HEADERS, with_id(REQUEST_ID, encode(query)))
}

fn bodies(node: &NodeUnderTest, _: PeerSlot, _: &mut Variant) -> (u8, Bytes) {
    (eth::GET_BLOCK_BODIES, with_id(REQUEST_ID, encode(recent(node))))
}

fn receipts(node: &NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> (u8, Bytes) {
    let first = variant.of([0, 0, 1, u64::MAX]);
    (eth::GET_RECEIPTS, eth::get_receipts(node.peer.version(slot), REQUEST_ID, first, recent(node)))
}

fn pooled(node: &NodeUnderTest) -> Bytes {
    let envelopes = node.chain.tip.raw.envelopes().unwrap_or_default();
    with_id(REQUEST_ID, encode(envelopes.iter().map(keccak256).collect::<Vec<_>>()))
}

/// A snap request with bounds of any kind, on a state that the node has or has not.
fn state(node: &NodeUnderTest, _: PeerSlot, variant: &mut Variant) -> (u8, Bytes) {
    let kind = variant.below(4);
    let block = variant.of([&node.chain.base, &node.chain.base, &node.chain.tip]);
    let root = block.header().state_root;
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

/// It starts on the chain, and its steps fit 64 bits. The protocol leaves any other answer open.
pub fn header_query(tip: &Arc<ChainBlock>, variant: &mut Variant) -> HeaderQuery {
    let block = tip.ancestry().nth(variant.below(4)).unwrap_or(tip);
    HeaderQuery {
        start: variant.of([block.hash.into(), block.height.into(), 0.into()]),
        limit: variant.of([0, 1, 2, 4, 64, u64::MAX]),
        skip: variant.of([0, 0, 0, 1, 2, u32::MAX.into()]),
        reverse: variant.flag(),
    }
}
