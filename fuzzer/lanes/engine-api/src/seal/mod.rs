//! Seals one step after another on a growing chain, and keeps the tip, the head and finality.

pub(crate) mod contracts;
pub(crate) mod keys;
mod memory;
mod pack;
#[cfg(test)]
mod tests;

use crate::chain::{BlockRef, Chain};
use crate::sequence::{
    AlteredPayload, BlockPlan, BuildRequest, ChainStart, Restart, SealedStep, Step,
};
use alloy_consensus::Header;
use alloy_primitives::B256;
use anyhow::{Context, Result};
use dissent_chain::case::Block;
use dissent_chain::{Case, Fork, ForkSchedule, Genesis, ServedBlock};
use dissent_eth_node::{CasePacker, shared_genesis};
use dissent_eth_peer::{Executed, Executor, World};
use dissent_seal::{ChainSealer, Linker, transition_to};
use memory::WorkMemory;
use pack::pack;
use std::collections::VecDeque;
use std::sync::Arc;

/// A node may let its head's state go once it holds a longer side chain.
const MOST_HELD: u8 = 32;
const PACE_MS: u16 = 30;
const LEFT_BRANCHES: usize = 4;
/// Full blocks raise these, and an empty one goes between them while either is above its bound.
const HIGHEST_BASE_FEE: u64 = 1 << 36;
const HIGHEST_EXCESS_BLOB_GAS: u64 = 1 << 26;
/// A snap sync asks for a state from within this many blocks of its head.
const STATES_FOR_SNAP_SYNC: usize = 100;
/// The last few blocks of a chain come through the Engine API.
const BLOCKS_FOR_FULL_SYNC: usize = 8;

/// Takes each sealed step as soon as it is ready.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(SealedStep);

/// What building on a block takes.
#[derive(Clone)]
struct Tip {
    block: BlockRef,
    header: Header,
    state: Arc<World>,
}

pub(crate) struct SequenceSealer {
    pub(crate) chain: Arc<Chain>,
    executor: Executor,
    packer: CasePacker,
    memory: WorkMemory,
    tip: Tip,
    /// The ends of the branches that were left, the last first.
    left: VecDeque<Tip>,
    /// As the node was last told, with how many blocks it has been given since.
    head: BlockRef,
    held: u8,
    finalized: Option<BlockRef>,
    safe_lag: u8,
    deepest_fork: u16,
    is_paced: bool,
    /// Sets each block apart from every other, since a node does not run one that it has seen.
    serial: usize,
}

pub(crate) fn genesis(start: &ChainStart, fork: Fork) -> Genesis {
    let crossing = transition_to(fork).filter(|_| start.crosses_fork);
    shared_genesis(crossing.unwrap_or(ForkSchedule::fixed(fork)))
}

impl SequenceSealer {
    /// `serial` is that of its first block.
    pub(crate) fn new(chain: &Arc<Chain>, deepest_fork: Option<u16>, serial: usize) -> Self {
        let (block, header) = (chain.get(0), chain.genesis.header.clone());
        let state = chain.executed(block).expect("the chain is new").state.clone();
        Self {
            chain: chain.clone(),
            executor: Executor::new(&chain.genesis),
            packer: CasePacker::new(chain.genesis.schedule.last()),
            memory: WorkMemory::default(),
            tip: Tip { block, header, state },
            left: VecDeque::new(),
            head: block,
            held: 0,
            finalized: None,
            safe_lag: 0,
            deepest_fork: deepest_fork.unwrap_or(u16::MAX),
            is_paced: false,
            serial,
        }
    }

    /// How many of the evm lane's cases it has packed.
    pub(crate) fn cases(&self) -> u64 {
        self.packer.cases
    }

    /// The tip's.
    pub(crate) fn state(&self) -> &World {
        &self.tip.state
    }

    pub(crate) fn begin(&mut self, start: &ChainStart, emit: Emit) -> Result<()> {
        self.is_paced = start.is_paced;
        let transactions = contracts::deployments(self.chain.genesis.schedule.first);
        self.extend(Block { transactions, ..Block::default() }, false, emit)?;
        if start.tuning.is_some() {
            emit(SealedStep::Restart(Restart { is_killed: false, tuning: start.tuning.clone() }));
        }
        let mut plans = start.fill.iter().map(|work| BlockPlan::of([work.clone()]));
        plans.try_for_each(|mut plan| self.seal_plan(&mut plan, emit))
    }

    /// It writes what each revisit came back to into the step, which then stands without those before it.
    pub(crate) fn seal(&mut self, step: &mut Step, emit: Emit) -> Result<()> {
        match step {
            Step::Block(plan) => self.seal_plan(plan, emit)?,
            Step::Empty(count) => self.seal_empty(usize::from(*count), emit)?,
            Step::Fork(depth) => self.fork(*depth)?,
            Step::Rewind => self.rewind(emit),
            Step::Return(nth) => self.return_to(*nth, emit),
            Step::Finalize { depth, safe } => self.finalize(*depth, *safe, emit),
            Step::Build(plan) => self.seal_build(plan, emit)?,
            Step::Restart(restart) => emit(SealedStep::Restart(restart.clone())),
            Step::Pause(time) => emit(SealedStep::Pause(*time)),
            Step::Check(plan) => emit(SealedStep::Check(plan.clone())),
            Step::Sync(plan) => {
                let is_gone = |block| self.chain.executed(block).is_none();
                let has_gaps =
                    self.chain.ancestry(self.tip.block).take(STATES_FOR_SNAP_SYNC).any(is_gone);
                let least = if plan.by_snap { STATES_FOR_SNAP_SYNC } else { BLOCKS_FOR_FULL_SYNC };
                if plan.by_snap && has_gaps || self.tip.block.height < least as u64 {
                    self.seal_empty(least, emit)?;
                }
                self.choose_tip(emit);
                emit(SealedStep::Sync(*plan));
            }
        }
        Ok(())
    }

    fn seal_plan(&mut self, plan: &mut BlockPlan, emit: Emit) -> Result<()> {
        let Header { base_fee_per_gas, excess_blob_gas, .. } = self.tip.header;
        if base_fee_per_gas > Some(HIGHEST_BASE_FEE)
            || excess_blob_gas > Some(HIGHEST_EXCESS_BLOB_GAS)
        {
            self.extend(Block::default(), true, emit)?;
        }
        self.memory.resolve(&mut plan.work);
        let block = pack(&mut self.packer, &plan.work, plan.header, &self.tip.state);
        // A node may know the hash of a forged block's twin, and then need not look at its payload.
        let mut alteration = plan.alteration.filter(|_| plan.forgery.is_none());
        self.extend(Block { forgery: plan.forgery.clone(), ..block }, plan.is_held, &mut |step| {
            if let SealedStep::Payload(block) = &step
                && let Some(variant) = alteration.take().filter(|_| block.valid)
            {
                emit(SealedStep::Altered(AlteredPayload { block: block.clone(), variant }));
            }
            emit(step);
        })
    }

    /// As a syncing consensus client does, it moves the head only now and then.
    fn seal_empty(&mut self, count: usize, emit: Emit) -> Result<()> {
        (1..=count).rev().try_for_each(|left| {
            self.memory.resolve(&mut Vec::new());
            self.extend(Block::default(), left > 1, emit)
        })
    }

    /// A forged block is followed by its honest twin.
    fn extend(&mut self, block: Block, is_held: bool, emit: Emit) -> Result<()> {
        let (mut sealed, executed) = self.seal_on_tip(&block)?;
        if sealed.forgery.is_some() {
            let twin = sealed.honest_original.take();
            let twin =
                twin.map(|raw| ServedBlock::honest(raw, sealed.parent, sealed.requests.clone()));
            emit(SealedStep::Payload(sealed));
            sealed = match twin {
                Some(twin) => twin,
                None if block.forgery.is_none() => return Ok(()),
                None => return self.extend(Block { forgery: None, ..block }, is_held, emit),
            };
        }
        // No block can follow where a system call fails.
        if !sealed.valid {
            return Ok(());
        }
        let (header, state) = (sealed.raw.decode_header()?, executed.state.clone());
        self.tip = Tip { block: self.chain.add_and_keep(&sealed, executed)?, header, state };
        emit(SealedStep::Payload(sealed));
        self.held += 1;
        if !is_held || self.held >= MOST_HELD {
            self.choose_tip(emit);
        }
        Ok(())
    }

    fn seal_on_tip(&mut self, block: &Block) -> Result<(ServedBlock, Executed)> {
        let (genesis, Tip { block: parent, header, state }) = (&self.chain.genesis, &self.tip);
        let ancestors = self.chain.hashes_seen_after(*parent);
        let mut sealer =
            ChainSealer::on_top_of(genesis.clone(), header.clone(), &ancestors, self.serial);
        self.serial += 1;
        let no_case = Case::empty(genesis.schedule.clone());
        let linker = Linker::new(&no_case, &self.packer.book);
        let sealed = sealer.seal(block, 0, &linker, self.executor.on(state).0)?;
        Ok((sealed.served().context("a block was not signed")?, self.executor.take_executed()))
    }

    /// The head stays as it was here, since the node may keep it too.
    fn rewind(&self, emit: Emit) {
        if self.head != self.tip.block && self.chain.descends(self.head, self.tip.block) {
            let finalized = self.finalized.map(|it| it.hash).unwrap_or_default();
            emit(SealedStep::Rewind { head: self.tip.block.hash, finalized });
        }
    }

    /// A node need not follow its head back to an ancestor, so this never tells it one.
    fn choose_tip(&mut self, emit: Emit) {
        if !self.chain.descends(self.head, self.tip.block) {
            self.head = self.tip.block;
        }
        self.held = 0;
        let (mut safe, mut finalized) = (B256::ZERO, B256::ZERO);
        if let Some(last) = self.finalized {
            let near = self.chain.ancestry(self.head).take(usize::from(self.safe_lag) + 1);
            safe = near.take_while(|it| it.height >= last.height).last().unwrap_or(last).hash;
            finalized = last.hash;
        }
        emit(SealedStep::Forkchoice { head: self.head.hash, safe, finalized });
        self.is_paced.then(|| emit(SealedStep::Pause(PACE_MS)));
    }

    /// Among the blocks whose state is kept, it takes the first that is deep enough, or else the deepest.
    /// The first block stays, since it holds the contracts.
    fn fork(&mut self, depth: u16) -> Result<()> {
        let floor = self.finalized.map_or(1, |it| it.height.max(1));
        let floor = floor.max(self.head.height.saturating_sub(self.deepest_fork.into()));
        let (wanted, mut point) = (self.tip.block.height.saturating_sub(depth.into()), None);
        let below = self.chain.ancestry(self.tip.block).skip(1).take(2 * usize::from(depth));
        for block in below.take_while(|block| block.height >= floor) {
            point = self.chain.executed(block).map(|it| (block, it.state.clone())).or(point);
            if point.as_ref().is_some_and(|(it, _)| it.height <= wanted) {
                break;
            }
        }
        if let Some((block, state)) = point {
            let header = self.chain.read(block)?.header();
            self.leave_for(Tip { block, header, state });
        }
        Ok(())
    }

    fn return_to(&mut self, nth: u8, emit: Emit) {
        let Self { chain, left, head, finalized, deepest_fork, .. } = self;
        left.retain(|tip| {
            finalized.is_none_or(|last| chain.descends(tip.block, last))
                && chain.not_in(*head, tip.block).len() <= usize::from(*deepest_fork)
        });
        if let Some(tip) = left.remove(usize::from(nth) % left.len().max(1)) {
            self.leave_for(tip);
            self.choose_tip(emit);
        }
    }

    fn leave_for(&mut self, tip: Tip) {
        self.left.push_front(std::mem::replace(&mut self.tip, tip));
        self.left.truncate(LEFT_BRANCHES);
    }

    fn finalize(&mut self, depth: u16, safe_lag: u8, emit: Emit) {
        let block = self.chain.ancestry(self.tip.block).nth(depth.into());
        let is_later = |block: &BlockRef| block.height > self.finalized.map_or(0, |it| it.height);
        (self.finalized, self.safe_lag) = (block.filter(is_later).or(self.finalized), safe_lag);
        self.choose_tip(emit);
    }

    /// The block that it seals only gives the transactions and the attributes.
    fn seal_build(&mut self, plan: &mut BlockPlan, emit: Emit) -> Result<()> {
        self.choose_tip(emit);
        self.memory.resolve(&mut plan.work);
        let block = pack(&mut self.packer, &plan.work, plan.header, &self.tip.state);
        let raw = self.seal_on_tip(&block)?.0.raw;
        let header = raw.decode_header()?;
        emit(SealedStep::Build(BuildRequest {
            transactions: raw.envelopes()?,
            has_blob: plan.has_blob,
            delay: block.delay.max(1),
            coinbase: header.beneficiary,
            randomness: header.mix_hash,
            beacon_root: header.parent_beacon_block_root.unwrap_or_default(),
            withdrawals: raw.withdrawals()?.unwrap_or_default(),
            slot: header.slot_number.unwrap_or_default(),
            gas_limit: header.gas_limit,
        }));
        Ok(())
    }
}
