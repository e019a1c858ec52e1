//! Opening and closing a session, and messages that come in the wrong phase.

use super::message::{Duty, Message, Sent};
use super::{holds, requests};
use crate::NodeUnderTest;
use alloy_primitives::U256;
use dissent_chain::raw_block::list;
use dissent_eth_peer::Phase::{Closed, Greeted, Handshaken, Ready};
use dissent_eth_peer::wire::eth::{self, USUAL_VERSION};
use dissent_eth_peer::wire::{self, mangle, snap};
use dissent_eth_peer::{FIRST_WITH_RANGES, PeerSlot, Reaction};
use dissent_process::Wait;
use dissent_seal::forgery::Variant;
use std::time::Duration;

/// How long a request that comes too early is given for a reply.
const REPLY_TIME: Duration = Duration::from_millis(30);

const DROPS: Duty = Duty::never(&[Reaction::Kept], "must not go on serving the peer");
const NO_EARLY_REPLY: Duty = Duty::never_taken("must not answer before the session is open");
const GREETS_ONCE: Duty = Duty::never_taken("must not greet the peer again");

pub(super) const MESSAGES: &[Message] = &[
    Message::new("dial", |node, slot, _| Ok(node.peer.dial(slot))).on(Closed),
    Message::new("hello-eth-68", hello::<68>).on(Handshaken),
    Message::new("hello-eth-69", hello::<69>).on(Handshaken),
    Message::new("hello-eth-70", hello::<70>).on(Handshaken),
    Message::new("hello-eth-71", hello::<71>).on(Handshaken),
    Message::new("hello-eth-72", hello::<72>).on(Handshaken),
    Message::new("status", |node, slot, _| node.peer.complete(slot, USUAL_VERSION)).on(Greeted),
    Message::new("disconnect", disconnect).on(Ready).never_stalls_if(NodeUnderTest::is_idle),
    Message::new("ping", |node, slot, _| Ok(node.peer.ask(slot, wire::PING, &wire::EMPTY_LIST)))
        .on(Ready),
    Message::new("announce-range", announce_range).on(Ready),
    Message::new("mangled-hello", mangled_hello)
        .on(Handshaken)
        .forged(Duty::never_taken("must not speak eth unless it is offered")),
    Message::new("request-before-hello", early_request).on(Handshaken).forged(NO_EARLY_REPLY),
    Message::new("request-before-status", early_request).on(Greeted).forged(NO_EARLY_REPLY),
    Message::new("mangled-status", mangled_status)
        .on(Greeted)
        .forged(Duty::never_taken("must not go on serving the peer, unless it names the genesis")),
    Message::new("foreign-status", foreign_status).on(Greeted).forged(DROPS),
    Message::new("second-hello", second_hello).hostile(GREETS_ONCE),
    Message::new("second-status", second_status).hostile(GREETS_ONCE),
    Message::new("mangled-disconnect", mangled_disconnect).hostile(DROPS),
    Message::new("false-range", false_range).hostile(Duty::never_taken(
        "must not go on serving the peer, if the range ends before it starts",
    )),
    Message::new("new-block", new_block)
        .hostile(Duty::never_taken("must not make the block its head on a peer's word")),
    Message::new("any-code", any_code)
        .hostile(Duty::never_taken("must not answer, unless it is a request with an id")),
];

fn hello<const VERSION: u8>(node: &mut NodeUnderTest, slot: PeerSlot, _: &mut Variant) -> Sent {
    // A node may keep a peer with which it shares only snap, and never send its Status.
    let mut server = node.peer.server.lock();
    server.connections[slot].sent_forgery |=
        server.connections[slot].shared_version(VERSION) != Some(VERSION);
    drop(server);
    Ok(node.peer.greet(slot, VERSION, |hello| hello))
}

fn mangled_hello(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let version = node.peer.server.lock().connections[slot].shared_version(USUAL_VERSION);
    let mut offers_eth = true;
    let reaction = node.peer.greet(slot, version.unwrap_or(USUAL_VERSION), |hello| {
        let hello = mangle(&hello, variant);
        offers_eth = holds(&hello, b"eth");
        hello
    });
    Ok(reaction.or_taken_if(reaction == Reaction::Answered && !offers_eth))
}

/// No barrier works before the session is open, so the honest rest of the opening stands in for one.
fn early_request(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let (code, payload) = requests::any(node, slot, variant);
    node.peer.server.lock().send(slot, code, &payload);
    let is_answered = node.peer.server.wait(slot, REPLY_TIME, |server| {
        server.connections[slot].reply(code + 1, |_| true).is_some()
    });
    Ok(node.peer.complete(slot, USUAL_VERSION)?.or_taken_if(is_answered))
}

fn mangled_status(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let status = mangle(&node.peer.status(slot)?.encode(), variant);
    let names_genesis = holds(&status, &node.peer.server.lock().store.genesis.hash[..]);
    let reaction = node.peer.send_status(slot, &status);
    Ok(reaction.or_taken_if(reaction == Reaction::Kept && !names_genesis))
}

fn foreign_status(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let mut status = node.peer.status(slot)?;
    status.corrupt_field(variant.below(4));
    Ok(node.peer.send_status(slot, &status.encode()))
}

fn second_status(node: &mut NodeUnderTest, slot: PeerSlot, _: &mut Variant) -> Sent {
    greet_again(node, slot, eth::STATUS, &node.peer.status(slot)?.encode())
}

fn second_hello(node: &mut NodeUnderTest, slot: PeerSlot, _: &mut Variant) -> Sent {
    let hello = node.peer.server.lock().connections[slot].hello(USUAL_VERSION);
    greet_again(node, slot, wire::HELLO, &hello)
}

fn greet_again(node: &mut NodeUnderTest, slot: PeerSlot, code: u8, greeting: &[u8]) -> Sent {
    let before = node.peer.server.lock().connections[slot].greetings;
    let reaction = node.peer.exchange(slot, code, greeting);
    Ok(reaction.or_taken_if(node.peer.server.lock().connections[slot].greetings > before))
}

fn disconnect(node: &mut NodeUnderTest, slot: PeerSlot, _: &mut Variant) -> Sent {
    node.peer.hang_up(slot);
    Ok(Reaction::Dropped)
}

fn mangled_disconnect(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let reaction =
        node.peer.exchange(slot, wire::DISCONNECT, &mangle(&wire::QUITTING.into(), variant));
    Ok(once_settled(node, slot, reaction))
}

/// A node may answer the barrier while it is still on its way to dropping the peer.
fn once_settled(node: &NodeUnderTest, slot: PeerSlot, reaction: Reaction) -> Reaction {
    if reaction == Reaction::Kept {
        node.peer.server.wait_until(slot, &node.deadline(Wait::Rpc), |_| false);
    }
    if reaction == Reaction::Kept && node.peer.phase(slot) == Closed {
        Reaction::Dropped
    } else {
        reaction
    }
}

fn announce_range(node: &mut NodeUnderTest, slot: PeerSlot, _: &mut Variant) -> Sent {
    Ok(node.peer.send_range(slot, 0, node.chain.tip.height))
}

fn false_range(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let height = node.chain.tip.height;
    let (earliest, latest) = variant.of([(height + 1, height), (0, u64::MAX), (u64::MAX, 0)]);
    let reaction = node.peer.send_range(slot, earliest, latest);
    if earliest <= latest || node.peer.version(slot) < FIRST_WITH_RANGES {
        return Ok(reaction);
    }
    let reaction = once_settled(node, slot, reaction);
    Ok(reaction.or_taken_if(reaction == Reaction::Kept))
}

fn new_block(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let (code, items) = variant.of([
        (eth::NEW_BLOCK, vec![node.chain.tip.raw.encode(), wire::encode(U256::MAX >> 192)]),
        (
            eth::NEW_BLOCK_HASHES,
            vec![wire::fields(&[&node.chain.tip.hash, &node.chain.tip.height])],
        ),
    ]);
    // A node that the Engine API has told of these blocks may be on its way to them.
    let tip = node.chain.tip.clone();
    let is_untold = node.is_idle() && node.tip_status().is_none() && !node.has_head(&tip)?;
    let reaction = node.peer.exchange(slot, code, &list(&items));
    Ok(reaction.or_taken_if(is_untold && node.has_head(&tip)?))
}

/// Any code of eth or snap, defined or not, with the content of some request or with none.
fn any_code(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let (end, has_snap) = (eth::end(node.peer.version(slot)), node.peer.has_snap(slot));
    let snap_codes = (snap::FIRST..snap::FIRST + 10).take(if has_snap { usize::MAX } else { 1 });
    let codes: Vec<_> = (eth::STATUS..end).chain(snap_codes).collect();
    let code = codes[variant.below(codes.len())];
    let payload =
        if variant.flag() { wire::EMPTY_LIST.into() } else { requests::any(node, slot, variant).1 };
    let is_a_request = (eth::REQUESTS.contains(&code) || snap::REQUESTS.contains(&code))
        && wire::split_id(&payload).is_some();
    let reaction = node.peer.exchange(slot, code, &payload);
    Ok(reaction.or_taken_if(reaction == Reaction::Answered && !is_a_request))
}
