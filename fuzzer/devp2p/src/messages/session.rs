//! Opening and closing a session, and messages that come in the wrong phase.

use super::{Message, Sent, requests};
use crate::peer::Phase::{Closed, Greeted, Ready, Shaken};
use crate::peer::Seat;
use crate::reaction::Reaction;
use crate::subject::Subject;
use crate::wire::eth::{self, USUAL_VERSION};
use crate::wire::{self, mangle::mangle, snap};
use alloy_primitives::U256;
use dissent_chain::raw_block::list;
use dissent_seal::forgery::Variant;

const MAY_DROP: &str = "drops the peer, or ignores it";

pub(super) const MESSAGES: &[Message] = &[
    Message::new("dial", |node, seat, _| Ok(node.peer.dial(seat))).on(Closed),
    Message::new("hello-eth-68", hello::<68>).on(Shaken),
    Message::new("hello-eth-69", hello::<69>).on(Shaken),
    Message::new("hello-eth-70", hello::<70>).on(Shaken),
    Message::new("hello-eth-71", hello::<71>).on(Shaken),
    Message::new("hello-eth-72", hello::<72>).on(Shaken),
    Message::new("status", |node, seat, _| node.peer.complete(seat, USUAL_VERSION)).on(Greeted),
    Message::new("disconnect", disconnect).on(Ready).gentle_if(Subject::is_idle),
    Message::new("ping", |node, seat, _| Ok(node.peer.ask(seat, wire::PING, &wire::EMPTY_LIST)))
        .on(Ready),
    Message::new("announce-range", announce_range).on(Ready),
    Message::new("mangled-hello", mangled_hello).on(Shaken).forged(MAY_DROP),
    Message::new("request-before-hello", early_request).on(Shaken).forged(MAY_DROP),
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

fn hello<const VERSION: u8>(node: &mut Subject, seat: Seat, _: &mut Variant) -> Sent {
    // A node may keep a peer with which it shares only snap, and never send its Status.
    let mut desk = node.peer.desk.lock();
    desk.lines[seat].tainted |= desk.lines[seat].shared_version(VERSION) != Some(VERSION);
    drop(desk);
    Ok(node.peer.greet(seat, VERSION, |hello| hello))
}

fn mangled_hello(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    let version = node.peer.desk.lock().lines[seat].shared_version(USUAL_VERSION);
    Ok(node.peer.greet(seat, version.unwrap_or(USUAL_VERSION), |hello| mangle(&hello, variant)))
}

/// No barrier works before the session is open, so the honest rest of the opening stands in for one.
fn early_request(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    let (code, payload) = requests::any(node, seat, variant);
    node.peer.desk.lock().send(seat, code, &payload);
    node.peer.complete(seat, USUAL_VERSION)
}

fn mangled_status(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    Ok(node.peer.send_status(seat, &mangle(&node.peer.status(seat)?.encode(), variant)))
}

fn foreign_status(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    let mut status = node.peer.status(seat)?;
    status.estrange(variant.below(4));
    Ok(node.peer.send_status(seat, &status.encode()))
}

fn second_status(node: &mut Subject, seat: Seat, _: &mut Variant) -> Sent {
    Ok(node.peer.exchange(seat, eth::STATUS, &node.peer.status(seat)?.encode()))
}

fn second_hello(node: &mut Subject, seat: Seat, _: &mut Variant) -> Sent {
    let hello = node.peer.desk.lock().lines[seat].hello(USUAL_VERSION);
    Ok(node.peer.exchange(seat, wire::HELLO, &hello))
}

fn disconnect(node: &mut Subject, seat: Seat, _: &mut Variant) -> Sent {
    node.peer.hang_up(seat);
    Ok(Reaction::Dropped)
}

fn mangled_disconnect(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    Ok(node.peer.exchange(seat, wire::DISCONNECT, &mangle(&wire::QUITTING.into(), variant)))
}

fn announce_range(node: &mut Subject, seat: Seat, _: &mut Variant) -> Sent {
    Ok(node.peer.send_range(seat, 0, node.tip.height))
}

fn false_range(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    let height = node.tip.height;
    let (earliest, latest) = variant.of([(height + 1, height), (0, u64::MAX), (u64::MAX, 0)]);
    Ok(node.peer.send_range(seat, earliest, latest))
}

fn new_block(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    let (code, items) = variant.of([
        (eth::NEW_BLOCK, vec![node.tip.raw.encode(), wire::encode(U256::MAX >> 192)]),
        (eth::NEW_BLOCK_HASHES, vec![wire::fields(&[&node.tip.hash, &node.tip.height])]),
    ]);
    // A node that the Engine API has told of these blocks may be on its way to them.
    let tip = node.tip.clone();
    let is_untold = node.is_idle() && node.tip_status().is_none() && !node.has_head(&tip)?;
    let reaction = node.peer.exchange(seat, code, &list(&items));
    Ok(if is_untold && node.has_head(&tip)? { Reaction::Valid } else { reaction })
}

/// Any code of eth or snap, defined or not, with the content of some request or with none.
fn any_code(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    let (end, has_snap) =
        (eth::end(node.peer.version(seat)), node.peer.desk.lock().lines[seat].has_snap());
    let snap_codes = (snap::FIRST..snap::FIRST + 10).take(if has_snap { usize::MAX } else { 1 });
    let codes: Vec<_> = (eth::STATUS..end).chain(snap_codes).collect();
    let code = codes[variant.below(codes.len())];
    let payload =
        if variant.flag() { wire::EMPTY_LIST.into() } else { requests::any(node, seat, variant).1 };
    Ok(node.peer.exchange(seat, code, &payload))
}
