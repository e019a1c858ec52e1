//! The logs that a node finds for a filter, in one block and over a range of them.

use super::{Duty, Read, Sample};
use crate::chain::{BlockRef, StoredBlock};
use alloy_primitives::{Address, B256, Log, U64, keccak256};
use anyhow::Result;
use dissent_util::RngExt;
use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

/// Nodes limit how much one answer may hold.
const MOST_LOGS: usize = 1_000;
/// How far a range may go to each side of a block. The longest crosses the sections of an index.
const REACHES: [u64; 8] = [0, 1, 2, 4, 8, 12, 12, 400];

/// An empty list matches anything.
#[derive(Default)]
struct Filter {
    addresses: Vec<Address>,
    topics: Vec<Vec<B256>>,
}

impl Filter {
    /// It asks for what the first log has, in one place or in several, or else for what the others have there.
    fn like(logs: &[&Log], rng: &mut Rng) -> Self {
        let Some(first) = logs.first() else { return Self::default() };
        let last = rng.choice(0..first.topics().len());
        let at = |place| logs.iter().filter_map(move |log| log.topics().get(place).copied());
        let places = last.into_iter().flat_map(|last| 0..=last);
        let topics = places.map(|place| match Some(place) == last || rng.bool() {
            true => at(place).sorted().dedup().collect(),
            false => Vec::new(),
        });
        let (topics, is_any) = (topics.collect(), last.is_some() && rng.bool());
        let addresses = logs.iter().map(|log| log.address).filter(|_| !is_any);
        Self { addresses: addresses.sorted().dedup().collect(), topics }
    }

    fn matches(&self, log: &Log) -> bool {
        let has_topic = |(place, any): (usize, &Vec<B256>)| {
            any.is_empty() || log.topics().get(place).is_some_and(|it| any.contains(it))
        };
        (self.addresses.is_empty() || self.addresses.contains(&log.address))
            && self.topics.iter().enumerate().all(has_topic)
    }

    fn add_to(&self, params: &mut Value) {
        fn any_of(all: &[impl serde::Serialize]) -> Value {
            match all {
                [] => Value::Null,
                [one] => json!(one),
                _ => json!(all),
            }
        }
        if !self.addresses.is_empty() {
            params["address"] = any_of(&self.addresses);
        }
        if !self.topics.is_empty() {
            params["topics"] = self.topics.iter().map(|any| any_of(any)).collect();
        }
    }
}

pub(super) fn filtered(sample: &mut Sample) -> Result<Vec<Read>> {
    let mut reads = Vec::new();
    let count = if sample.effort.is_broad { sample.effort.blocks } else { 0 };
    let blocks = sample.blocks();
    for block in sample.rng.choose_multiple(blocks, count) {
        let receipts = sample.chain().read(block)?.receipts();
        let all = Vec::from_iter(receipts.iter().flat_map(|receipt| receipt.logs()));
        let count = sample.rng.of(&[0, 1, 1, 1, 2, 3]);
        let logs = sample.rng.choose_multiple(all, count);
        let reach = if logs.is_empty() { 0 } else { sample.rng.of(&REACHES) };
        let filter = Filter::like(&logs, &mut sample.rng);
        reads.extend(around(block, reach, &filter, sample)?);
    }
    Ok(reads)
}

/// Gives nothing where too many match.
fn around(block: BlockRef, reach: u64, filter: &Filter, sample: &Sample) -> Result<Option<Read>> {
    let [first, last] =
        [block.height.saturating_sub(reach), sample.head().height.min(block.height + reach)];
    let mut params = match reach {
        0 => json!({ "blockHash": block.hash }),
        _ => json!({ "fromBlock": U64::from(first), "toBlock": U64::from(last) }),
    };
    filter.add_to(&mut params);
    let (mut expected, mut most) = (Vec::new(), 0);
    for block in (first..=last).filter_map(|height| sample.canonical.at(height)) {
        let listed = listed_logs(block, &sample.chain().read(block)?, |log| filter.matches(log))?;
        most = most.max(listed.len());
        expected.extend(listed.into_iter().flatten());
        if expected.len() > MOST_LOGS {
            return Ok(None);
        }
    }
    let read = Read::new("eth_getLogs", json!([params]), expected.into(), block);
    Ok(Some(Read { duty: Duty::InTime, facts: super::with_transactions(most), ..read }))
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
