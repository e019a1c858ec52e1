//! Transactions, announcements and blob sidecars for the node's pool.

use super::{Message, Sent};
use crate::peer::{Phase::Ready, Seat};
use crate::pool_transaction::{KEYS, Pooled, Sidecar, sign, transfer};
use crate::reaction::Reaction;
use crate::subject::Subject;
use crate::wire::{eth, mangle::mangle};
use alloy_primitives::{B256, Signature, U256, keccak256};
use dissent_chain::{Fork, raw_block::list};
use dissent_devnet::Wait;
use dissent_seal::{Key, forgery::Variant};
use std::time::{Duration, Instant};

/// A pool says nothing of what it refuses.
const POOL_TIME: Duration = Duration::from_millis(25);
/// Checking a proof takes longer.
const BLOB_TIME: Duration = Duration::from_millis(400);
/// A pool seldom refuses what is honest, so waiting longer for that costs little.
const HONEST_FACTOR: u32 = 16;
/// Geth gives an announced transaction half a second to arrive by itself.
const FETCH_TIME: Duration = Duration::from_millis(800);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const NOT_POOLED: &str = "must not pool it";

pub(super) const MESSAGES: &[Message] = &[
    Message::new("transaction", transaction).on(Ready),
    Message::new("announcement", announcement).on(Ready).rough(),
    Message::new("blob", |node, seat, _| blob(node, seat, HONEST_FACTOR * BLOB_TIME, |_| {}))
        .on(Ready)
        .only_if(has_blobs)
        .rough(),
    Message::new("replacement", replacement).hostile("keeps one of the two, by its own policy"),
    Message::new("invalid-transaction", invalid).hostile(NOT_POOLED).never(&[Reaction::Pooled]),
    Message::new("mangled-transaction", mangled).hostile("drops the peer, or ignores it"),
    Message::new("bare-blob", bare_blob)
        .hostile(NOT_POOLED)
        .only_if(has_blobs)
        .never(&[Reaction::Pooled]),
    Message::new("false-announcement", false_announcement)
        .hostile("drops the peer, or takes the transaction as it is")
        .rough(),
    Message::new("forged-sidecar", forged_sidecar)
        .hostile(NOT_POOLED)
        .only_if(has_blobs)
        .rough()
        .never(&[Reaction::Pooled]),
];

/// eth/72 passes blobs on in cells, which the fake peer does not serve.
fn has_blobs(node: &Subject) -> bool {
    node.fork(&node.base) >= Fork::Cancun
        && node.peer.seats(Ready).into_iter().all(|seat| node.peer.version(seat) < 72)
}

/// A key with nothing in the pool, and a salt.
fn fresh(node: &mut Subject) -> (B256, &'static Key) {
    node.pool_keys += 1;
    (
        keccak256([node.tip.hash, U256::from(node.pool_keys).into()].concat()),
        &KEYS[node.pool_keys % KEYS.len()],
    )
}

fn honest(node: &mut Subject) -> Pooled {
    let (salt, key) = fresh(node);
    sign(transfer(salt), key, |signature| signature)
}

/// `otherwise` is the reaction if the transaction does not show in the pool.
fn look_for(node: &mut Subject, hash: B256, time: Duration, otherwise: Reaction) -> Sent {
    let deadline = Instant::now() + time;
    while !node.api.has_transaction(hash).map_err(|error| node.fault(error))? {
        if Instant::now() > deadline || otherwise == Reaction::Dropped {
            return Ok(otherwise);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(Reaction::Pooled)
}

fn broadcast(node: &mut Subject, seat: Seat, tx: &Pooled) -> Sent {
    broadcast_for(node, seat, tx, POOL_TIME)
}

fn broadcast_for(node: &mut Subject, seat: Seat, tx: &Pooled, time: Duration) -> Sent {
    let reaction = node.peer.exchange(seat, eth::TRANSACTIONS, &list(&[tx.item()]));
    look_for(node, tx.hash, time, reaction)
}

fn transaction(node: &mut Subject, seat: Seat, _: &mut Variant) -> Sent {
    let tx = honest(node);
    broadcast_for(node, seat, &tx, HONEST_FACTOR * POOL_TIME)
}

/// The same nonce again, for less, the same, a little more or twice as much.
fn replacement(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    let (salt, key) = fresh(node);
    broadcast(node, seat, &sign(transfer(salt), key, |signature| signature))?;
    let (mut tx, percent) = (transfer(!salt), variant.of([50, 100, 109, 110, 200]));
    tx.max_fee_per_gas = tx.max_fee_per_gas * percent / 100;
    tx.max_priority_fee_per_gas = tx.max_priority_fee_per_gas * percent / 100;
    broadcast(node, seat, &sign(tx, key, |signature| signature))
}

/// One that no block could hold, in any state.
fn invalid(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    let (salt, key) = fresh(node);
    let (mut tx, mut edit): (_, fn(Signature) -> Signature) =
        (transfer(salt), |signature| signature);
    match variant.below(5) {
        0 => tx.chain_id += 1,
        1 => tx.gas_limit -= 1,
        2 => tx.max_priority_fee_per_gas = tx.max_fee_per_gas + 1,
        3 => {
            edit = |old| {
                Signature::new(
                    old.r(),
                    U256::from_be_bytes(secp256k1::constants::CURVE_ORDER) - old.s(),
                    !old.v(),
                )
            }
        }
        _ => edit = |old| Signature::new(U256::ZERO, old.s(), old.v()),
    }
    broadcast(node, seat, &sign(tx, key, edit))
}

fn mangled(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    let Pooled { hash, envelope } = honest(node);
    let envelope = [&envelope[..1], &mangle(&envelope.slice(1..), variant)].concat().into();
    broadcast(node, seat, &Pooled { hash, envelope })
}

fn bare_blob(node: &mut Subject, seat: Seat, _: &mut Variant) -> Sent {
    let (salt, key) = fresh(node);
    broadcast(node, seat, &Sidecar::transaction(salt, key))
}

/// What a peer says of a transaction, and what it then sends for it.
struct Claim {
    types: Vec<u8>,
    size: u64,
    hash: B256,
    delivered: Option<Pooled>,
}

impl From<Pooled> for Claim {
    fn from(tx: Pooled) -> Self {
        Self {
            types: vec![tx.envelope[0]],
            size: tx.envelope.len() as u64,
            hash: tx.hash,
            delivered: Some(tx),
        }
    }
}

fn announce(
    node: &mut Subject,
    seat: Seat,
    Claim { types, size, hash, delivered }: Claim,
    pool_time: Duration,
) -> Sent {
    node.peer.desk.lock().announced.insert(hash, delivered.as_ref().map(Pooled::item));
    let payload = eth::announcement(node.peer.version(seat), &types, vec![size], vec![hash]);
    // A node may fetch a blob at once, and loads its trusted setup for the first proof.
    let patience =
        if pool_time >= BLOB_TIME { Wait::Import { blocks: 0 } } else { node.peer.patience(seat) };
    let reaction = node.peer.provoke(seat, eth::NEW_POOLED_HASHES, patience, |desk| {
        desk.send(seat, eth::NEW_POOLED_HASHES, &payload)
    });
    if !node.peer.desk.wait(seat, FETCH_TIME, |desk| !desk.announced.contains_key(&hash)) {
        return Ok(reaction);
    }

    match node.peer.provoke(seat, eth::POOLED, Wait::Import { blocks: 0 }, |_| {}) {
        Reaction::Kept => look_for(node, hash, pool_time, Reaction::Fetched),
        other => look_for(node, hash, pool_time, other),
    }
}

fn announcement(node: &mut Subject, seat: Seat, _: &mut Variant) -> Sent {
    let claim = honest(node).into();
    announce(node, seat, claim, HONEST_FACTOR * POOL_TIME)
}

fn false_announcement(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    let mut claim = Claim::from(honest(node));
    match variant.below(5) {
        0 => claim.types = vec![variant.of([0, 1, 3, 4, 0x7f])],
        1 => claim.size = variant.of([0, claim.size + 1, claim.size + 100, u32::MAX.into()]),
        2 => claim.types = variant.of([Vec::new(), claim.types.repeat(2)]),
        3 => claim.delivered = None,
        _ => claim.delivered = Some(honest(node)),
    }
    announce(node, seat, claim, POOL_TIME)
}

fn blob(node: &mut Subject, seat: Seat, time: Duration, edit: impl FnOnce(&mut Sidecar)) -> Sent {
    let ((salt, key), mut sidecar) = (fresh(node), Sidecar::new(node.fork(&node.base)));
    edit(&mut sidecar);
    announce(node, seat, sidecar.wrap(Sidecar::transaction(salt, key)).into(), time)
}

fn forged_sidecar(node: &mut Subject, seat: Seat, variant: &mut Variant) -> Sent {
    blob(node, seat, BLOB_TIME, |sidecar| match variant.below(7) {
        0 => sidecar.blobs.clear(),
        1 => sidecar.commitments.clear(),
        2 => drop(sidecar.proofs.pop()),
        3 => sidecar.proofs[0][47] = 1,
        4 => sidecar.commitments[0][47] = 1,
        5 => sidecar.blobs.extend_from_within(..),
        // Another blob, or one with an element outside the field.
        _ => sidecar.blobs[0] = [&[variant.of([1, 0xff])], &sidecar.blobs[0][1..]].concat().into(),
    })
}
