//! The least gas that makes a transaction valid. It only aims gas limits: clients decide validity.

use super::envelope::TxFields;
use alloy_eips::eip7702::constants::PER_EMPTY_ACCOUNT_COST;
use dissent_chain::Fork;

/// The intrinsic cost, or the floor of EIP-7623 where that is higher.
pub fn least_gas(fields: &TxFields, fork: Fork) -> u64 {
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

#[cfg(test)]
mod tests {
    use super::*;
    use alloy_eips::eip2930::AccessListItem;
    use alloy_eips::eip7702::{Authorization, SignedAuthorization};
    use alloy_primitives::{Address, B256, TxKind, U256};

    fn call(data: &[u8]) -> TxFields {
        TxFields { to: Address::ZERO.into(), data: data.to_vec().into(), ..TxFields::default() }
    }

    #[test]
    fn eip_2028_charges_4_for_a_zero_byte_and_16_for_another() {
        assert_eq!(least_gas(&call(&[]), Fork::Istanbul), 21_000);
        assert_eq!(least_gas(&call(&[0, 0, 1]), Fork::Istanbul), 21_024);
    }

    #[test]
    fn eip_3860_charges_for_each_word_of_init_code() {
        let creation = TxFields { to: TxKind::Create, ..call(&[0; 33]) };
        assert_eq!(least_gas(&creation, Fork::Paris), 53_132);
        assert_eq!(least_gas(&creation, Fork::Shanghai), 53_136);
    }

    #[test]
    fn eip_2930_and_eip_7702_charge_for_each_item_of_their_lists() {
        let item = AccessListItem { address: Address::ZERO, storage_keys: vec![B256::ZERO; 2] };
        let listed = TxFields { access_list: vec![item].into(), ..call(&[]) };
        assert_eq!(least_gas(&listed, Fork::Berlin), 27_200);
        let unsigned = Authorization { chain_id: U256::ONE, address: Address::ZERO, nonce: 0 };
        let signed = SignedAuthorization::new_unchecked(unsigned, 0, U256::ONE, U256::ONE);
        let set_code = TxFields { authorizations: vec![signed], ..call(&[]) };
        assert_eq!(least_gas(&set_code, Fork::Prague), 46_000);
    }

    #[test]
    fn eip_7623_sets_a_floor_of_10_for_each_token() {
        assert_eq!(least_gas(&call(&[1; 100]), Fork::Cancun), 22_600);
        assert_eq!(least_gas(&call(&[1; 100]), Fork::Prague), 25_000);
    }
}
