//! Runs two clients on variants of a differing transaction, each on the state that it started from.

use super::split::{Split, TracedRun};
use crate::ClientHandle;
use alloy_eips::eip7825::MAX_TX_GAS_LIMIT_OSAKA;
use alloy_primitives::{Address, Bytes, U256};
use dissent_chain::opcode::{GAS, JUMPDEST, PUSH0, PUSH32, calls};
use dissent_chain::{Account, Blocks, ExecuteBlock, Genesis, SealedCase, Step, TxOutcome};
use dissent_seal::TxFields;
use std::sync::Arc;

/// As much as a transaction may have at every fork.
pub(crate) const AMPLE_GAS: u64 = MAX_TX_GAS_LIMIT_OSAKA;
/// Enough for any one instruction, and little enough that an endless loop soon ends.
const EXTRA_GAS: u64 = 500_000;
const FUNDS: U256 = U256::from_limbs([0, 1 << 32, 0, 0]);

pub(crate) struct Experiments<'a> {
    handles: [&'a mut ClientHandle; 2],
    pub genesis: &'a Genesis,
    /// They end where the differing transaction would come.
    blocks: Vec<ExecuteBlock>,
    pub tx: TxFields,
}

impl<'a> Experiments<'a> {
    /// `earlier` has the receipts of the transactions before the differing one in its block.
    pub(crate) fn new(
        handles: [&'a mut ClientHandle; 2],
        case: &'a SealedCase,
        block: usize,
        earlier: &[TxOutcome],
    ) -> Option<Self> {
        let Blocks::Execute(blocks) = &case.blocks else { return None };
        let tx = TxFields::of(&blocks[block].transactions[earlier.len()])?;
        let mut blocks = blocks[..=block].to_vec();
        let ExecuteBlock { env, transactions } = &mut blocks[block];
        // The room that is made for the experiment must not let a rejected transaction in.
        let mut receipts = earlier.iter();
        transactions.retain(|_| receipts.next().and_then(TxOutcome::gas_used).is_some());
        let header = &mut Arc::make_mut(env).header;
        header.gas_limit =
            header.gas_limit.max(header.gas_limit.saturating_add(AMPLE_GAS).min(i64::MAX as u64));
        Some(Self { handles, genesis: &case.genesis, blocks, tx })
    }

    fn block(&self) -> &ExecuteBlock {
        self.blocks.last().expect("it holds the differing block")
    }

    /// The plainest transaction that can take the differing one's place.
    pub(crate) fn plain(&self, to: Address) -> TxFields {
        let TxFields { sender, nonce, .. } = self.tx;
        TxFields {
            sender,
            nonce,
            chain_id: Some(self.genesis.chain_id),
            gas_limit: AMPLE_GAS,
            fee_cap: self.block().env.header.base_fee_per_gas.unwrap_or(0).into(),
            to: to.into(),
            ..TxFields::default()
        }
    }

    /// With further accounts, and a sender that can pay.
    pub(crate) fn run(
        &mut self,
        tx: TxFields,
        accounts: &[(Address, Account)],
    ) -> Option<[TracedRun; 2]> {
        let mut genesis = self.genesis.clone();
        genesis.alloc.extend(accounts.iter().cloned());
        self.run_funded(genesis, tx)
    }

    /// With nothing changed but the gas limit.
    pub(crate) fn is_accepted_with_more_gas(&mut self) -> bool {
        let runs = self.run_on(self.genesis.clone(), self.with_more_gas());
        runs.is_some_and(|runs| runs.iter().all(|run| run.receipt.rejection().is_none()))
    }

    /// Gives more gas to the transaction, and to each frame around the split.
    pub(crate) fn run_with_more_gas(&mut self, split: &Split) -> Option<[TracedRun; 2]> {
        let (mut genesis, mut tx) = (self.genesis.clone(), self.with_more_gas());
        for index in split.agreed.len().checked_sub(1).into_iter().chain(split.openers()) {
            let Some(push) = index.checked_sub(1).map(|before| &split.agreed[before]) else {
                continue;
            };
            let codes = genesis.alloc.values_mut().map(|account| &mut account.code);
            for code in codes.chain([&mut tx.data]) {
                forward_all_gas(code, push, &split.agreed[index]);
            }
        }
        self.run_funded(genesis, tx)
    }

    fn with_more_gas(&self) -> TxFields {
        let limit = self.tx.gas_limit;
        let gas_limit = limit.saturating_add(limit.max(EXTRA_GAS)).min(AMPLE_GAS).max(limit);
        TxFields { gas_limit, ..self.tx.clone() }
    }

    fn run_funded(&mut self, mut genesis: Genesis, tx: TxFields) -> Option<[TracedRun; 2]> {
        let balance = &mut genesis.alloc.entry(tx.sender).or_default().balance;
        *balance = FUNDS.max(*balance);
        self.run_on(genesis, tx)
    }

    /// A client that fails on an experiment has only failed to show anything.
    fn run_on(&mut self, genesis: Genesis, tx: TxFields) -> Option<[TracedRun; 2]> {
        let at = (self.blocks.len() - 1, self.block().transactions.len());
        let mut blocks = self.blocks.clone();
        blocks[at.0].transactions.push(tx.fake_sign());
        let case = SealedCase { genesis: genesis.into(), blocks: Blocks::Execute(blocks) };
        let [first, second] = self.handles.each_mut().map(|handle| {
            let trace = handle.trace(&case, |block, tx| (block, tx) == at).ok()?.pop()?;
            let receipt = handle.run(&case).ok()?.blocks.pop()?.transactions.pop()?;
            Some(TracedRun { trace, receipt })
        });
        Some([first?, second?])
    }
}

/// Where `push` gives `call` a fixed amount of gas, puts GAS in its place, at the same length. The
/// code is found by its bytes, since a trace does not say whose it is and it may be init code.
fn forward_all_gas(code: &mut Bytes, push: &Step, call: &Step) {
    let is_fixed = calls(call.opcode) && (PUSH0..=PUSH32).contains(&push.opcode);
    let Some(gas) = call.stack.first().filter(|_| is_fixed && push.depth == call.depth) else {
        return;
    };
    let size = usize::from(push.opcode - PUSH0);
    let fixed = [&[push.opcode], &gas.to_be_bytes::<32>()[32 - size..], &[call.opcode]].concat();
    let all = [&vec![JUMPDEST; size][..], &[GAS, call.opcode]].concat();
    let mut patched = code.to_vec();
    for (start, _) in code.windows(fixed.len()).enumerate().filter(|(_, bytes)| *bytes == fixed) {
        patched[start..start + all.len()].copy_from_slice(&all);
    }
    *code = patched.into();
}
