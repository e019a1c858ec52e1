//! The least gas that makes a transaction valid. It only aims gas limits: clients decide validity.

use crate::envelope::Fields;
use alloy_eips::eip7702::constants::PER_EMPTY_ACCOUNT_COST;
use dissent_chain::Fork;

/// The intrinsic cost, or the floor of EIP-7623 where that is higher.
pub(crate) fn least_gas(fields: &Fields, fork: Fork) -> u64 {
    let (bytes, creates) = (fields.data.len() as u64, fields.to.is_create());
    let tokens: u64 = fields.data.iter().map(|&byte| if byte == 0 { 1 } else { 4 }).sum();
    let init_code = if creates && fork >= Fork::Shanghai { 2 * bytes.div_ceil(32) } else { 0 };
    let data = 4 * tokens + init_code;
    let (accounts, authorizations) =
        (fields.access_list.len() as u64, fields.authorizations.len() as u64);
    let slots: u64 = fields.access_list.iter().map(|item| item.storage_keys.len() as u64).sum();
    if fork >= Fork::Amsterdam {
        // EIP-2780, EIP-7976, EIP-7981 and EIP-8038. A transfer to oneself costs less than this.
        let recipient = if creates { 12_000 } else { 3_000 };
        let transfer = if creates || fields.value.is_zero() { 0 } else { 6_000 };
        let listed = 64 * (20 * accounts + 32 * slots);
        let access = 2_900 * accounts + 2_000 * slots + 7_816 * authorizations;
        return 12_000 + recipient + transfer + listed + (data + access).max(64 * bytes);
    }
    let creation = if creates { 32_000 } else { 0 };
    let access = 2_400 * accounts + 1_900 * slots + PER_EMPTY_ACCOUNT_COST * authorizations;
    let floor = if fork >= Fork::Prague { 10 * tokens } else { 0 };
    21_000 + floor.max(data + creation + access)
}
