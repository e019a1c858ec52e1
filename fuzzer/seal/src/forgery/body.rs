//! Bodies that break a rule or do not match their header, and encodings that are not canonical.

use super::{Draft, Variant, rlp_tree};
use crate::{CHAIN_ID, envelope::split_type, key::CURVE_ORDER};
use alloy_consensus::proofs::calculate_ommers_root;
use alloy_eips::eip4895::Withdrawal;
use alloy_primitives::{B256, Bytes, U256};
use alloy_rlp::{EMPTY_LIST_CODE, EMPTY_STRING_CODE};
use dissent_chain::RawBlock;
use dissent_chain::raw_block::{items, list};

/// One field fewer or more than the fork has.
pub(super) fn header_fields(draft: &mut Draft, variant: &mut Variant) -> Option<RawBlock> {
    let mut raw = draft.encode();
    let mut fields = items(&raw.header).ok()?;
    match variant.pick(&[
        None,
        Some(alloy_rlp::encode(B256::ZERO)),
        Some(vec![EMPTY_STRING_CODE]),
    ])? {
        Some(extra) => fields.push(extra.into()),
        None => drop(fields.pop()),
    }
    raw.header = list(&fields);
    Some(raw)
}

/// One list fewer or more than the fork has.
pub(super) fn body_fields(draft: &mut Draft, variant: &mut Variant) -> Option<RawBlock> {
    let mut raw = draft.encode();
    if variant.flag() {
        raw.rest.push([EMPTY_LIST_CODE].into());
    } else {
        raw.rest.pop();
    }
    Some(raw)
}

/// The merge abolished ommers. The header may or may not own up to this one.
pub(super) fn ommer(draft: &mut Draft, variant: &mut Variant) -> Option<RawBlock> {
    draft.ommers.push(draft.header.clone());
    if variant.flag() {
        draft.header.ommers_hash = calculate_ommers_root(&draft.ommers);
    }
    Some(draft.encode())
}

pub(super) fn other_transactions(draft: &mut Draft, variant: &mut Variant) -> Option<RawBlock> {
    match variant.below(3) {
        0 => drop(draft.envelopes.pop()),
        1 => draft.envelopes.reverse(),
        _ => draft.envelopes.push(draft.envelopes.last()?.clone()),
    }
    Some(draft.encode())
}

/// Neither change alters the state, so only the withdrawals root can give it away.
pub(super) fn other_withdrawals(draft: &mut Draft, variant: &mut Variant) -> Option<RawBlock> {
    let withdrawals = draft.withdrawals.as_mut()?;
    match withdrawals.last_mut() {
        Some(last) if variant.flag() => last.validator_index += 1,
        _ => withdrawals.push(Withdrawal::default()),
    }
    Some(draft.encode())
}

/// The other signature that recovers the same sender, which EIP-2 forbids.
pub(super) fn high_s(draft: &mut Draft, variant: &mut Variant) -> Option<RawBlock> {
    edit_signature(draft, variant, |signature, _| {
        Some((signature.base + U256::from(!signature.parity), CURVE_ORDER - signature.s))
    })
}

/// The right parity, counted from a base that the transaction's type does not use.
pub(super) fn signature_v(draft: &mut Draft, variant: &mut Variant) -> Option<RawBlock> {
    edit_signature(draft, variant, |signature, variant| {
        // For a legacy transaction, 27 and anything from 35 up would be legal, for another sender.
        let bases: &[u128] =
            if signature.legacy { &[0, 1, 25, 29, 33] } else { &[2, 27, 1 << 8, 1 << 64] };
        let base = U256::from(variant.pick(bases)?);
        Some((base + U256::from(signature.parity), signature.s))
    })
}

/// Properly signed, for another chain.
pub(super) fn chain_id(draft: &mut Draft, variant: &mut Variant) -> Option<RawBlock> {
    let index = variant.below(draft.signers.len());
    let (fields, key) = draft.signers.get_mut(index)?;
    fields.chain_id = Some(variant.pick(&[CHAIN_ID + 1, 0, CHAIN_ID + (1 << 32)])?);
    draft.envelopes[index] = fields.sign(key);
    draft.commit_to_transactions();
    Some(draft.encode())
}

/// A transaction's fields as a string, under no type byte or one that no fork defines.
pub(super) fn transaction_type(draft: &mut Draft, variant: &mut Variant) -> Option<RawBlock> {
    replace_transaction(draft, variant, |envelope, variant| {
        let (_, fields) = split_type(envelope);
        let kind = variant.pick::<&[u8]>(&[&[], &[0x00], &[0x7e], &[0x7f]])?;
        let envelope = Bytes::from([kind, &fields].concat());
        Some((alloy_rlp::encode(&envelope).into(), envelope))
    })
}

pub(super) fn transaction_rlp(draft: &mut Draft, variant: &mut Variant) -> Option<RawBlock> {
    replace_transaction(draft, variant, |envelope, variant| {
        let (kind, fields) = split_type(envelope);
        let envelope = Bytes::from([kind, &rlp_tree::bend(&fields, variant)?].concat());
        Some((RawBlock::item(&envelope), envelope))
    })
}

/// `forge` gives an item for the body and its envelope. A lenient client either keeps those bytes
/// or encodes them again, so the header commits to the forged envelope or to the honest one.
fn replace_transaction(
    draft: &mut Draft,
    variant: &mut Variant,
    forge: impl Fn(&Bytes, &mut Variant) -> Option<(Bytes, Bytes)>,
) -> Option<RawBlock> {
    let commits_to_forgery = variant.flag();
    let index = variant.below(draft.envelopes.len());
    let (item, envelope) = forge(draft.envelopes.get(index)?, variant)?;
    if commits_to_forgery {
        draft.envelopes[index] = envelope;
        draft.commit_to_transactions();
    }
    let mut raw = draft.encode();
    raw.transactions[index] = item;
    Some(raw)
}

/// A signature whose `v` is `base` plus its parity.
struct Signed {
    legacy: bool,
    base: U256,
    parity: bool,
    s: U256,
}

/// `forge` gives a new `v` and `s`.
fn edit_signature(
    draft: &mut Draft,
    variant: &mut Variant,
    forge: impl Fn(Signed, &mut Variant) -> Option<(U256, U256)>,
) -> Option<RawBlock> {
    let index = variant.below(draft.envelopes.len());
    let (kind, encoded) = split_type(draft.envelopes.get(index)?);
    let mut fields = items(&encoded).ok()?;
    let [.., v, _, s] = &mut fields[..] else { return None };
    let (old_v, old_s): (U256, U256) =
        (alloy_rlp::decode_exact(&v).ok()?, alloy_rlp::decode_exact(&s).ok()?);
    // Legacy bases are odd: 27, or 35 plus twice the chain id.
    let (legacy, parity) = (kind.is_empty(), old_v.bit(0) != kind.is_empty());
    let (new_v, new_s) =
        forge(Signed { legacy, base: old_v - U256::from(parity), parity, s: old_s }, variant)?;
    (*v, *s) = (alloy_rlp::encode(new_v).into(), alloy_rlp::encode(new_s).into());
    draft.envelopes[index] = [kind, &list(&fields)].concat().into();
    draft.commit_to_transactions();
    Some(draft.encode())
}
