//! Header fields that are changed once the block has run.

use super::environment::{shift, shift_blob_gas};
use super::variant::Variant;
use crate::header::MAX_EXTRA_DATA;
use alloy_consensus::{EMPTY_ROOT_HASH, Header};
use alloy_primitives::{B64, B256, Bloom, U256};

/// One bit flipped, or a value that a client might take as "nothing to check".
pub(super) fn corrupt_root(root: &mut B256, variant: &mut Variant) -> Option<()> {
    *root = variant.pick(&[*root ^ B256::with_last_byte(1), B256::ZERO, EMPTY_ROOT_HASH])?;
    Some(())
}

pub(super) fn logs_bloom(header: &mut Header, variant: &mut Variant) -> Option<()> {
    header.logs_bloom =
        variant.pick(&[header.logs_bloom ^ Bloom::with_last_byte(1), Bloom::ZERO])?;
    Some(())
}

pub(super) fn gas_used(header: &mut Header, variant: &mut Variant) -> Option<()> {
    shift(&mut header.gas_used, &[1, -1, 1 << 32], variant)
}

pub(super) fn gas_over_limit(header: &mut Header, _: &mut Variant) -> Option<()> {
    header.gas_used = header.gas_limit.checked_add(1)?;
    Some(())
}

pub(super) fn blob_gas_used(header: &mut Header, variant: &mut Variant) -> Option<()> {
    shift_blob_gas(header.blob_gas_used.as_mut()?, variant)
}

pub(super) fn extra_data(header: &mut Header, _: &mut Variant) -> Option<()> {
    let mut padded = header.extra_data.to_vec();
    padded.resize(MAX_EXTRA_DATA + 1, 0);
    header.extra_data = padded.into();
    Some(())
}

pub(super) fn difficulty(header: &mut Header, variant: &mut Variant) -> Option<()> {
    header.difficulty = U256::ONE << variant.pick(&[0, 17, 64, 255])?;
    Some(())
}

pub(super) fn nonce(header: &mut Header, _: &mut Variant) -> Option<()> {
    header.nonce = B64::with_last_byte(1);
    Some(())
}
