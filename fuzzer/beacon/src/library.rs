//! The blocks that the fake peers can serve, and the chain that they claim to be on.

use alloy_primitives::{B256, Bytes, FixedBytes, map::B256Map};
use dissent_chain::Fork;
use serde::Deserialize;
use std::ops::Range;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Block {
    pub(crate) root: B256,
    pub(crate) parent: B256,
    pub(crate) slot: u64,
    pub(crate) ssz: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) struct Checkpoint {
    pub(crate) epoch: u64,
    pub(crate) root: B256,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Status {
    pub(crate) digest: FixedBytes<4>,
    pub(crate) finalized: Checkpoint,
    pub(crate) head: B256,
    pub(crate) head_slot: u64,
}

#[derive(Default)]
pub(crate) struct Library {
    pub(crate) status: Status,
    pub(crate) blocks: B256Map<Block>,
}

impl Status {
    pub(crate) fn version(fork: Fork) -> u8 {
        1 + u8::from(fork >= Fork::Osaka)
    }

    /// The second version adds the earliest slot that can be served.
    pub(crate) fn encode(&self, version: u8) -> Vec<u8> {
        let Checkpoint { epoch, root } = self.finalized;
        let root = if epoch == 0 { B256::ZERO } else { root };
        let earliest = if version > 1 { &[0; 8][..] } else { &[] };
        [
            &self.digest[..],
            &root[..],
            &epoch.to_le_bytes(),
            &self.head[..],
            &self.head_slot.to_le_bytes(),
            earliest,
        ]
        .concat()
    }
}

impl Library {
    /// The head's chain in these slots, oldest first.
    pub(crate) fn range(&self, slots: Range<u64>) -> Vec<Block> {
        let chain = self.ancestry(self.status.head).filter(|block| slots.contains(&block.slot));
        let mut blocks: Vec<_> = chain.cloned().collect();
        blocks.reverse();
        blocks
    }

    /// From the block itself on.
    pub(crate) fn ancestry(&self, root: B256) -> impl Iterator<Item = &Block> {
        std::iter::successors(self.blocks.get(&root), |block| self.blocks.get(&block.parent))
    }
}
