//! A block in the form that the Engine API carries.

use alloy_consensus::proofs::calculate_withdrawals_root;
use alloy_consensus::{Header, Transaction, TxEnvelope};
use alloy_eips::{Decodable2718, eip4895::Withdrawal, eip7685::Requests};
use alloy_primitives::{Address, B256, Bloom, Bytes, U64};
use alloy_trie::root::ordered_trie_root_encoded;
use dissent_chain::RawBlock;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(crate) struct Payload {
    pub(crate) execution: ExecutionPayload,
    pub(crate) beacon_root: Option<B256>,
    pub(crate) requests: Option<Vec<Bytes>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExecutionPayload {
    pub(crate) block_hash: B256,
    parent_hash: B256,
    fee_recipient: Address,
    state_root: B256,
    receipts_root: B256,
    logs_bloom: Bloom,
    prev_randao: B256,
    block_number: U64,
    gas_limit: U64,
    gas_used: U64,
    timestamp: U64,
    extra_data: Bytes,
    base_fee_per_gas: U64,
    pub(crate) transactions: Vec<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    withdrawals: Option<Vec<Withdrawal>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blob_gas_used: Option<U64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    excess_blob_gas: Option<U64>,
}

impl Payload {
    /// A payload leaves out what can be derived. It gives nothing for a block that is forged in one
    /// of those parts, since the node would see another block.
    pub(crate) fn of(raw: &RawBlock, requests: &[Bytes]) -> Option<Self> {
        let header = raw.decode_header().ok()?;
        let execution = ExecutionPayload {
            block_hash: raw.hash(),
            parent_hash: header.parent_hash,
            fee_recipient: header.beneficiary,
            state_root: header.state_root,
            receipts_root: header.receipts_root,
            logs_bloom: header.logs_bloom,
            prev_randao: header.mix_hash,
            block_number: U64::from(header.number),
            gas_limit: U64::from(header.gas_limit),
            gas_used: U64::from(header.gas_used),
            timestamp: U64::from(header.timestamp),
            extra_data: header.extra_data,
            base_fee_per_gas: U64::from(header.base_fee_per_gas?),
            transactions: raw.envelopes().ok()?,
            withdrawals: raw.withdrawals().ok()?,
            blob_gas_used: header.blob_gas_used.map(U64::from),
            excess_blob_gas: header.excess_blob_gas.map(U64::from),
        };
        let requests = header.requests_hash.map(|_| requests.to_vec());
        let payload = Self { execution, beacon_root: header.parent_beacon_block_root, requests };
        (payload.block() == *raw).then_some(payload)
    }

    pub(crate) fn block(&self) -> RawBlock {
        let payload = &self.execution;
        let header = Header {
            parent_hash: payload.parent_hash,
            beneficiary: payload.fee_recipient,
            state_root: payload.state_root,
            transactions_root: ordered_trie_root_encoded(&payload.transactions),
            receipts_root: payload.receipts_root,
            logs_bloom: payload.logs_bloom,
            number: payload.block_number.to(),
            gas_limit: payload.gas_limit.to(),
            gas_used: payload.gas_used.to(),
            timestamp: payload.timestamp.to(),
            extra_data: payload.extra_data.clone(),
            mix_hash: payload.prev_randao,
            base_fee_per_gas: Some(payload.base_fee_per_gas.to()),
            withdrawals_root: payload.withdrawals.as_deref().map(calculate_withdrawals_root),
            blob_gas_used: payload.blob_gas_used.map(|gas| gas.to()),
            excess_blob_gas: payload.excess_blob_gas.map(|gas| gas.to()),
            parent_beacon_block_root: self.beacon_root,
            requests_hash: self
                .requests
                .clone()
                .map(|requests| Requests::new(requests).requests_hash()),
            ..Header::default()
        };
        RawBlock::new(&header, &payload.transactions, &[], payload.withdrawals.as_deref())
    }

    /// What a version of `newPayload` takes.
    pub(crate) fn params(&self, version: u8) -> Vec<Value> {
        let mut params = vec![json!(self.execution)];
        if version >= 3 {
            params.extend([json!(self.blob_hashes()), json!(self.beacon_root.unwrap_or_default())]);
        }
        params.extend((version >= 4).then(|| json!(self.requests.as_deref().unwrap_or_default())));
        params
    }

    fn blob_hashes(&self) -> Vec<B256> {
        let decoded = self
            .execution
            .transactions
            .iter()
            .filter_map(|envelope| TxEnvelope::decode_2718_exact(envelope).ok());
        decoded.flat_map(|tx| tx.blob_versioned_hashes().unwrap_or_default().to_vec()).collect()
    }
}
