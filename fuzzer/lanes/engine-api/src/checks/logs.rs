//! The logs that a node finds for a filter, in one block and over a range of them.

use super::{Duty, Read, Sample};
use crate::chain::{BlockRef, StoredBlock};
use alloy_primitives::{Log, U64, keccak256};
use anyhow::Result;
use serde_json::{Value, json};

/// Nodes limit how much one answer may hold.
const MOST_LOGS: usize = 1_000;
const BLOCKS_PER_RANGE: u64 = 12;

pub(super) fn filtered(sample: &mut Sample) -> Result<Vec<Read>> {
    let mut reads = Vec::new();
    let count = if sample.effort.is_broad { sample.effort.blocks } else { 0 };
    let blocks = sample.blocks();
    for block in sample.rng.choose_multiple(blocks, count) {
        let receipts = sample.chain().read(block)?.receipts();
        let logs = Vec::from_iter(receipts.iter().flat_map(|receipt| receipt.logs()));
        // The filter asks for what one of the block's logs has, in one place or in two.
        let like = sample.rng.choice(logs).filter(|_| sample.rng.u8(..6) > 0);
        let place = like.and_then(|log| sample.rng.choice(0..log.topics().len()));
        let topic = like.zip(place).map(|(log, place)| (place, log.topics()[place]));
        let address = like.map(|log| log.address).filter(|_| topic.is_none() || sample.rng.bool());
        let matches = |log: &Log| {
            address.is_none_or(|it| it == log.address)
                && topic.is_none_or(|(place, it)| log.topics().get(place) == Some(&it))
        };
        let reach = if like.is_some() { sample.rng.u64(..BLOCKS_PER_RANGE) } else { 0 };
        let [first, last] =
            [block.height.saturating_sub(reach), sample.head().height.min(block.height + reach)];
        let mut filter = match reach {
            0 => json!({ "blockHash": block.hash }),
            _ => json!({ "fromBlock": U64::from(first), "toBlock": U64::from(last) }),
        };
        address.into_iter().for_each(|address| filter["address"] = json!(address));
        if let Some((place, topic)) = topic {
            filter["topics"] = [vec![Value::Null; place], vec![json!(topic)]].concat().into();
        }
        let (mut expected, mut most) = (Vec::new(), 0);
        for block in (first..=last).filter_map(|height| sample.canonical.at(height)) {
            let listed = listed_logs(block, &sample.chain().read(block)?, matches)?;
            most = most.max(listed.len());
            expected.extend(listed.into_iter().flatten());
        }
        if expected.len() <= MOST_LOGS {
            let read = Read::new("eth_getLogs", json!([filter]), expected.into(), block);
            reads.push(Read { duty: Duty::InTime, facts: super::with_transactions(most), ..read });
        }
    }
    Ok(reads)
}

/// Those that match, of each transaction.
pub(super) fn listed_logs(
    block: BlockRef,
    stored: &StoredBlock,
    matches: impl Fn(&Log) -> bool,
) -> Result<Vec<Vec<Value>>> {
    let (mut listed, mut indices) = (Vec::new(), 0_u64..);
    for (index, (receipt, envelope)) in
        stored.receipts().iter().zip(stored.raw.envelopes()?).enumerate()
    {
        let matching = receipt.logs().iter().zip(&mut indices).filter(|(log, _)| matches(log));
        let fields = |(log, log_index): (&Log, u64)| {
            json!({
                "address": log.address,
                "topics": log.topics(),
                "data": log.data.data,
                "blockHash": block.hash,
                "blockNumber": U64::from(block.height),
                "transactionHash": keccak256(&envelope),
                "transactionIndex": U64::from(index),
                "logIndex": U64::from(log_index),
                "removed": false,
            })
        };
        listed.push(matching.map(fields).collect());
    }
    Ok(listed)
}
