//! Grows a tree of blocks on an executor, which keeps the state after each.

use crate::forgery::{self, ActiveForgery, BlockParts, INVALID_PARENT};
use crate::transaction::TxBuilder;
use crate::{Key, Linker, TxFields, header};
use alloy_consensus::Header;
use alloy_consensus::proofs::calculate_withdrawals_root;
use alloy_eips::{eip4844::DATA_GAS_PER_BLOB, eip4895::Withdrawal, eip7685::Requests};
use alloy_primitives::B256;
use dissent_adapter::{Adapter, ClientError, Session};
use dissent_chain::case::{Block, Gas};
use dissent_chain::{
    BLOCK_HASH_WINDOW, BlockEnv, BlockOutcome, Blocks, Depth, ExecuteBlock, Genesis, RawBlock,
    Roots, SealedCase, SealedTx, ServedBlock, TxOutcome,
};
use std::sync::Arc;

/// Blocks are numbered as the executor numbers states: 0 is genesis.
pub struct ChainSealer {
    genesis: Arc<Genesis>,
    depth: Depth,
    blocks: Vec<ExecuteBlock>,
    tips: Vec<ChainTip>,
}

/// The transactions that go in a block, each with what it was made from.
type Body = Vec<(TxFields, Key, SealedTx)>;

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
#[derive(serde::Deserialize)]
pub struct ConsensusFields {
    timestamp: u64,
    prev_randao: B256,
    withdrawals: Vec<Withdrawal>,
    beacon_root: B256,
}

impl ConsensusFields {
    fn apply(self, env: &mut BlockEnv) {
        (env.header.timestamp, env.header.mix_hash) = (self.timestamp, self.prev_randao);
        env.header.parent_beacon_block_root.iter_mut().for_each(|root| *root = self.beacon_root);
        env.withdrawals = self.withdrawals;
    }
}

impl ChainSealer {
    pub fn new(genesis: Genesis, depth: Depth) -> Self {
        Self { genesis: Arc::new(genesis), depth, blocks: Vec::new(), tips: Vec::new() }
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
        // A node takes a block that it has seen as valid without running it, so no two may be equal.
        header.extra_data = (index as u32).to_be_bytes().into();
        let fork = self.genesis.schedule.at(header.number, header.timestamp);
        let active =
            block.forgery.as_ref().filter(|_| signed).and_then(|forge| forgery::start(forge, fork));
        let forged_early = active.is_some_and(|it| it.before_execution(&mut header, &tip.header));

        let mut session = Session(executor);
        let mut env = self.env(header, parent, block, linker);
        consensus.into_iter().for_each(|consensus| consensus.apply(&mut env));
        let env = Arc::new(env);
        self.blocks.push(ExecuteBlock { env: env.clone(), transactions: Vec::new() });
        session.open(env.clone())?;
        let (transactions, body) =
            self.run_transactions(block, &env.header, linker, &mut session)?;
        let outcome = BlockOutcome { transactions, verdict: session.close()? };

        let parts = block_parts(&env, outcome.verdict.as_ref().ok(), body, signed);
        let honest = signed.then(|| parts.encode());
        let forged = active.and_then(|active| active.after_execution(&parts));
        let own_forgery =
            active.filter(|_| forged_early || forged.is_some()).map(ActiveForgery::name);
        let parent_valid = self.tips[parent].last_valid == parent;
        let forgery = own_forgery.or((!parent_valid).then_some(INVALID_PARENT));
        let rejected = outcome.transactions.iter().any(|tx| tx.rejection().is_some());
        let runs = outcome.verdict.is_ok() && !(signed && block.keeps_rejected && rejected);
        let valid = forgery.is_none() && runs;
        let (raw, honest_original) = match forged {
            Some(forged) => (Some(forged), honest.filter(|_| runs && parent_valid)),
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
            parent.checked_sub(1).map_or(&[][..], |block| &self.blocks[block].env.ancestors);
        [self.tips[parent].hash].iter().chain(older).take(BLOCK_HASH_WINDOW).copied().collect()
    }

    fn env(&self, header: Header, parent: usize, block: &Block, linker: &Linker) -> BlockEnv {
        if linker.case.bare {
            return BlockEnv { parent, ..BlockEnv::bare(header) };
        }
        let withdrawal = |(index, (to, amount)): (u64, &(_, u64))| Withdrawal {
            index: header.number * 16 + index,
            validator_index: index,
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
        header: &Header,
        linker: &Linker,
        session: &mut Session,
    ) -> Result<(Vec<TxOutcome>, Body), ClientError> {
        let fork = self.genesis.schedule.at(header.number, header.timestamp);
        let blobs_left = fork.blob_params().map_or(u64::MAX, |params| params.max_blob_count);
        let mut builder =
            TxBuilder { linker, header, fork, gas_left: header.gas_limit, blobs_left };
        let given = &mut self.blocks.last_mut().expect("the block was just opened").transactions;
        let (mut outcomes, mut body) = (Vec::new(), Vec::new());
        for tx in &block.transactions {
            let key = linker.book.sender(tx.sender);
            let mut fields = builder.fields(tx, session)?;
            if let Gas::UpToStep { at, slack, .. } = tx.gas {
                // It counts as given while it runs, in case the executor fails on it.
                given.push(fields.fake_sign());
                let trace = session.trace(given[outcomes.len()].clone())?;
                builder.stop_at_step(&mut fields, &trace, at, slack);
                given.pop();
            }
            if let Some(defect) = tx.defect {
                builder.apply_defect(&mut fields, defect);
            }
            let sealed = match self.depth {
                Depth::Execute => fields.fake_sign(),
                Depth::Import => SealedTx { envelope: fields.sign(key), sender: key.address },
            };
            given.push(sealed.clone());
            let outcome = session.transact(sealed.clone())?;
            if let Some(gas_used) = outcome.gas_used() {
                builder.gas_left = builder.gas_left.saturating_sub(gas_used);
                builder.blobs_left =
                    builder.blobs_left.saturating_sub(fields.blob_hashes.len() as u64);
            }
            if outcome.gas_used().is_some() || block.keeps_rejected {
                body.push((fields, *key, sealed));
            }
            outcomes.push(outcome);
        }
        Ok((outcomes, body))
    }
}

/// Completes the header. Roots over the body are left out at `execute` depth, where nothing reads them.
fn block_parts(env: &BlockEnv, roots: Option<&Roots>, body: Body, signed: bool) -> BlockParts {
    let mut header = env.header.clone();
    if let Some(roots) = roots {
        (header.state_root, header.receipts_root) = (roots.state_root, roots.receipts_root);
        (header.gas_used, header.logs_bloom) = (roots.gas_used, roots.bloom);
        header.block_access_list_hash = roots.access_list_hash;
        header.requests_hash =
            header.requests_hash.map(|_| Requests::new(roots.requests.clone()).requests_hash());
    }
    let blobs: usize = body.iter().map(|(fields, ..)| fields.blob_hashes.len()).sum();
    header.blob_gas_used = header.blob_gas_used.map(|_| blobs as u64 * DATA_GAS_PER_BLOB);
    let withdrawals = header.withdrawals_root.map(|_| env.withdrawals.clone());
    let (signers, envelopes) =
        body.into_iter().map(|(fields, key, tx)| ((fields, key), tx.envelope)).unzip();
    let mut parts = BlockParts { header, envelopes, signers, ommers: Vec::new(), withdrawals };
    if signed {
        parts.header.withdrawals_root =
            parts.withdrawals.as_deref().map(calculate_withdrawals_root);
        parts.commit_to_transactions();
    }
    parts
}
