//! Gossips transactions to a node, and has it build a block from its pool.

use crate::api::{ApiError, Payload};
use crate::library::Block;
use crate::subject::Subject;
use crate::wire::eth;
use alloy_consensus::TxType;
use alloy_primitives::{Bytes, keccak256};
use dissent_adapter::Fault;
use dissent_chain::{RawBlock, raw_block};
use std::thread;
use std::time::{Duration, Instant};

/// A pool may refuse any transaction, so there is no telling that it is done, only that it has some.
const POOL_TIME: Duration = Duration::from_millis(60);
const POLL_INTERVAL: Duration = Duration::from_millis(3);
/// Asking for the block ends the building. An empty one is tried again, with more time.
const BUILD_TIMES: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(80)];

/// A blob transaction may not be broadcast.
pub(crate) fn gossipable(like: &Block) -> Vec<Bytes> {
    let envelopes = like.raw.envelopes().unwrap_or_default().into_iter();
    envelopes.filter(|envelope| envelope.first() != Some(&(TxType::Eip4844 as u8))).collect()
}

pub(crate) fn gossip(node: &mut Subject, envelopes: &[Bytes]) -> Result<(), Fault> {
    let seat = node.connect_afresh()?;
    if !envelopes.is_empty() {
        let items: Vec<_> = envelopes.iter().map(RawBlock::item).collect();
        node.peer.exchange(seat, eth::TRANSACTIONS, &raw_block::list(&items));
    }
    Ok(())
}

/// The inner error is the node's reason for building nothing.
pub(crate) fn build(
    node: &mut Subject,
    like: &Block,
    envelopes: &[Bytes],
) -> Result<Result<Payload, String>, Fault> {
    if node.has_open_call() {
        return Ok(Err("it is still busy with another forkchoiceUpdated".into()));
    }
    match try_build(node, like, envelopes) {
        Ok(payload) => Ok(Ok(payload)),
        Err(error) if error.is_answer() => Ok(Err(error.to_string())),
        Err(unreachable) => Err(node.fault(unreachable)),
    }
}

fn try_build(node: &Subject, like: &Block, envelopes: &[Bytes]) -> Result<Payload, ApiError> {
    let deadline = Instant::now() + POOL_TIME;
    let mut pooled = false;
    for envelope in envelopes.iter().rev().cycle() {
        pooled = node.api.has_transaction(keccak256(envelope))?;
        if pooled || Instant::now() > deadline {
            break;
        }
        thread::sleep(POLL_INTERVAL);
    }
    let (mut header, fork) = (like.raw.decode_header().unwrap_or_default(), node.fork(like));
    let mut attempt = |time| {
        // The same attributes would give the same, finished, block.
        header.mix_hash = keccak256(header.mix_hash);
        let id = node.api.start_building(&header, fork)?;
        thread::sleep(time);
        node.api.finish_building(id, &header, fork)
    };
    let first = attempt(BUILD_TIMES[0])?;
    if pooled && first.execution.transactions.is_empty() {
        attempt(BUILD_TIMES[1])
    } else {
        Ok(first)
    }
}
