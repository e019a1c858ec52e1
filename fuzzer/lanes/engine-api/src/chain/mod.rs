//! Every valid block of a chain, on all its branches. The blocks lie on disk, and only some states are
//! kept, so that memory does not grow with the chain.

mod canonical;

pub(crate) use canonical::{Canonical, HeadMove, ServedChain};

use alloy_consensus::{Header, ReceiptEnvelope};
use alloy_primitives::map::B256Map;
use alloy_primitives::{Address, B256, Bytes};
use anyhow::{Context, Result};
use dissent_chain::{BLOCK_HASH_WINDOW, ExecuteBlock, Fork, Genesis, RawBlock, ServedBlock};
use dissent_eth_peer::wire::eth;
use dissent_eth_peer::{Executed, Executor, World};
use dissent_util::files::FULL_DISK_REMEDY;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

/// The states of this many blocks are kept, in the order in which they were sealed.
const RECENT_STATES: usize = 280;
/// Before those, the states of a few blocks whose height this divides.
const OLDER_STATE_INTERVAL: u64 = 128;
const OLDER_STATES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockRef {
    /// Its place among all blocks, in the order in which they were added.
    pub(crate) id: usize,
    parent: usize,
    pub(crate) height: u64,
    pub(crate) hash: B256,
    pub(crate) fork: Fork,
    offset: u64,
    size: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredBlock {
    pub(crate) raw: RawBlock,
    requests: Vec<Bytes>,
    receipts: Bytes,
    pub(crate) senders: Vec<Address>,
}

pub(crate) struct Chain {
    pub(crate) genesis: Arc<Genesis>,
    /// It has no name, so it goes when the process does.
    file: File,
    index: RwLock<Index>,
}

#[derive(Default)]
struct Index {
    blocks: Vec<BlockRef>,
    ids: B256Map<usize>,
    bytes: u64,
    states: BTreeMap<usize, Arc<Executed>>,
    recent: VecDeque<usize>,
    older: VecDeque<usize>,
}

impl StoredBlock {
    pub(crate) fn header(&self) -> Header {
        self.raw.decode_header().expect("only valid blocks are stored")
    }

    pub(crate) fn receipts(&self) -> Vec<ReceiptEnvelope> {
        eth::decode_receipts(&self.receipts, eth::USUAL_VERSION).expect("they were encoded so")
    }

    pub(crate) fn served(self) -> ServedBlock {
        let parent = self.header().parent_hash;
        ServedBlock::honest(self.raw, parent, self.requests)
    }
}

impl Chain {
    /// It fills in the genesis' state root.
    pub(crate) fn new(mut genesis: Genesis, scratch: &Path) -> Result<Arc<Self>> {
        let executed = Executor::at_genesis(&genesis);
        genesis.header.state_root = executed.state.root();
        let block = ServedBlock::honest(RawBlock::empty(&genesis.header), B256::ZERO, Vec::new());
        fs::create_dir_all(scratch)?;
        let file = tempfile::tempfile_in(scratch)?;
        let chain = Self { genesis: genesis.into(), file, index: RwLock::default() };
        chain.add_and_keep(&block, executed)?;
        Ok(chain.into())
    }

    /// Its parent has to be there. Its receipts are taken out of `executed`.
    pub(crate) fn add(&self, block: &ServedBlock, executed: &mut Executed) -> Result<BlockRef> {
        let (header, effects) = (block.raw.decode_header()?, &mut executed.effects);
        let record = postcard::to_stdvec(&StoredBlock {
            raw: block.raw.clone(),
            requests: block.requests.clone(),
            receipts: eth::encode_receipts(
                &std::mem::take(&mut effects.receipts),
                eth::USUAL_VERSION,
            ),
            senders: std::mem::take(&mut effects.senders),
        })?;
        let (mut index, hash) = (self.index.write(), block.raw.hash());
        if let Some(&known) = index.ids.get(&hash) {
            return Ok(index.blocks[known]);
        }
        let written = self.file.write_all_at(&record, index.bytes);
        written.with_context(|| format!("cannot write the chain; {FULL_DISK_REMEDY}"))?;
        let added = BlockRef {
            id: index.blocks.len(),
            parent: index.ids.get(&header.parent_hash).copied().unwrap_or_default(),
            height: header.number,
            hash,
            fork: self.genesis.schedule.at(header.number, header.timestamp),
            offset: index.bytes,
            size: record.len(),
        };
        index.blocks.push(added);
        index.ids.insert(hash, added.id);
        index.bytes += record.len() as u64;
        Ok(added)
    }

    /// Also keeps its state, and lets an old one go.
    pub(crate) fn add_and_keep(
        &self,
        block: &ServedBlock,
        mut executed: Executed,
    ) -> Result<BlockRef> {
        let added = self.add(block, &mut executed)?;
        let mut index = self.index.write();
        index.states.insert(added.id, executed.into());
        index.recent.push_back(added.id);
        let is_full = index.recent.len() > RECENT_STATES;
        let mut oldest = index.recent.pop_front_if(|_| is_full);
        if let Some(id) =
            oldest.take_if(|id| index.blocks[*id].height.is_multiple_of(OLDER_STATE_INTERVAL))
        {
            index.older.push_back(id);
            let is_full = index.older.len() > OLDER_STATES;
            oldest = index.older.pop_front_if(|_| is_full);
        }
        let freed = oldest.and_then(|id| index.states.remove(&id));
        // Freeing it takes a while, which the node's thread need not wait for.
        drop((index, freed));
        Ok(added)
    }

    pub(crate) fn read(&self, block: BlockRef) -> Result<StoredBlock> {
        let mut record = vec![0; block.size];
        self.file.read_exact_at(&mut record, block.offset).context("cannot read the chain")?;
        Ok(postcard::from_bytes(&record)?)
    }

    /// Nothing, once its state is no longer kept.
    pub(crate) fn executed(&self, block: BlockRef) -> Option<Arc<Executed>> {
        self.index.read().states.get(&block.id).cloned()
    }

    /// Runs the blocks again from the nearest state that is kept, or else from genesis.
    pub(crate) fn recover_state(
        &self,
        block: BlockRef,
        executor: &mut Executor,
    ) -> Result<Arc<World>> {
        let kept = self.ancestry(block).find_map(|it| Some((it, self.executed(it)?.state.clone())));
        let (base, mut state) =
            kept.unwrap_or_else(|| (self.get(0), Executor::at_genesis(&self.genesis).state));
        for block in self.not_in(block, base) {
            let decoded = self.decode(&self.read(block)?.raw, self.parent(block));
            state = executor.run(&state, &decoded.expect("only valid blocks are stored"))?.1.state;
        }
        Ok(state)
    }

    /// As a child of `parent`. Gives nothing for a block that is malformed.
    pub(crate) fn decode(&self, raw: &RawBlock, parent: BlockRef) -> Option<ExecuteBlock> {
        ExecuteBlock::decode(raw, 0, self.hashes_seen_after(parent))
    }

    /// What BLOCKHASH gives in a child of it.
    pub(crate) fn hashes_seen_after(&self, block: BlockRef) -> Vec<B256> {
        self.ancestry(block).take(BLOCK_HASH_WINDOW).map(|it| it.hash).collect()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.index.read().bytes
    }

    pub(crate) fn block_count(&self) -> usize {
        self.index.read().blocks.len()
    }

    pub(crate) fn get(&self, id: usize) -> BlockRef {
        self.index.read().blocks[id]
    }

    pub(crate) fn find(&self, hash: B256) -> Option<BlockRef> {
        let index = self.index.read();
        index.ids.get(&hash).map(|&id| index.blocks[id])
    }

    /// Genesis is its own.
    pub(crate) fn parent(&self, block: BlockRef) -> BlockRef {
        self.get(block.parent)
    }

    /// The block, then its parent, and so on to genesis.
    pub(crate) fn ancestry(&self, block: BlockRef) -> impl Iterator<Item = BlockRef> {
        std::iter::successors(Some(block), |&it| (it.height > 0).then(|| self.parent(it)))
    }

    /// A block descends from itself too.
    pub(crate) fn descends(&self, block: BlockRef, from: BlockRef) -> bool {
        self.ancestry(block).find(|it| it.height <= from.height) == Some(from)
    }

    /// The blocks of the chain of `block` that are not in that of `other`, oldest first.
    pub(crate) fn not_in(&self, mut block: BlockRef, mut other: BlockRef) -> Vec<BlockRef> {
        let mut own = Vec::new();
        while block != other {
            if block.height < other.height {
                other = self.parent(other);
            } else {
                own.push(block);
                block = self.parent(block);
            }
        }
        own.reverse();
        own
    }
}
