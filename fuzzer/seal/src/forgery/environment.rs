//! Header fields that execution reads. The block then runs with the wrong value.

use super::variant::Variant;
use crate::header::{GAS_LIMIT_BOUND_DIVISOR, MINIMUM_GAS_LIMIT};
use alloy_consensus::Header;
use alloy_eips::eip4844::DATA_GAS_PER_BLOB;

/// It names its grandparent, and so skips a number.
pub(super) fn parent_hash(header: &mut Header, parent: &Header, _: &mut Variant) -> Option<()> {
    (parent.number > 0).then(|| header.parent_hash = parent.parent_hash)
}

pub(super) fn timestamp(header: &mut Header, parent: &Header, variant: &mut Variant) -> Option<()> {
    header.timestamp = parent.timestamp.checked_sub(variant.pick(&[0, 1])?)?;
    Some(())
}

pub(super) fn number(header: &mut Header, parent: &Header, variant: &mut Variant) -> Option<()> {
    let repeats = variant.flag() && parent.number > 0;
    header.number = if repeats { parent.number } else { parent.number + 2 };
    Some(())
}

/// The first value outside the allowed range, on either side.
pub(super) fn gas_limit(header: &mut Header, parent: &Header, variant: &mut Variant) -> Option<()> {
    let bound = parent.gas_limit / GAS_LIMIT_BOUND_DIVISOR;
    header.gas_limit = variant
        .pick(&[parent.gas_limit + bound, (parent.gas_limit - bound).max(MINIMUM_GAS_LIMIT - 1)])?;
    Some(())
}

pub(super) fn base_fee(header: &mut Header, _: &Header, variant: &mut Variant) -> Option<()> {
    shift(header.base_fee_per_gas.as_mut()?, &[1, -1], variant)
}

pub(super) fn excess_blob_gas(
    header: &mut Header,
    _: &Header,
    variant: &mut Variant,
) -> Option<()> {
    shift_blob_gas(header.excess_blob_gas.as_mut()?, variant)
}

pub(super) fn shift_blob_gas(gas: &mut u64, variant: &mut Variant) -> Option<()> {
    let blob = DATA_GAS_PER_BLOB as i64;
    shift(gas, &[1, blob, -blob], variant)
}

pub(super) fn shift(value: &mut u64, steps: &[i64], variant: &mut Variant) -> Option<()> {
    *value = value.checked_add_signed(variant.pick(steps)?)?;
    Some(())
}
