//! Where a node finds a transaction, and its receipts with the fields that the node derives.

use super::json::Difference;
use super::logs::listed_logs;
use super::{Duty, Read, Sample};
use crate::chain::{BlockRef, Canonical, StoredBlock};
use alloy_consensus::{Transaction, TxEnvelope, Typed2718};
use alloy_eips::Decodable2718;
use alloy_primitives::{B256, U64, U128, keccak256};
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

const BY_HASH: &str = "eth_getTransactionByHash";
const RECEIPT: &str = "eth_getTransactionReceipt";

pub(super) fn lookups(sample: &mut Sample) -> Result<Vec<Read>> {
    let (mut reads, is_broad) = (Vec::new(), sample.effort.is_broad);
    // A transaction may have come back in any of the new blocks.
    let mut most = 0;
    for &block in sample.moved.added.iter().filter(|_| is_broad) {
        most = most.max(sample.chain().read(block)?.raw.transactions.len());
    }
    for block in sample.abandoned() {
        let envelopes = sample.chain().read(block)?.raw.envelopes()?;
        let facts = super::with_transactions(most.max(envelopes.len()));
        for hash in
            sample.rng.choose_multiple(&envelopes, sample.effort.blocks).iter().map(keccak256)
        {
            for method in [BY_HASH, RECEIPT].into_iter().take(1 + usize::from(is_broad)) {
                let canonical = sample.canonical.clone();
                let judge = move |shown: &Value| outside_the_chain(shown, hash, &canonical);
                let read = Read::judged(method, json!([hash]), block, judge);
                reads.push(Read { facts: facts.clone(), ..read });
            }
        }
    }
    for block in sample.blocks().into_iter().take(if is_broad { usize::MAX } else { 1 }) {
        let stored = sample.chain().read(block)?;
        let envelopes = stored.raw.envelopes()?;
        for index in sample.rng.choose_multiple(0..envelopes.len(), sample.effort.blocks) {
            let tx = TxEnvelope::decode_2718_exact(&envelopes[index])?;
            let mut expected = place(block, index, &stored, &tx);
            expected["hash"] = json!(tx.tx_hash());
            expected["nonce"] = json!(U64::from(tx.nonce()));
            expected["input"] = json!(tx.input());
            // For the types with a fee cap it is deprecated, and clients give the cap or the price paid.
            if let Some(price) = tx.gas_price() {
                expected["gasPrice"] = json!(U128::from(price));
            }
            let by_place = json!([U64::from(block.height), U64::from(index)]);
            let method = "eth_getTransactionByBlockNumberAndIndex";
            reads.extend(is_broad.then(|| Read::new(method, by_place, expected.clone(), block)));
            reads.push(Read::new(BY_HASH, json!([tx.tx_hash()]), expected, block));
        }
    }
    Ok(reads.into_iter().map(|read| Read { duty: Duty::InTime, ..read }).collect())
}

/// A transaction of an abandoned block is unknown, is back in the pool, or is in the new chain too.
fn outside_the_chain(shown: &Value, hash: B256, canonical: &Canonical) -> Option<Difference> {
    let named = B256::deserialize(&shown["blockHash"]).ok()?;
    let block = canonical.chain.find(named).filter(|&block| canonical.contains(block));
    let envelopes = block.and_then(|it| canonical.chain.read(it).ok()?.raw.envelopes().ok());
    let is_there = envelopes.is_some_and(|all| all.iter().any(|it| keccak256(it) == hash));
    (!is_there).then(|| {
        Difference::new(named, "no block, or a canonical one that holds it").under("blockHash")
    })
}

/// The fields that a transaction and its receipt share.
fn place(block: BlockRef, index: usize, stored: &StoredBlock, tx: &TxEnvelope) -> Value {
    json!({
        "blockHash": block.hash,
        "blockNumber": U64::from(block.height),
        "transactionIndex": U64::from(index),
        "from": stored.senders[index],
        "to": tx.to(),
        "type": U64::from(tx.ty()),
    })
}

pub(super) fn receipts(sample: &mut Sample) -> Result<Vec<Read>> {
    let mut reads = Vec::new();
    for block in sample.blocks().into_iter().filter(|it| sample.effort.is_broad && it.height > 0) {
        let listed = listed_receipts(block, &sample.chain().read(block)?)?;
        let (facts, duty) = (super::with_transactions(listed.len()), Duty::InTime);
        for receipt in sample.rng.choose_multiple(&listed, 2) {
            let read =
                Read::new(RECEIPT, json!([receipt["transactionHash"]]), receipt.clone(), block);
            reads.push(Read { facts: facts.clone(), duty, ..read });
        }
        // All of a full block's take as long as a dozen blocks.
        if listed.len() <= 64 * sample.effort.blocks || sample.rng.u8(..8) == 0 {
            let name =
                if sample.rng.bool() { json!(block.hash) } else { json!(U64::from(block.height)) };
            let read = Read::new("eth_getBlockReceipts", json!([name]), listed.into(), block);
            reads.push(Read { facts, ..read });
        }
    }
    Ok(reads)
}

fn listed_receipts(block: BlockRef, stored: &StoredBlock) -> Result<Vec<Value>> {
    let (header, receipts) = (stored.header(), stored.receipts());
    let blob_price = block.fork.blob_params().and_then(|params| header.blob_fee(params));
    let (mut listed, mut gas_before) = (Vec::new(), 0);
    let all =
        receipts.iter().zip(stored.raw.envelopes()?).zip(listed_logs(block, stored, |_| true)?);
    for (index, ((receipt, envelope), logs)) in all.enumerate() {
        let (tx, gas) = (TxEnvelope::decode_2718_exact(&envelope)?, receipt.cumulative_gas_used());
        let mut fields = place(block, index, stored, &tx);
        fields["transactionHash"] = json!(tx.tx_hash());
        fields["status"] = json!(U64::from(receipt.status()));
        fields["cumulativeGasUsed"] = json!(U64::from(gas));
        fields["gasUsed"] = json!(U64::from(gas - std::mem::replace(&mut gas_before, gas)));
        fields["effectiveGasPrice"] =
            json!(U128::from(tx.effective_gas_price(header.base_fee_per_gas)));
        fields["logsBloom"] = json!(receipt.logs_bloom());
        fields["logs"] = logs.into();
        // Whether a creation that failed has an address is left open.
        if receipt.status() || !tx.is_create() {
            fields["contractAddress"] =
                json!(tx.is_create().then(|| stored.senders[index].create(tx.nonce())));
        }
        if let Some(blob_gas) = tx.blob_gas_used() {
            fields["blobGasUsed"] = json!(U64::from(blob_gas));
            fields["blobGasPrice"] = json!(blob_price.map(U128::from));
        }
        listed.push(fields);
    }
    Ok(listed)
}
