//! Gives a node blocks through the Engine API.

use crate::api::Status;
use crate::library::Block;
use crate::settle::Verdict;
use crate::subject::Subject;
use dissent_adapter::Fault;
use dissent_devnet::Wait;
use std::sync::Arc;
use std::thread;

/// How often a node is asked for an answer that it owes, before it has failed to give it.
pub(crate) const TRIES: usize = 3;
/// Every client lets its head go back this far.
const SHALLOW_REORG: usize = 32;

/// Gives the blocks one by one, up to the first that is not plainly valid.
pub(crate) fn deliver_all(node: &mut Subject, blocks: &[Arc<Block>]) -> Result<Verdict, Fault> {
    node.peer.desk.lock().answer_from_now_on();
    for block in blocks {
        let verdict = match node.deliver(block)? {
            Some(Status::Undecided) => demand_verdict(node, block)?,
            status => Verdict::of(status.unwrap_or(Status::Undecided), node),
        };
        if verdict != Verdict::Valid || !block.valid {
            return Ok(verdict);
        }
    }
    Ok(Verdict::Valid)
}

/// Delivers the blocks, and makes the last, which is the tip, the head.
pub(crate) fn import(node: &mut Subject, blocks: &[Arc<Block>]) -> Result<Verdict, Fault> {
    match deliver_all(node, blocks)? {
        Verdict::Valid if node.tip.valid => Ok(Verdict::of(node.aim()?, node)),
        verdict => Ok(verdict),
    }
}

/// A node need not validate a side chain, but must a block on top of its head. So the parent is made
/// the head, before and after each try.
fn demand_verdict(node: &mut Subject, block: &Arc<Block>) -> Result<Verdict, Fault> {
    let undecided = Verdict::of(Status::Undecided, node);
    let Some(parent) = block.parent.as_ref().filter(|_| block.follows_its_parent()) else {
        return Ok(undecided);
    };
    let is_near = node.head()?.is_some_and(|head| head.not_in(parent).len() <= SHALLOW_REORG);
    if !parent.valid || !is_near || node.wants_state() || !node.move_head(parent)? {
        return Ok(undecided);
    }
    for _ in 0..TRIES {
        if let Some(status) = node.deliver(block)?.filter(|status| *status != Status::Undecided) {
            return Ok(Verdict::of(status, node));
        }
        thread::sleep(node.budget(Wait::Idle { blocks: 0 }));
        if !node.move_head(parent)? {
            return Ok(undecided);
        }
    }
    // It may go back from INVALID to SYNCING.
    Ok(if node.has_rejected(block.hash) { undecided } else { Verdict::Withheld(block.hash) })
}
