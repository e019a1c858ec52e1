//! Replies to the node's requests for blocks.

use super::{Message, Sent};
use crate::peer::{Reply, Seat};
use crate::reaction::Reaction;
use crate::subject::Subject;
use crate::wire::eth::{self, Query};
use crate::wire::{self, mangle::mangle};
use dissent_seal::forgery::Variant;

const ASKS_AGAIN: &str = "asks again, and holds nothing against the blocks";

pub(super) const MESSAGES: &[Message] = &[
    Message::new("answer", |node, _, _| answer(node, usize::MAX)).only_if(Subject::is_asking),
    Message::new("partial-reply", |node, _, _| answer(node, 1))
        .only_if(Subject::is_asking)
        .gentle_if(asks_for_bodies)
        .forged("asks for the rest"),
    spoiled("empty-reply", |node, _, _| spoil(node, |reply| reply.items.clear())),
    spoiled("reordered-reply", |node, _, _| spoil(node, |reply| reply.items.reverse())),
    spoiled("excess-reply", |node, _, _| spoil(node, |reply| reply.items.extend_from_within(..))),
    spoiled("gapped-reply", |node, _, variant| spoil(node, |reply| leave_one_out(reply, variant))),
    spoiled("mangled-reply", |node, _, variant| spoil(node, |reply| mangle_one(reply, variant))),
    spoiled("misnumbered-reply", |node, _, _| spoil(node, |reply| reply.id ^= 1)),
    spoiled("wrong-kind-reply", |node, _, variant| {
        spoil(node, |reply| change_kind(reply, variant))
    }),
    spoiled("late-reply", |node, _, _| late(node)).forged("takes it, or asks again"),
    spoiled("repeated-reply", |node, _, _| repeated(node)).forged("takes it once"),
    Message::new("unrequested-reply", unrequested).hostile("drops the peer, or ignores it"),
];

const fn spoiled(
    name: &'static str,
    send: fn(&mut Subject, Seat, &mut Variant) -> Sent,
) -> Message {
    Message::new(name, send).only_if(Subject::is_asking).rough().forged(ASKS_AGAIN)
}

fn asks_for_bodies(node: &Subject) -> bool {
    matches!(
        node.peer.desk.lock().waiting.front().map(|request| &request.query),
        Some(Query::Bodies(_))
    )
}

/// The honest reply to the oldest request. If it is to be `spoiled`, the node may make any body of
/// it, the honest one too: accepting its block then shows nothing.
fn take(node: &Subject, most: usize, spoiled: bool) -> Option<Reply> {
    let mut desk = node.peer.desk.lock();
    let request = desk.waiting.pop_front()?;
    let reply = desk.reply_to(&request, most);
    desk.lines[reply.seat].tainted |= spoiled;
    if let (Query::Bodies(hashes), true) = (request.query, spoiled) {
        hashes.into_iter().for_each(|hash| desk.served.entry(hash).or_default().twin = true);
    }
    Some(reply)
}

/// A node looks into a reply on another thread, so it may drop the peer only after the barrier.
fn send(node: &mut Subject, replies: impl IntoIterator<Item = Reply>) -> Sent {
    let mut last = None;
    for reply in replies {
        last = Some((reply.seat, node.peer.exchange(reply.seat, reply.code, &reply.payload())));
    }
    node.await_reaction()?;
    Ok(match last {
        Some((_, Reaction::Silent)) => Reaction::Silent,
        Some((seat, _)) if node.peer.phase(seat) == crate::peer::Phase::Ready => Reaction::Kept,
        _ => Reaction::Dropped,
    })
}

fn answer(node: &mut Subject, most: usize) -> Sent {
    send(node, take(node, most, false))
}

fn spoil(node: &mut Subject, edit: impl FnOnce(&mut Reply)) -> Sent {
    let mut reply = take(node, usize::MAX, true);
    reply.as_mut().map(edit);
    send(node, reply)
}

fn leave_one_out(reply: &mut Reply, variant: &mut Variant) {
    let (gone, mut index) = (variant.small_below(reply.items.len()), 0..);
    reply.items.retain(|_| index.next() != Some(gone));
}

fn mangle_one(reply: &mut Reply, variant: &mut Variant) {
    let index = variant.small_below(reply.items.len());
    if let Some(item) = reply.items.get_mut(index) {
        *item = mangle(item, variant);
    }
}

/// An empty list is well-formed in every kind of reply.
fn change_kind(reply: &mut Reply, variant: &mut Variant) {
    let other =
        if reply.code == eth::BLOCK_HEADERS { eth::BLOCK_BODIES } else { eth::BLOCK_HEADERS };
    reply.code = variant.of([other, eth::RECEIPTS, eth::POOLED]);
    if variant.flag() {
        reply.items.clear();
    }
}

/// It goes out after the dialogue, behind whatever is asked and answered meanwhile.
fn late(node: &mut Subject) -> Sent {
    let reply = take(node, usize::MAX, true);
    node.peer.desk.lock().withheld.extend(reply);
    Ok(Reaction::Kept)
}

fn repeated(node: &mut Subject) -> Sent {
    let reply = take(node, usize::MAX, true);
    send(node, reply.clone().into_iter().chain(reply))
}

fn unrequested(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    let raw = &node.tip.raw;
    let (code, items) = variant.of([
        (eth::BLOCK_HEADERS, vec![raw.header.clone()]),
        (eth::BLOCK_BODIES, vec![raw.body()]),
        (eth::RECEIPTS, vec![wire::EMPTY_LIST.into()]),
        (eth::POOLED, raw.transactions.clone()),
    ]);
    Ok(node.peer.exchange(seat, code, &Reply { seat, id: u64::MAX, code, items }.payload()))
}
