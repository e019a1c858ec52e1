//! Works out a transaction's fields from its intent and the block so far.

mod authorization;
pub(crate) mod body;
pub(crate) mod envelope;
pub(crate) mod gas_left;
pub(crate) mod intrinsic;
mod limits;
mod step_gas;

use crate::{Key, Linker, TxFields};
use alloy_consensus::{Header, TxType};
use alloy_eips::eip2930::{AccessList, AccessListItem};
use alloy_eips::eip4844::kzg_to_versioned_hash;
use alloy_primitives::{B256, U256};
use dissent_adapter::{ClientError, Session};
use dissent_chain::case::{Calldata, Defect, Gas, Transaction, TxKind};
use dissent_chain::{Eip, Fork};
use gas_left::GasLeft;
use intrinsic::{MAX_EXECUTION_GAS, least_gas, most_gas};

/// The block that a transaction goes into.
pub(crate) struct TxBuilder<'a> {
    pub(crate) linker: &'a Linker<'a>,
    pub(crate) header: &'a Header,
    pub(crate) fork: Fork,
    pub(crate) chain_id: u64,
    pub(crate) gas_left: GasLeft,
    pub(crate) blobs_left: u64,
    /// Of real blobs. Past them, hashes are made up.
    pub(crate) blob_hashes: &'a [B256],
}

impl TxBuilder<'_> {
    /// The fields with the gas limit of `Gas::Spare`, and no defect yet.
    fn fields(
        &self,
        tx: &Transaction,
        sender: &Key,
        nonce: u64,
        session: &mut Session,
    ) -> Result<TxFields, ClientError> {
        let kind = self.kind(tx);
        let base_fee = u128::from(self.header.base_fee_per_gas.unwrap_or(0));
        let mut fields = TxFields {
            sender: sender.address,
            kind,
            chain_id: (tx.kind != TxKind::Legacy { protected: false }).then_some(self.chain_id),
            nonce,
            tip: tx.tip.into(),
            fee_cap: (base_fee + u128::from(tx.tip)).saturating_add(tx.headroom),
            to: tx.to.as_ref().map(|to| self.linker.address(to)).into(),
            value: tx.value,
            data: match &tx.data {
                Calldata::Bytes(bytes) => bytes.clone(),
                Calldata::Program(program) => self.linker.code(*program),
                Calldata::Fill(byte, length) => vec![*byte; *length as usize].into(),
            },
            access_list: self.access_list(tx, kind),
            blob_fee_cap: self.blob_fee().saturating_add(tx.headroom),
            ..TxFields::default()
        };
        match (&tx.kind, kind) {
            (TxKind::Blob { blobs }, TxType::Eip4844) => {
                let room = self.blobs_left.min(self.max_blobs_per_tx());
                fields.blob_hashes = self.blob_hashes(u64::from(*blobs).min(room).max(1));
            }
            (TxKind::SetCode(list), TxType::Eip7702) => {
                fields.authorizations = self.authorizations(list, sender, session)?;
            }
            _ => {}
        }
        let wanted = match tx.gas {
            Gas::Reservoir(gas) if self.fork.has(Eip::StateGas) => {
                MAX_EXECUTION_GAS.saturating_add(gas)
            }
            gas => least_gas(&fields, self.fork).saturating_add(gas.budget()),
        };
        fields.gas_limit = wanted.min(most_gas(self.fork)).min(self.gas_left.room());
        Ok(fields)
    }

    /// The newest type that the fork and the intent allow, up to the one asked for.
    fn kind(&self, tx: &Transaction) -> TxType {
        let has = |eip| self.fork.has(eip) || tx.defect == Some(Defect::TypeTooEarly);
        let calls = tx.to.is_some() || tx.defect == Some(Defect::NoRecipient);
        match &tx.kind {
            TxKind::Legacy { .. } => TxType::Legacy,
            TxKind::SetCode(list) if has(Eip::SetCode) && calls && !list.is_empty() => {
                TxType::Eip7702
            }
            TxKind::Blob { .. } if has(Eip::Blobs) && calls && self.blobs_left > 0 => {
                TxType::Eip4844
            }
            kind if *kind != TxKind::AccessList && has(Eip::FeeMarket) => TxType::Eip1559,
            _ if has(Eip::AccessLists) => TxType::Eip2930,
            _ => TxType::Legacy,
        }
    }

    fn access_list(&self, tx: &Transaction, kind: TxType) -> AccessList {
        let item = |(target, slots): &(_, Vec<U256>)| AccessListItem {
            address: self.linker.address(target),
            storage_keys: slots.iter().map(|&slot| slot.into()).collect(),
        };
        AccessList(tx.access_list.iter().filter(|_| kind != TxType::Legacy).map(item).collect())
    }

    fn blob_fee(&self) -> u128 {
        self.fork.blob_params().and_then(|params| self.header.blob_fee(params)).unwrap_or(1)
    }

    fn max_blobs_per_tx(&self) -> u64 {
        self.fork.blob_params().map_or(1, |params| params.max_blobs_per_tx)
    }

    fn blob_hashes(&self, count: u64) -> Vec<B256> {
        let made_up = |index| kzg_to_versioned_hash(&[index as u8; 48]);
        let hash = |index| self.blob_hashes.get(index).copied().unwrap_or_else(|| made_up(index));
        (0..count as usize).map(hash).collect()
    }
}
