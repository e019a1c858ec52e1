//! A drill's chain, as the fake peer serves it.

use crate::library::{Block, Library};
use crate::script::SealedBlock;
use alloy_primitives::B256;
use anyhow::Result;
use dissent_chain::Fork;
use dissent_faults::{Chain, GENESIS};
use std::sync::Arc;

pub(super) struct Tree {
    pub(super) chain: Arc<Chain>,
    pub(super) library: Arc<Library>,
    /// In the chain's order.
    pub(super) blocks: Vec<Arc<Block>>,
    pub(super) is_read_by_hash: bool,
}

impl Tree {
    pub(super) fn new(chain: Arc<Chain>, is_read_by_hash: bool) -> Result<Self> {
        let mut library = Library::new(&chain.genesis.header);
        let mut blocks = vec![library.genesis.clone()];
        for block in chain.blocks().skip(1) {
            // With its honest body a forged block would turn valid, which no oracle here allows for.
            blocks.push(library.add(&SealedBlock { honest_twin: None, ..block.clone() })?);
        }
        Ok(Self { chain, library: library.into(), blocks, is_read_by_hash })
    }

    pub(super) fn fork(&self) -> Fork {
        self.chain.genesis.schedule.last()
    }

    pub(super) fn place(&self, hash: B256) -> Option<usize> {
        self.blocks.iter().position(|block| block.hash == hash)
    }

    /// A block's chain, oldest first and without genesis.
    pub(super) fn path(&self, block: usize) -> Vec<usize> {
        let mut path: Vec<_> =
            self.chain.lineage(block).filter(|&block| block != GENESIS).collect();
        path.reverse();
        path
    }
}
