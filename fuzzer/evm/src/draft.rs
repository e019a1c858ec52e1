//! A sealed transaction, opened so that an experiment can change it.

use alloy_consensus::{
    SignableTransaction, Transaction, TxEip1559, TxEip2930, TxEip4844, TxEip7702, TxEnvelope,
    TxLegacy, TxType,
};
use alloy_eips::{Encodable2718, eip2930::AccessList, eip7702::SignedAuthorization};
use alloy_primitives::{Address, B256, Bytes, Signature, TxKind, U256};
use dissent_chain::SealedTx;

#[derive(Clone, Default)]
pub(crate) struct Draft {
    pub(crate) kind: TxType,
    pub(crate) sender: Address,
    pub(crate) chain_id: Option<u64>,
    pub(crate) nonce: u64,
    pub(crate) gas_limit: u64,
    pub(crate) fee_cap: u128,
    pub(crate) tip: u128,
    pub(crate) to: TxKind,
    pub(crate) value: U256,
    pub(crate) input: Bytes,
    pub(crate) access_list: AccessList,
    pub(crate) blob_fee_cap: u128,
    pub(crate) blob_hashes: Vec<B256>,
    pub(crate) authorizations: Vec<SignedAuthorization>,
}

impl Draft {
    pub(crate) fn of(sealed: &SealedTx) -> Option<Self> {
        let tx = sealed.decode()?;
        Some(Self {
            kind: tx.tx_type(),
            sender: sealed.sender,
            chain_id: tx.chain_id(),
            nonce: tx.nonce(),
            gas_limit: tx.gas_limit(),
            fee_cap: tx.max_fee_per_gas(),
            tip: tx.priority_fee_or_price(),
            to: tx.kind(),
            value: tx.value(),
            input: tx.input().clone(),
            access_list: tx.access_list().cloned().unwrap_or_default(),
            blob_fee_cap: tx.max_fee_per_blob_gas().unwrap_or(0),
            blob_hashes: tx.blob_versioned_hashes().unwrap_or_default().into(),
            authorizations: tx.authorization_list().unwrap_or_default().into(),
        })
    }

    /// For `execute` depth. The signature is false, in the form that the sealer gives it.
    pub(crate) fn seal(self) -> SealedTx {
        let Self { sender, nonce, gas_limit, to, value, input, access_list, .. } = self;
        let (max_fee_per_gas, max_priority_fee_per_gas) = (self.fee_cap, self.tip);
        let (chain_id, gas_price) = (self.chain_id.unwrap_or(0), self.fee_cap);
        let recipient = to.into_to().unwrap_or_default();
        let stamp = Signature::new(sender.into_word().into(), U256::ONE, false);
        macro_rules! envelope {
            ($kind:ident { $($fields:tt)* }) => {
                $kind { nonce, gas_limit, value, input, $($fields)* }.into_signed(stamp).into()
            };
        }
        let envelope: TxEnvelope = match self.kind {
            TxType::Legacy => envelope!(TxLegacy { chain_id: self.chain_id, gas_price, to }),
            TxType::Eip2930 => envelope!(TxEip2930 { chain_id, gas_price, to, access_list }),
            TxType::Eip1559 => envelope!(TxEip1559 {
                chain_id,
                max_fee_per_gas,
                max_priority_fee_per_gas,
                to,
                access_list
            }),
            TxType::Eip4844 => envelope!(TxEip4844 {
                chain_id,
                max_fee_per_gas,
                max_priority_fee_per_gas,
                to: recipient,
                access_list,
                max_fee_per_blob_gas: self.blob_fee_cap,
                blob_versioned_hashes: self.blob_hashes
            }),
            TxType::Eip7702 => envelope!(TxEip7702 {
                chain_id,
                max_fee_per_gas,
                max_priority_fee_per_gas,
                to: recipient,
                access_list,
                authorization_list: self.authorizations
            }),
        };
        SealedTx { envelope: envelope.encoded_2718().into(), sender }
    }
}
