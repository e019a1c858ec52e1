//! Malformed RLPx handshakes, each on a connection of its own.

use super::holds;
use super::message::{Duty, Message, Sent};
use crate::NodeUnderTest;
use dissent_chain::raw_block::items;
use dissent_eth_peer::wire::mangle;
use dissent_eth_peer::{AUTH_PADDING, HandshakeLayer, PeerSlot, Reaction};
use dissent_seal::forgery::Variant;
use std::io::ErrorKind;

pub(super) const MESSAGES: &[Message] = &[
    Message::new("damaged-handshake", damaged)
        .forged(Duty::never(&[Reaction::Answered], "must not answer")),
    Message::new("short-handshake", short)
        .forged(Duty::never_taken("must not answer, unless only padding is missing")),
    Message::new("mangled-handshake", mangled)
        .forged(Duty::never_taken("must not answer without the whole signature and key")),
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
    let (layer, mut cut) = (variant.of([HandshakeLayer::Plaintext, HandshakeLayer::Ciphertext]), 0);
    let reaction = attempt(node, layer, |bytes| {
        cut = bytes.len() - variant.small_below(bytes.len());
        bytes.truncate(bytes.len() - cut);
    })?;
    // The last field is the version, which EIP-8 has a node ignore.
    Ok(reaction.or_taken_if(reaction == Reaction::Answered && cut > AUTH_PADDING + 1))
}

fn mangled(node: &mut NodeUnderTest, _: PeerSlot, variant: &mut Variant) -> Sent {
    /// With its padding and its seal, it has to fit the two bytes that give its size.
    const LONGEST: usize = 65_000;
    let mut may_be_read = true;
    let reaction = attempt(node, HandshakeLayer::Fields, |fields| {
        let honest = std::mem::take(fields).into();
        *fields = mangle(&honest, variant).into();
        fields.truncate(LONGEST);
        // Two bytes give the length of each, and the padding may stand in for a last byte of zero.
        let mut needed = items(&honest).unwrap_or_default().into_iter().take(2);
        may_be_read = needed.all(|field| holds(fields, &field[2..field.len() - 1]));
    })?;
    Ok(reaction.or_taken_if(reaction == Reaction::Answered && !may_be_read))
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
