//! Gossips transactions to a node, and has it build a block from its pool.

use alloy_consensus::{EMPTY_ROOT_HASH, Header, TxType};
use alloy_primitives::{Bytes, keccak256};
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_chain::{RawBlock, raw_block};
use dissent_eth_node::NodeUnderTest;
use dissent_eth_node::properties::TRIES;
use dissent_eth_peer::wire::eth;
use dissent_eth_peer::{ChainBlock, Payload, RpcError};
use std::thread;
use std::time::{Duration, Instant};

/// A pool may refuse any transaction, so there is no telling that it is done, only that it has some.
const POOL_TIME: Duration = Duration::from_millis(60);
const POLL_INTERVAL: Duration = Duration::from_millis(3);
/// Asking for the block ends the building. An empty one is tried again, with more time.
const BUILD_TIMES: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(80)];

/// A blob transaction may not be broadcast.
pub(crate) fn gossipable(like: &ChainBlock) -> Vec<Bytes> {
    let envelopes = like.raw.envelopes().unwrap_or_default().into_iter();
    envelopes.filter(|envelope| envelope.first() != Some(&(TxType::Eip4844 as u8))).collect()
}

pub(crate) fn gossip(node: &mut NodeUnderTest, envelopes: &[Bytes]) -> Result<(), ClientError> {
    let slot = node.connect_afresh()?;
    if !envelopes.is_empty() {
        let items: Vec<_> = envelopes.iter().map(RawBlock::item).collect();
        node.peer.exchange(slot, eth::TRANSACTIONS, &raw_block::list(&items));
    }
    Ok(())
}

pub(crate) enum Built {
    /// With a header that has the attributes that were asked for.
    Block(Box<Payload>, Box<Header>),
    /// It had to build one. With what it answered instead.
    Refused(String),
    /// It is syncing, or no block may be possible there.
    Excused,
}

/// A node must build on a head that it calls valid.
pub(crate) fn build(
    node: &mut NodeUnderTest,
    like: &ChainBlock,
    envelopes: &[Bytes],
) -> Result<Built, ClientError> {
    let Some(parent) = like.parent.as_ref().filter(|parent| parent.hash == node.chain.base.hash)
    else {
        return Ok(Built::Excused);
    };
    // An invalid block may be so because none can follow its parent, as when a system call fails.
    let refused = |detail| if like.valid { Built::Refused(detail) } else { Built::Excused };
    for _ in 0..TRIES {
        if !node.move_head(parent)? {
            return Ok(Built::Excused);
        }
        match try_build(node, like, envelopes) {
            Ok(Some((payload, asked))) => return Ok(Built::Block(payload.into(), asked.into())),
            Ok(None) => node.pause(),
            Err(error) if error.is_answer() => return Ok(refused(error.to_string())),
            Err(unreachable) => return Err(node.client_error(unreachable)),
        }
    }
    Ok(refused("forkchoiceUpdated gives SYNCING with attributes, and VALID without".into()))
}

fn try_build(
    node: &NodeUnderTest,
    like: &ChainBlock,
    envelopes: &[Bytes],
) -> Result<Option<(Payload, Header)>, RpcError> {
    let deadline = Instant::now() + POOL_TIME;
    let mut pooled = false;
    for envelope in envelopes.iter().rev().cycle() {
        pooled = node.rpc.has_transaction(keccak256(envelope))?;
        if pooled || Instant::now() > deadline {
            break;
        }
        thread::sleep(POLL_INTERVAL);
    }
    let (mut header, fork) = (like.header(), node.chain.fork(like));
    header.withdrawals_root = header.withdrawals_root.and(Some(EMPTY_ROOT_HASH));
    let mut attempt = |time| {
        // The same attributes would give the same, finished, block.
        header.mix_hash = keccak256(header.mix_hash);
        let id = node.rpc.start_building(&header, &[], Default::default(), fork)?;
        let Some(id) = id else { return Ok(None) };
        thread::sleep(time);
        Ok(Some((node.rpc.finish_building(id, &header, fork)?.payload, header.clone())))
    };
    match attempt(BUILD_TIMES[0]) {
        Ok(Some((first, _))) if pooled && first.execution.v1.transactions.is_empty() => {
            attempt(BUILD_TIMES[1])
        }
        first => first,
    }
}
