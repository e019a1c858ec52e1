//! Grows a tree of blocks on an executor, which keeps the state after each.

use crate::forgery::{self, ActiveForgery, BlockParts, INVALID_PARENT, OVERSIZED_ACCESS_LIST};
use crate::transaction::TxBuilder;
use crate::transaction::body::{Body, OpenBody};
use crate::transaction::gas_left::GasLeft;
use crate::{Linker, block_size, header};
use alloy_consensus::Header;
use alloy_eips::eip4895::Withdrawal;
use alloy_primitives::B256;
use dissent_adapter::{Adapter, ClientError, Session};
use dissent_chain::case::{Block, FreeFields};
use dissent_chain::{
    BLOCK_HASH_WINDOW, BlockAccessList, BlockEnv, BlockOutcome, Blocks, Depth, ExecuteBlock,
    Genesis, RawBlock, SealedCase, ServedBlock, TxOutcome,
};
use std::sync::Arc;

/// Blocks are numbered as the executor numbers states: 0 is genesis.
pub struct ChainSealer {
    genesis: Arc<Genesis>,
    depth: Depth,
    blocks: Vec<ExecuteBlock>,
    tips: Vec<ChainTip>,
    /// The hashes that BLOCKHASH sees below block 0, the newest first.
    earlier: Vec<B256>,
    /// How many blocks other sealers have made for the same chain.
    sealed_before: usize,
    /// Its states are too large to list.
    is_long: bool,
}

/// What building on a block takes.
struct ChainTip {
    header: Header,
    hash: B256,
    /// The block itself if it is valid, or else its last valid ancestor.
    last_valid: usize,
}

pub struct SealedBlock {
    /// The block's number in the sealer, and its parent's.
    pub index: usize,
    pub parent: usize,
    /// The hash that its header names as its parent's.
    pub parent_hash: B256,
    pub outcome: BlockOutcome,
    /// Present at `import` depth.
    pub raw: Option<RawBlock>,
    /// The block as it was before a forgery that came after execution, if it was valid then.
    pub honest_original: Option<RawBlock>,
    pub forgery: Option<&'static str>,
    pub valid: bool,
}

impl SealedBlock {
    /// Gives nothing at `execute` depth.
    pub fn served(self) -> Option<ServedBlock> {
        Some(ServedBlock {
            raw: self.raw?,
            parent: self.parent_hash,
            requests: self.outcome.verdict.map(|roots| roots.requests).unwrap_or_default(),
            valid: self.valid,
            forgery: self.forgery.map(String::from),
            honest_original: self.honest_original,
        })
    }
}

/// What the consensus layer decides of a block.
#[derive(Clone, serde::Deserialize)]
pub struct ConsensusFields {
    pub timestamp: u64,
    prev_randao: B256,
    withdrawals: Vec<Withdrawal>,
    beacon_root: B256,
    /// Of the blobs that it has. A transaction takes as many as it needs, from the first on.
    pub blob_hashes: Vec<B256>,
}

impl ConsensusFields {
    fn apply(&self, env: &mut BlockEnv) {
        (env.header.timestamp, env.header.mix_hash) = (self.timestamp, self.prev_randao);
        env.header.parent_beacon_block_root.iter_mut().for_each(|root| *root = self.beacon_root);
        env.withdrawals.clone_from(&self.withdrawals);
    }
}

impl ChainSealer {
    pub fn new(genesis: Genesis, depth: Depth) -> Self {
        let (genesis, blocks, tips) = (Arc::new(genesis), Vec::new(), Vec::new());
        Self { genesis, depth, blocks, tips, earlier: Vec::new(), sealed_before: 0, is_long: false }
    }

    /// For a chain that is too long to keep. Its block 0 is `parent`, whose state must be the executor's
    /// state 0. `ancestors` are the hashes that a child sees.
    pub fn on_top_of(
        genesis: Arc<Genesis>,
        parent: Header,
        ancestors: &[B256],
        sealed_before: usize,
    ) -> Self {
        let tips = vec![ChainTip { header: parent, hash: ancestors[0], last_valid: 0 }];
        let (blocks, earlier) = (Vec::new(), ancestors[1..].into());
        Self { genesis, depth: Depth::Import, blocks, tips, earlier, sealed_before, is_long: true }
    }

    /// Loads the genesis, and completes its header with the executor's state root.
    pub fn load(&mut self, executor: &mut dyn Adapter) -> Result<(), ClientError> {
        let state_root = Session(executor).load(self.genesis.clone())?;
        Arc::make_mut(&mut self.genesis).header.state_root = state_root;
        let header = self.genesis.header.clone();
        self.tips = vec![ChainTip { hash: header.hash_slow(), header, last_valid: 0 }];
        Ok(())
    }

    pub fn genesis(&self) -> &Arc<Genesis> {
        &self.genesis
    }

    /// Everything that the executor has been given.
    pub fn so_far(&self) -> SealedCase {
        SealedCase { genesis: self.genesis.clone(), blocks: Blocks::Execute(self.blocks.clone()) }
    }

    pub(crate) fn into_case(self) -> SealedCase {
        SealedCase { genesis: self.genesis, blocks: Blocks::Execute(self.blocks) }
    }

    /// Seals the case's tree of blocks on top of the block `root`.
    pub fn seal_all(
        &mut self,
        linker: &Linker,
        root: usize,
        executor: &mut dyn Adapter,
    ) -> Result<Vec<SealedBlock>, ClientError> {
        let mut sealed: Vec<SealedBlock> = Vec::new();
        for block in &linker.case.blocks {
            let parent =
                sealed.iter().rev().nth(block.skip.into()).map_or(root, |parent| parent.index);
            let parent = if block.extends_invalid { parent } else { self.tips[parent].last_valid };
            sealed.push(self.seal(block, parent, linker, executor)?);
        }
        Ok(sealed)
    }

    pub fn seal(
        &mut self,
        block: &Block,
        parent: usize,
        linker: &Linker,
        executor: &mut dyn Adapter,
    ) -> Result<SealedBlock, ClientError> {
        self.seal_with_consensus(block, parent, None, linker, executor)
    }

    pub fn seal_with_consensus(
        &mut self,
        block: &Block,
        parent: usize,
        consensus: Option<ConsensusFields>,
        linker: &Linker,
        executor: &mut dyn Adapter,
    ) -> Result<SealedBlock, ClientError> {
        let signed = self.depth == Depth::Import;
        let (index, tip) = (self.tips.len(), &self.tips[parent]);
        let coinbase = linker.address(&block.coinbase);
        let mut header =
            header::child(&tip.header, tip.hash, block, coinbase, &self.genesis.schedule);
        header.extra_data = header::extra_data(self.sealed_before + index, block.free_fields);
        let fork = self.genesis.schedule.at(header.number, header.timestamp);
        let active =
            block.forgery.as_ref().filter(|_| signed).and_then(|forge| forgery::start(forge, fork));
        let forged_early = active.is_some_and(|it| it.before_execution(&mut header, &tip.header));

        let mut session = Session(executor);
        let mut env = self.env(header, parent, block, linker);
        consensus.iter().for_each(|consensus| consensus.apply(&mut env));
        let blob_hashes = consensus.map(|it| it.blob_hashes).unwrap_or_default();
        let env = Arc::new(env);
        self.blocks.push(ExecuteBlock { env: env.clone(), transactions: Vec::new() });
        session.open(env.clone())?;
        let (transactions, body) =
            self.run_transactions(block, active, &env, &blob_hashes, linker, &mut session)?;
        let outcome = BlockOutcome { transactions, verdict: session.close()? };

        let mut parts = BlockParts::new(&self.genesis, &env, &outcome, body, signed);
        if signed && parts.header.block_access_list_hash.is_some() && parts.access_list.is_none() {
            let cause =
                "it gives no block access list, which sealing takes; choose another --sealer";
            return Err(ClientError::Broken(cause.into()));
        }
        if !self.is_long && active.is_some_and(ActiveForgery::reads_parent_state) {
            parts.parent_state = Some(session.dump(parent)?);
        }
        block
            .fill
            .filter(|_| signed)
            .into_iter()
            .for_each(|offset| block_size::top_up(&mut parts, offset));
        let honest = signed.then(|| parts.encode());
        let forged = active.and_then(|active| active.after_execution(&parts));
        let most_blob_gas = fork.blob_params().map(|params| params.max_blob_gas_per_block());
        let is_overfull = parts.header.blob_gas_used > most_blob_gas;
        let is_forged = forged_early
            || forged.is_some()
            || is_overfull && active.is_some_and(ActiveForgery::adds_blobs);
        let oversized = honest.as_ref().and_then(|raw| oversized(raw, &parts));
        let own_forgery = active.filter(|_| is_forged).map(ActiveForgery::name).or(oversized);
        let parent_valid = self.tips[parent].last_valid == parent;
        let forgery = own_forgery.or((!parent_valid).then_some(INVALID_PARENT));
        let rejected = outcome.transactions.iter().any(|tx| tx.rejection().is_some());
        let runs = outcome.verdict.is_ok() && !(signed && block.keeps_rejected && rejected);
        let valid = forgery.is_none() && runs;
        let (raw, honest_original) = match forged {
            Some(forged) => {
                (Some(forged), honest.filter(|_| runs && parent_valid && oversized.is_none()))
            }
            None => (honest, None),
        };
        let parent_hash = parts.header.parent_hash;
        let hash = raw.as_ref().map_or_else(|| parts.header.hash_slow(), RawBlock::hash);
        let last_valid = if valid { index } else { self.tips[parent].last_valid };
        self.tips.push(ChainTip { header: parts.header, hash, last_valid });
        Ok(SealedBlock {
            index,
            parent,
            parent_hash,
            outcome,
            raw,
            honest_original,
            forgery,
            valid,
        })
    }

    fn ancestors(&self, parent: usize) -> Vec<B256> {
        let older =
            parent.checked_sub(1).map_or(&self.earlier, |block| &self.blocks[block].env.ancestors);
        [self.tips[parent].hash].iter().chain(older).take(BLOCK_HASH_WINDOW).copied().collect()
    }

    fn env(&self, header: Header, parent: usize, block: &Block, linker: &Linker) -> BlockEnv {
        if linker.case.bare {
            return BlockEnv { parent, ..BlockEnv::bare(header) };
        }
        let (first, first_validator) = match block.free_fields {
            FreeFields::Usual => (header.number * 16, 0),
            FreeFields::Least => (0, 0),
            FreeFields::Greatest => (!(block.withdrawals.len() as u64).saturating_sub(1), u64::MAX),
        };
        let withdrawal = |(index, (to, amount)): (u64, &(_, u64))| Withdrawal {
            index: first + index,
            validator_index: first_validator ^ index,
            address: linker.address(to),
            amount: *amount,
        };
        let listed = (0..).zip(&block.withdrawals).filter(|_| header.withdrawals_root.is_some());
        let withdrawals = listed.map(withdrawal).collect();
        let ancestors = self.ancestors(parent);
        BlockEnv { parent, header, ancestors, ommers: Vec::new(), withdrawals, bare: false }
    }

    /// Gives each transaction's outcome, and those that go in the body.
    fn run_transactions(
        &mut self,
        block: &Block,
        forgery: Option<ActiveForgery>,
        env: &BlockEnv,
        blob_hashes: &[B256],
        linker: &Linker,
        session: &mut Session,
    ) -> Result<(Vec<TxOutcome>, Body), ClientError> {
        let (header, signed) = (&env.header, self.depth == Depth::Import);
        let fork = self.genesis.schedule.at(header.number, header.timestamp);
        let blobs_left = fork.blob_params().map_or(u64::MAX, |params| params.max_blob_count);
        let chain_id = self.genesis.chain_id;
        let mut open = OpenBody {
            builder: TxBuilder {
                linker,
                header,
                fork,
                chain_id,
                gas_left: GasLeft::of_empty_block(header.gas_limit),
                blobs_left,
                blob_hashes,
            },
            given: &mut self.blocks.last_mut().expect("the block was just opened").transactions,
            signed,
            keeps_rejected: block.keeps_rejected,
            outcomes: Vec::new(),
            body: Vec::new(),
        };
        for tx in &block.transactions {
            tx.senders().try_for_each(|sender| open.run(tx, sender, session).map(drop))?;
        }
        if forgery.is_some_and(ActiveForgery::adds_blobs) {
            open.builder.blobs_left += 1;
            let tx = forgery::blob_transaction();
            while open.builder.blobs_left > 0 && open.run(&tx, tx.sender, session)? {}
        }
        while let Some(offset) = block.fill.filter(|_| signed)
            && let Some(tx) = block_size::filler(
                env,
                fork,
                open.body.iter().map(|it| it.2.envelope.len()),
                offset,
            )
            && open.run(&tx, tx.sender, session)?
        {}
        Ok((open.outcomes, open.body))
    }
}

/// What stands in for a forgery's name, if the block or its access list is too large.
fn oversized(block: &RawBlock, parts: &BlockParts) -> Option<&'static str> {
    let list = block.access_list.clone().map(BlockAccessList::new);
    match () {
        _ if block_size::is_oversized(block, parts.fork) => Some(block_size::OVERSIZED),
        _ => list?.is_oversized(parts.header.gas_limit).then_some(OVERSIZED_ACCESS_LIST),
    }
}
