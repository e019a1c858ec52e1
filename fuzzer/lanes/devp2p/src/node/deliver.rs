//! Gives a node blocks through the Engine API.

use super::verdict::ChainVerdict;
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_eth_node::NodeUnderTest;
use dissent_eth_node::properties::TRIES;
use dissent_eth_peer::{BlockStatus, ChainBlock};
use std::sync::Arc;

/// Every client lets its head go back this far.
const SHALLOW_REORG: usize = 32;

/// Gives the blocks one by one, up to the first that is not plainly valid.
pub(crate) fn deliver_all(
    node: &mut NodeUnderTest,
    blocks: &[Arc<ChainBlock>],
) -> Result<ChainVerdict, ClientError> {
    node.peer.answer_from_now_on();
    for block in blocks {
        let verdict = match node.deliver(block)? {
            Some(BlockStatus::Undecided) => demand_verdict(node, block)?,
            status => ChainVerdict::of(status.unwrap_or(BlockStatus::Undecided)),
        };
        if verdict != ChainVerdict::Valid || !block.valid {
            return Ok(verdict);
        }
    }
    Ok(ChainVerdict::Valid)
}

/// Delivers the blocks, and makes the last, which is the tip, the head.
pub(crate) fn import(
    node: &mut NodeUnderTest,
    blocks: &[Arc<ChainBlock>],
) -> Result<ChainVerdict, ClientError> {
    match deliver_all(node, blocks)? {
        ChainVerdict::Valid if node.chain.tip.valid => {
            Ok(ChainVerdict::of(node.set_head_to_tip()?))
        }
        verdict => Ok(verdict),
    }
}

/// A node need not validate a side chain, but must a block on top of its head. So the parent is made
/// the head, before and after each try.
fn demand_verdict(
    node: &mut NodeUnderTest,
    block: &Arc<ChainBlock>,
) -> Result<ChainVerdict, ClientError> {
    let undecided = ChainVerdict::of(BlockStatus::Undecided);
    let Some(parent) = block.parent.as_ref().filter(|_| block.follows_its_parent()) else {
        return Ok(undecided);
    };
    let is_near = node.head()?.is_some_and(|head| head.not_in(parent).len() <= SHALLOW_REORG);
    if !parent.valid || !is_near || node.peer.is_asked_for_state() || !node.move_head(parent)? {
        return Ok(undecided);
    }
    for _ in 0..TRIES {
        if let Some(status) =
            node.deliver(block)?.filter(|status| *status != BlockStatus::Undecided)
        {
            return Ok(ChainVerdict::of(status));
        }
        node.pause();
        if !node.move_head(parent)? {
            return Ok(undecided);
        }
    }
    // It may go back from INVALID to SYNCING.
    Ok(if node.answers.has_rejected(block.hash) {
        undecided
    } else {
        ChainVerdict::Withheld(block.hash)
    })
}
