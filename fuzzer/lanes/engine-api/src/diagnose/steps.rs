//! Finds the first step of a transaction at which a node's trace is not the sealer's.

use super::accounts::{TRACE, Traced};
use super::{NODE_STEP, RejectedBlock};
use alloy_primitives::{Address, U256};
use dissent_chain::{RawBlock, Step, Trace, opcode};
use dissent_eth_peer::Executor;
use dissent_oracle::{Fact, Mismatch};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeSet;

/// How many of the steps before a difference are kept with it.
const CONTEXT: usize = 4;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StructLogs {
    struct_logs: Vec<StructLog>,
}

#[derive(Deserialize)]
struct StructLog {
    pc: u64,
    op: String,
    gas: u64,
    depth: u32,
    #[serde(default)]
    stack: Vec<String>,
}

/// The trace of a full block would take gigabytes, so both run only the transactions that this one depends on.
pub(super) fn explain(
    rejected: &RejectedBlock,
    culprit: usize,
    mismatch: &mut Mismatch,
) -> Option<()> {
    let (kept, mut executor) =
        (dependencies(rejected, culprit), Executor::new(&rejected.node.chain.genesis));
    let (mut session, mut traces) = (executor.on(&rejected.state), Vec::new());
    session.open(rejected.decoded.env.clone()).ok()?;
    for tx in kept.iter().map(|&index| &rejected.decoded.transactions[index]) {
        traces.push(session.detailed_trace(tx.clone()).ok()?.steps);
        session.transact(tx.clone()).ok()?;
        if traces.iter().map(Vec::len).sum::<usize>() >= Trace::MAX_STEPS {
            return None;
        }
    }
    let transactions = kept.iter().map(|&index| rejected.raw.transactions[index].clone()).collect();
    let raw = RawBlock { transactions, ..rejected.raw.clone() }.encode();
    let params = json!([raw, { "disableStorage": true, "disableMemory": true }]);
    let rpc = rejected.node.tested.rpc.with_wait(TRACE);
    let shown = rpc.call::<Vec<Traced<StructLogs>>>("debug_traceBlock", params).ok()?.pop()?.result;
    let expected = traces.pop()?;
    let shown = steps(shown.struct_logs, &expected);
    let (index, respect) = (0..shown.len().max(expected.len())).find_map(|index| {
        let pair = shown.get(index).zip(expected.get(index));
        Some((index, pair.map_or(Some("control flow"), |(one, other)| one.difference(other))?))
    })?;
    let (last, next) =
        (expected.get(index.checked_sub(1)?)?, [&shown, &expected].map(|it| it.get(index)));
    let name = opcode::name(last.opcode);
    mismatch.cause = NODE_STEP.about(&name);
    mismatch.place += &format!(", from step {}: {last}", index - 1);
    mismatch.facts.extend([(Fact::Opcode, name.clone().into()), (Fact::DiffersIn, respect.into())]);
    let location = &mut mismatch.location;
    (location.step, location.opcode) = (Some(index - 1), Some(name));
    location.agreed =
        expected[index.saturating_sub(CONTEXT)..index].iter().map(Step::eip3155).collect();
    let names = [rejected.node.client.name.clone(), Executor::NAME.into()];
    location.next =
        names.into_iter().zip(next.map(|it| it.map(Step::eip3155).unwrap_or_default())).collect();
    rejected.add_lines(
        mismatch,
        next.map(|it| it.map_or("the transaction ends".into(), |it| format!("next: {it}"))),
    );
    Some(())
}

/// In order, and ending with itself. Fees and precompiles tie no two together.
fn dependencies(rejected: &RejectedBlock, culprit: usize) -> Vec<usize> {
    let coinbase = rejected.decoded.env.header.beneficiary;
    let accounts = |index: usize| {
        let has_state =
            move |it: &&Address| **it != coinbase && it[..18].iter().any(|&byte| byte != 0);
        rejected.used[index].keys().filter(has_state)
    };
    let mut needed: BTreeSet<_> = accounts(culprit).collect();
    let mut is_needed = |index| {
        accounts(index)
            .any(|it| needed.contains(it))
            .then(|| needed.extend(accounts(index)))
            .is_some()
    };
    let earlier = (0..culprit).rev().filter(|&index| is_needed(index)).collect_vec();
    earlier.into_iter().rev().chain([culprit]).collect()
}

/// A struct log tells nothing of memory, so that is taken from the sealer's step.
fn steps(logs: Vec<StructLog>, expected: &[Step]) -> Vec<Step> {
    // These are left out of the sealer's trace too.
    let shown = logs
        .into_iter()
        .filter(|it| (it.pc, &*it.op) != (0, "STOP") && (&*it.op, it.gas) != ("JUMPDEST", 0));
    let step = |(index, StructLog { pc, op, gas, depth, stack }): (usize, StructLog)| {
        let like = expected.get(index).filter(|it| (it.pc, it.depth) == (pc, depth));
        let named = || (0..=u8::MAX).find(|&it| opcode::name(it) == op).unwrap_or(opcode::INVALID);
        let word =
            |it: &String| U256::from_str_radix(it.trim_start_matches("0x"), 16).unwrap_or_default();
        let stack = stack.iter().rev().take(Step::STACK_ITEMS).map(word).collect();
        let (opcode, memory_size) =
            like.map_or_else(|| (named(), 0), |it| (it.opcode, it.memory_size));
        Step { depth, pc, opcode, gas, memory_size, stack, checksums: Vec::new() }
    };
    shown.enumerate().map(step).collect()
}
