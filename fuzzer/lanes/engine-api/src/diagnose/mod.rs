//! Finds out why a node rejects a valid block.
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
use dissent_eth_peer::{Executor, TxAccount, World};
use dissent_oracle::{BLOCK_VALIDITY, Mismatch, Property, Side, VoteResult, generalise};
use libraries::Opinion;
use std::collections::BTreeMap;
use std::sync::Arc;

dissent_oracle::properties! {
    NODE_STEP = Property::new("node-step", "rejects a valid block, in which it runs {} differently");
}

struct RejectedBlock<'a> {
    node: &'a ChainNode,
    block: BlockRef,
    raw: RawBlock,
    decoded: ExecuteBlock,
    /// The parent's.
    state: Arc<World>,
    /// Every account that each transaction uses, as it leaves it on the sealer.
    used: Vec<BTreeMap<Address, TxAccount>>,
}

pub(crate) fn rejection(node: &ChainNode, block: BlockRef, reason: &str) -> Result<VoteResult> {
    let said = [
        (node.client.name.clone(), false, format!("rejected: {reason}")),
        (Executor::NAME.into(), true, "accepted".into()),
    ];
    let (cause, sides) = (BLOCK_VALIDITY.about(generalise(reason)), Side::group(said, |_| false));
    let mut mismatch = node.mismatch(Violation { cause, sides }, block);
    let plain = node.judge(mismatch.clone());
    let Some(rejected) = RejectedBlock::new(node, block)?.filter(|_| plain.is_finding()) else {
        return Ok(plain);
    };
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
    /// Nothing, if the parent's state is no longer kept.
    fn new(node: &'a ChainNode, block: BlockRef) -> Result<Option<Self>> {
        let (chain, parent) = (&node.chain, node.chain.parent(block));
        let raw = chain.read(block)?.raw;
        let Some((before, decoded)) = chain.executed(parent).zip(chain.decode(&raw, parent)) else {
            return Ok(None);
        };
        let (mut executor, mut used) = (Executor::new(&chain.genesis), Vec::new());
        executor.on(&before.state).open(decoded.env.clone())?;
        for tx in &decoded.transactions {
            used.push(executor.accounts_after(tx));
            executor.session().transact(tx.clone())?;
        }
        Ok(Some(Self { node, block, raw, decoded, state: before.state.clone(), used }))
    }

    /// Each account that the block uses, with the slots that it does.
    fn accessed(&self) -> BTreeMap<Address, Vec<alloy_primitives::U256>> {
        let mut accessed = BTreeMap::<_, Vec<_>>::new();
        let changed = self.node.chain.executed(self.block);
        for (address, slots) in changed.iter().flat_map(|it| &it.effects.changed) {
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
