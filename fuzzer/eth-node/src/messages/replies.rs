//! Replies to the node's requests for blocks.

use super::message::{Duty, LeadIns, Message, SendFn, Sent};
use crate::NodeUnderTest;
use dissent_eth_peer::wire::eth::{self, Query};
use dissent_eth_peer::wire::{self, mangle};
use dissent_eth_peer::{BlockReply, PeerSlot, Reaction};
use dissent_seal::forgery::Variant;

/// A sync asks for its head, for the headers below that, and then for bodies.
const ASKING: LeadIns = &[
    &["forkchoice-first"],
    &["forkchoice-first", "answer"],
    &["new-payload-tip", "forkchoice"],
    &["new-payload-tip", "forkchoice", "answer"],
];

pub(super) const MESSAGES: &[Message] = &[
    Message::new("answer", |node, _, _| answer(node, usize::MAX)).only_if(NodeUnderTest::is_asking),
    Message::new("partial-reply", |node, _, _| answer(node, 1))
        .only_if(NodeUnderTest::is_asking)
        .never_stalls_if(asks_for_bodies)
        .after(ASKING)
        .forged(Duty::STILL_SYNCS),
    spoiled("empty-reply", |node, _, _| spoil(node, |reply| reply.items.clear())),
    spoiled("reordered-reply", |node, _, _| spoil(node, |reply| reply.items.reverse())),
    spoiled("excess-reply", |node, _, _| spoil(node, |reply| reply.items.extend_from_within(..))),
    spoiled("gapped-reply", |node, _, variant| spoil(node, |reply| leave_one_out(reply, variant))),
    spoiled("mangled-reply", |node, _, variant| spoil(node, |reply| mangle_one(reply, variant))),
    spoiled("misnumbered-reply", |node, _, _| spoil(node, |reply| reply.id ^= 1)),
    spoiled("wrong-kind-reply", |node, _, variant| {
        spoil(node, |reply| change_kind(reply, variant))
    }),
    spoiled("late-reply", |node, _, _| late(node)),
    spoiled("repeated-reply", |node, _, _| repeated(node)),
    Message::new("unrequested-reply", unrequested).hostile(Duty::STILL_SYNCS),
];

const fn spoiled(name: &'static str, send: SendFn) -> Message {
    let message = Message::new(name, send).only_if(NodeUnderTest::is_asking).after(ASKING);
    message.may_stall().forged(Duty::STILL_SYNCS)
}

fn asks_for_bodies(node: &NodeUnderTest) -> bool {
    node.peer.server.lock().waiting.front().is_some_and(|it| matches!(it.query, Query::Bodies(_)))
}

/// The honest reply to the oldest request. If it is to be `spoiled`, the node may make any body of
/// it, the honest one too: accepting its block then shows nothing.
fn take(node: &NodeUnderTest, most: usize, spoiled: bool) -> Option<BlockReply> {
    let mut server = node.peer.server.lock();
    let request = server.waiting.pop_front()?;
    let reply = server.reply_to(&request, most);
    server.connections[reply.slot].sent_forgery |= spoiled;
    if let (Query::Bodies(hashes), true) = (request.query, spoiled) {
        hashes.into_iter().for_each(|hash| server.served.entry(hash).or_default().original = true);
    }
    Some(reply)
}

/// A node looks into a reply on another thread, so it may drop the peer only after the barrier.
fn send(node: &mut NodeUnderTest, replies: impl IntoIterator<Item = BlockReply>) -> Sent {
    let mut last = None;
    for reply in replies {
        last = Some((reply.slot, node.peer.exchange(reply.slot, reply.code, &reply.payload())));
    }
    node.await_reaction()?;
    Ok(match last {
        Some((_, Reaction::Silent)) => Reaction::Silent,
        Some((slot, _)) if node.peer.phase(slot) == dissent_eth_peer::Phase::Ready => {
            Reaction::Kept
        }
        _ => Reaction::Dropped,
    })
}

fn answer(node: &mut NodeUnderTest, most: usize) -> Sent {
    send(node, take(node, most, false))
}

fn spoil(node: &mut NodeUnderTest, edit: impl FnOnce(&mut BlockReply)) -> Sent {
    let mut reply = take(node, usize::MAX, true);
    reply.as_mut().map(edit);
    send(node, reply)
}

fn leave_one_out(reply: &mut BlockReply, variant: &mut Variant) {
    let (gone, mut index) = (variant.small_below(reply.items.len()), 0..);
    reply.items.retain(|_| index.next() != Some(gone));
}

fn mangle_one(reply: &mut BlockReply, variant: &mut Variant) {
    let index = variant.small_below(reply.items.len());
    if let Some(item) = reply.items.get_mut(index) {
        *item = mangle(item, variant);
    }
}

/// An empty list is well-formed in every kind of reply.
fn change_kind(reply: &mut BlockReply, variant: &mut Variant) {
    let other =
        if reply.code == eth::BLOCK_HEADERS { eth::BLOCK_BODIES } else { eth::BLOCK_HEADERS };
    reply.code = variant.of([other, eth::RECEIPTS, eth::POOLED]);
    if variant.flag() {
        reply.items.clear();
    }
}

/// It goes out after the dialogue, behind whatever is asked and answered meanwhile.
fn late(node: &mut NodeUnderTest) -> Sent {
    let reply = take(node, usize::MAX, true);
    node.peer.server.lock().withheld.extend(reply);
    Ok(Reaction::Kept)
}

fn repeated(node: &mut NodeUnderTest) -> Sent {
    let reply = take(node, usize::MAX, true);
    send(node, reply.clone().into_iter().chain(reply))
}

fn unrequested(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let raw = &node.chain.tip.raw;
    let (code, items) = variant.of([
        (eth::BLOCK_HEADERS, vec![raw.header.clone()]),
        (eth::BLOCK_BODIES, vec![raw.body()]),
        (eth::RECEIPTS, vec![wire::EMPTY_LIST.into()]),
        (eth::POOLED, raw.transactions.clone()),
    ]);
    Ok(node.peer.exchange(slot, code, &BlockReply { slot, id: u64::MAX, code, items }.payload()))
}
