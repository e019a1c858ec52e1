//! Puts a transaction at a limit, or past one.

use super::intrinsic::{MAX_EXECUTION_GAS, MAX_TOTAL_GAS, most_gas};
use super::{TxBuilder, least_gas};
use crate::TxFields;
use alloy_consensus::TxType;
use alloy_eips::eip2930::AccessListItem;
use alloy_eips::eip4844::DATA_GAS_PER_BLOB;
use alloy_primitives::{B256, U256};
use dissent_chain::Eip;
use dissent_chain::case::{Defect, Limit};

/// With more, an endless loop would pass for a hang.
const MOST_AIMED_GAS: u64 = 1 << 25;

impl TxBuilder<'_> {
    /// Leaves it as it is where the limit is out of reach.
    pub(super) fn aim(
        &self,
        fields: &mut TxFields,
        limit: Limit,
        offset: i8,
        balance: Option<U256>,
    ) {
        let gas = match limit {
            Limit::Balance => {
                let fees = U256::from(fields.gas_limit) * U256::from(fields.fee_cap)
                    + blob_gas(fields) * U256::from(fields.blob_fee_cap);
                let left = balance.and_then(|balance| balance.checked_sub(fees));
                let step = U256::from(offset.unsigned_abs());
                let value = left.and_then(|left| {
                    if offset < 0 { left.checked_sub(step) } else { left.checked_add(step) }
                });
                fields.value = value.unwrap_or(fields.value);
                return;
            }
            Limit::IntrinsicGas => return self.pad_to_gas_cap(fields, offset),
            Limit::BlockGas => self.gas_left.room(),
            Limit::GasTarget => {
                let used = self.header.gas_limit - self.gas_left.execution;
                (self.header.gas_limit / 2).saturating_sub(used)
            }
            Limit::BlockGasBeyondCap => self.gas_left.execution.saturating_sub(MAX_EXECUTION_GAS),
            Limit::GasCap => MAX_EXECUTION_GAS,
            Limit::TotalGasCap => MAX_TOTAL_GAS,
        };
        if gas <= if self.fork.has(Eip::StateGas) { MAX_TOTAL_GAS } else { MOST_AIMED_GAS } {
            fields.gas_limit = gas.saturating_add_signed(offset.into());
        }
    }

    /// With listed slots where its type has a list, which bring its intrinsic gas to the cap, and then
    /// with zeros, which alone bring its floor there. `offset` counts zeros.
    fn pad_to_gas_cap(&self, fields: &mut TxFields, offset: i8) {
        let with_slots = |fields: &TxFields, count| {
            let mut padded = fields.clone();
            let storage_keys = vec![B256::ZERO; count];
            padded.access_list.0.push(AccessListItem { address: fields.sender, storage_keys });
            padded
        };
        let with_zeros = |fields: &TxFields, count| TxFields {
            data: [&fields.data[..], &vec![0; count]].concat().into(),
            ..fields.clone()
        };
        // A search bit by bit.
        let most = |bits: u32, pad: &dyn Fn(usize) -> TxFields| {
            let fits = |&count: &usize| least_gas(&pad(count), self.fork) <= MAX_EXECUTION_GAS;
            (0..bits).rfold(0, |count, bit| Some(count | 1 << bit).filter(fits).unwrap_or(count))
        };
        if fields.kind != TxType::Legacy {
            *fields = with_slots(fields, most(13, &|count| with_slots(fields, count)));
        }
        let zeros = most(18, &|count| with_zeros(fields, count));
        *fields = with_zeros(fields, zeros.saturating_add_signed(offset.into()));
        fields.gas_limit =
            (2 * MAX_EXECUTION_GAS).min(most_gas(self.fork)).min(self.gas_left.room());
    }

    pub(super) fn apply_defect(&self, fields: &mut TxFields, defect: Defect) {
        match defect {
            Defect::NonceTooHigh => fields.nonce = fields.nonce.saturating_add(1),
            Defect::NonceTooLow => fields.nonce = fields.nonce.wrapping_sub(1),
            Defect::BelowIntrinsicGas => fields.gas_limit = least_gas(fields, self.fork) - 1,
            Defect::OverBlockGas => fields.gas_limit = self.gas_left.room().saturating_add(1),
            Defect::OverGasCap => {
                fields.gas_limit = most_gas(self.fork.max(Eip::GasCap.since())) + 1
            }
            Defect::FeeBelowBase => {
                fields.fee_cap = self.header.base_fee_per_gas.unwrap_or(0).saturating_sub(1).into();
                fields.tip = fields.tip.min(fields.fee_cap);
            }
            Defect::TipAboveFee => fields.tip = fields.fee_cap.saturating_add(1),
            Defect::Unaffordable => fields.value = U256::MAX - fields.value,
            Defect::BlobFeeBelowBase => fields.blob_fee_cap = self.blob_fee() - 1,
            Defect::TooManyBlobs if fields.kind == TxType::Eip4844 => {
                fields.blob_hashes = self.blob_hashes(self.max_blobs_per_tx() + 1);
            }
            Defect::BlobVersion => {
                fields.blob_hashes.iter_mut().take(1).for_each(|hash| hash[0] += 1)
            }
            Defect::LastBlobVersion => {
                fields.blob_hashes.iter_mut().rev().take(1).for_each(|hash| hash[0] -= 1)
            }
            Defect::CostOverflows => {
                fields.wide_fee_cap = wrapping_price(U256::from(fields.gas_limit))
            }
            Defect::BlobCostOverflows => {
                fields.wide_blob_fee_cap = wrapping_price(blob_gas(fields))
            }
            Defect::EmptyList => (fields.blob_hashes, fields.authorizations) = Default::default(),
            Defect::NoRecipient if fields.kind >= TxType::Eip4844 => fields.to = None.into(),
            Defect::TooManyBlobs | Defect::NoRecipient | Defect::TypeTooEarly => {}
        }
    }
}

fn blob_gas(fields: &TxFields) -> U256 {
    U256::from(fields.blob_hashes.len() as u64 * DATA_GAS_PER_BLOB)
}

/// The least price at which this much gas costs more than fits 256 bits.
fn wrapping_price(gas: U256) -> Option<U256> {
    U256::MAX.checked_div(gas)?.checked_add(U256::ONE)
}
