//! Finds out why a node rejects a valid block, or builds one that the sealer rejects.
//!
//! The `libraries` run the block on what it uses of the state, and may show a cause or vote. Otherwise the
//! node's own RPC does: it may have `stored` the state before the block wrongly, or leave other `accounts`
//! after a transaction, from one of its `steps` on. A node without tracing gives only its own words.

mod accounts;
mod libraries;
mod steps;
mod stored;

use crate::chain::BlockRef;
use crate::node::ChainNode;
use alloy_primitives::Address;
use anyhow::Result;
use dissent_chain::{ExecuteBlock, RawBlock};
use dissent_eth_node::Violation;
use dissent_eth_peer::{Executed, Executor, TxAccount, World};
use dissent_oracle::{BLOCK_VALIDITY, Mismatch, Property, Side, VoteResult, generalise};
use libraries::Opinion;
use std::collections::BTreeMap;
use std::sync::Arc;

dissent_oracle::properties! {
    NODE_STEP = Property::new("node-step", "rejects a valid block, in which it runs {} differently");
}

struct RejectedBlock<'a> {
    node: &'a ChainNode,
    parent: BlockRef,
    raw: RawBlock,
    decoded: ExecuteBlock,
    /// The parent's.
    state: Arc<World>,
    /// What the sealer makes of it, if that is still kept.
    after: Option<Arc<Executed>>,
    /// Every account that each transaction uses, as it leaves it on the sealer.
    used: Vec<BTreeMap<Address, TxAccount>>,
}

pub(crate) fn rejection(node: &ChainNode, block: BlockRef, reason: &str) -> Result<VoteResult> {
    let mismatch = dispute(node, block, reason, [format!("rejected: {reason}"), "accepted".into()]);
    let (chain, parent) = (&node.chain, node.chain.parent(block));
    let (raw, before) = (chain.read(block)?.raw, chain.executed(parent));
    let rejected =
        before.map(|it| RejectedBlock::new(node, parent, raw, &it, chain.executed(block)));
    explain(node, mismatch, rejected.transpose()?.flatten())
}

/// `before` is the state of its head, and `after` that of the block on the sealer, if that could run it.
pub(crate) fn built_block(
    node: &ChainNode,
    raw: RawBlock,
    reason: &str,
    before: &Executed,
    after: Option<Arc<Executed>>,
) -> Result<VoteResult> {
    let head = node.canonical.head();
    let mut mismatch =
        dispute(node, head, reason, ["built it".into(), format!("rejected: {reason}")]);
    mismatch.place = format!("the block that it built on {}", mismatch.place);
    let rejected = after.map(|after| RejectedBlock::new(node, head, raw, before, Some(after)));
    explain(node, mismatch, rejected.transpose()?.flatten())
}

/// The node's answer comes first, and the sealer's second.
fn dispute(node: &ChainNode, at: BlockRef, reason: &str, [own, sealers]: [String; 2]) -> Mismatch {
    let said = [(node.client.name.clone(), false, own), (Executor::NAME.into(), true, sealers)];
    let (cause, sides) = (BLOCK_VALIDITY.about(generalise(reason)), Side::group(said, |_| false));
    node.mismatch(Violation { cause, sides }, at)
}

fn explain(
    node: &ChainNode,
    mut mismatch: Mismatch,
    rejected: Option<RejectedBlock>,
) -> Result<VoteResult> {
    let plain = node.judge(mismatch.clone());
    let Some(rejected) = rejected.filter(|_| plain.is_finding()) else { return Ok(plain) };
    match libraries::ask(&rejected)? {
        Opinion::Explains(vote) => return Ok(vote),
        Opinion::Agree(clients) => {
            let detail = "runs the block's transactions as the sealer does";
            mismatch.sides[1].clients.extend(clients.into_iter().map(|name| (name, detail.into())));
        }
    }
    if !stored::explain(&rejected, &mut mismatch) {
        let culprit = accounts::explain(&rejected, &mut mismatch);
        culprit.into_iter().for_each(|index| _ = steps::explain(&rejected, index, &mut mismatch));
    }
    Ok(node.judge(mismatch))
}

impl<'a> RejectedBlock<'a> {
    /// Nothing, if it does not decode.
    fn new(
        node: &'a ChainNode,
        parent: BlockRef,
        raw: RawBlock,
        before: &Executed,
        after: Option<Arc<Executed>>,
    ) -> Result<Option<Self>> {
        let Some(decoded) = node.chain.decode(&raw, parent) else { return Ok(None) };
        let (mut executor, mut used) = (Executor::new(&node.chain.genesis), Vec::new());
        executor.on(&before.state).open(decoded.env.clone())?;
        for tx in &decoded.transactions {
            used.push(executor.accounts_after(tx));
            executor.session().transact(tx.clone())?;
        }
        Ok(Some(Self { node, parent, raw, decoded, state: before.state.clone(), after, used }))
    }

    /// Each account that the block uses, with the slots that it does.
    fn accessed(&self) -> BTreeMap<Address, Vec<alloy_primitives::U256>> {
        let mut accessed = BTreeMap::<_, Vec<_>>::new();
        for (address, slots) in self.after.iter().flat_map(|it| &it.effects.changed) {
            accessed.entry(*address).or_default().extend(slots);
        }
        for (address, account) in self.used.iter().flatten() {
            accessed.entry(*address).or_default().extend(account.storage.keys());
        }
        for slots in accessed.values_mut() {
            slots.sort();
            slots.dedup();
        }
        accessed
    }

    /// Adds a line to what the node has answered, and one to what the sealer has.
    fn add_lines(&self, mismatch: &mut Mismatch, [shown, expected]: [String; 2]) {
        for (side, name, line) in
            [(0, &*self.node.client.name, shown), (1, Executor::NAME, expected)]
        {
            let answer = mismatch.sides[side].clients.get_mut(name);
            answer.into_iter().for_each(|answer| *answer += &format!("\n{line}"));
        }
    }
}
