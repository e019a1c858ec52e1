//! Malformed RLPx handshakes, each on a connection of its own.

use super::message::{Message, Sent};
use crate::NodeUnderTest;
use dissent_eth_peer::wire::mangle;
use dissent_eth_peer::{HandshakeLayer, PeerSlot, Reaction};
use dissent_seal::forgery::Variant;
use std::io::ErrorKind;

pub(super) const MESSAGES: &[Message] = &[
    Message::new("damaged-handshake", damaged)
        .forged("must not answer")
        .never(&[Reaction::Answered]),
    Message::new("short-handshake", short).forged("refuses it, unless only padding is missing"),
    Message::new("mangled-handshake", mangled)
        .forged("refuses it, or reads it as leniently as EIP-8 asks"),
];

/// Cut or changed after it was authenticated.
fn damaged(node: &mut NodeUnderTest, _: PeerSlot, variant: &mut Variant) -> Sent {
    /// The first byte of the sender's key names its form. No MAC covers it, and another form may give the same key.
    const KEY_FORM: usize = 2;
    attempt(node, HandshakeLayer::Packet, |packet| {
        let form = packet[KEY_FORM];
        super::frames::damage(packet, variant);
        if let Some(changed) = packet.get_mut(KEY_FORM).filter(|byte| **byte != form) {
            *changed = 0;
        }
    })
}

/// Cut to any length before it was authenticated.
fn short(node: &mut NodeUnderTest, _: PeerSlot, variant: &mut Variant) -> Sent {
    attempt(node, variant.of([HandshakeLayer::Plaintext, HandshakeLayer::Ciphertext]), |bytes| {
        bytes.truncate(variant.small_below(bytes.len()));
    })
}

fn mangled(node: &mut NodeUnderTest, _: PeerSlot, variant: &mut Variant) -> Sent {
    /// With its padding and its seal, it has to fit the two bytes that give its size.
    const LONGEST: usize = 65_000;
    attempt(node, HandshakeLayer::Fields, |fields| {
        *fields = mangle(&std::mem::take(fields).into(), variant).into();
        fields.truncate(LONGEST);
    })
}

fn attempt(
    node: &NodeUnderTest,
    layer: HandshakeLayer,
    mut edit: impl FnMut(&mut Vec<u8>),
) -> Sent {
    Ok(match node.peer.handshake(Some((layer, &mut edit))).map_err(|error| error.kind()) {
        // A changed identity gets an answer that this one cannot read.
        Ok(_) | Err(ErrorKind::InvalidData) => Reaction::Answered,
        Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) => Reaction::Silent,
        Err(_) => Reaction::Dropped,
    })
}
