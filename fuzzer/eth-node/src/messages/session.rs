//! Opening and closing a session, and messages that come in the wrong phase.

use super::message::{Message, Sent};
use super::requests;
use crate::NodeUnderTest;
use alloy_primitives::U256;
use dissent_chain::raw_block::list;
use dissent_eth_peer::Phase::{Closed, Greeted, Handshaken, Ready};
use dissent_eth_peer::wire::eth::{self, USUAL_VERSION};
use dissent_eth_peer::wire::{self, mangle, snap};
use dissent_eth_peer::{PeerSlot, Reaction};
use dissent_seal::forgery::Variant;

const MAY_DROP: &str = "drops the peer, or ignores it";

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
    Message::new("mangled-hello", mangled_hello).on(Handshaken).forged(MAY_DROP),
    Message::new("request-before-hello", early_request).on(Handshaken).forged(MAY_DROP),
    Message::new("request-before-status", early_request).on(Greeted).forged(MAY_DROP),
    Message::new("mangled-status", mangled_status).on(Greeted).forged(MAY_DROP),
    Message::new("foreign-status", foreign_status)
        .on(Greeted)
        .forged("must drop the peer")
        .never(&[Reaction::Kept]),
    Message::new("second-hello", second_hello).hostile(MAY_DROP),
    Message::new("second-status", second_status).hostile(MAY_DROP),
    Message::new("mangled-disconnect", mangled_disconnect).hostile(MAY_DROP),
    Message::new("false-range", false_range).hostile(MAY_DROP),
    Message::new("new-block", new_block)
        .hostile("must not make it its head, since the merge")
        .never(&[Reaction::Valid]),
    Message::new("any-code", any_code).hostile(MAY_DROP),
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
    Ok(node.peer.greet(slot, version.unwrap_or(USUAL_VERSION), |hello| mangle(&hello, variant)))
}

/// No barrier works before the session is open, so the honest rest of the opening stands in for one.
fn early_request(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let (code, payload) = requests::any(node, slot, variant);
    node.peer.server.lock().send(slot, code, &payload);
    node.peer.complete(slot, USUAL_VERSION)
}

fn mangled_status(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    Ok(node.peer.send_status(slot, &mangle(&node.peer.status(slot)?.encode(), variant)))
}

fn foreign_status(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let mut status = node.peer.status(slot)?;
    status.corrupt_field(variant.below(4));
    Ok(node.peer.send_status(slot, &status.encode()))
}

fn second_status(node: &mut NodeUnderTest, slot: PeerSlot, _: &mut Variant) -> Sent {
    Ok(node.peer.exchange(slot, eth::STATUS, &node.peer.status(slot)?.encode()))
}

fn second_hello(node: &mut NodeUnderTest, slot: PeerSlot, _: &mut Variant) -> Sent {
    let hello = node.peer.server.lock().connections[slot].hello(USUAL_VERSION);
    Ok(node.peer.exchange(slot, wire::HELLO, &hello))
}

fn disconnect(node: &mut NodeUnderTest, slot: PeerSlot, _: &mut Variant) -> Sent {
    node.peer.hang_up(slot);
    Ok(Reaction::Dropped)
}

fn mangled_disconnect(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    Ok(node.peer.exchange(slot, wire::DISCONNECT, &mangle(&wire::QUITTING.into(), variant)))
}

fn announce_range(node: &mut NodeUnderTest, slot: PeerSlot, _: &mut Variant) -> Sent {
    Ok(node.peer.send_range(slot, 0, node.chain.tip.height))
}

fn false_range(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let height = node.chain.tip.height;
    let (earliest, latest) = variant.of([(height + 1, height), (0, u64::MAX), (u64::MAX, 0)]);
    Ok(node.peer.send_range(slot, earliest, latest))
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
    Ok(if is_untold && node.has_head(&tip)? { Reaction::Valid } else { reaction })
}

/// Any code of eth or snap, defined or not, with the content of some request or with none.
fn any_code(node: &mut NodeUnderTest, slot: PeerSlot, variant: &mut Variant) -> Sent {
    let (end, has_snap) = (eth::end(node.peer.version(slot)), node.peer.has_snap(slot));
    let snap_codes = (snap::FIRST..snap::FIRST + 10).take(if has_snap { usize::MAX } else { 1 });
    let codes: Vec<_> = (eth::STATUS..end).chain(snap_codes).collect();
    let code = codes[variant.below(codes.len())];
    let payload =
        if variant.flag() { wire::EMPTY_LIST.into() } else { requests::any(node, slot, variant).1 };
    Ok(node.peer.exchange(slot, code, &payload))
}
