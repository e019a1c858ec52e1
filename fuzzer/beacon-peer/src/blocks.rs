//! The blocks that the fake peers can serve, and the chain that they claim to be on.

use alloy_primitives::map::B256Map;
use alloy_primitives::{B256, Bytes, FixedBytes};
use serde::Deserialize;
use std::ops::Range;

#[derive(Clone, Debug, Deserialize)]
pub struct SignedBlock {
    pub root: B256,
    pub parent: B256,
    pub slot: u64,
    /// That of its slot's fork.
    pub digest: FixedBytes<4>,
    pub ssz: Bytes,
    /// Its sidecars of either kind in SSZ, by index. They may be forged, or withheld.
    #[serde(default)]
    pub blobs: Vec<Bytes>,
    #[serde(default)]
    pub columns: Vec<Bytes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Checkpoint {
    pub epoch: u64,
    pub root: B256,
}

#[derive(Clone, Copy, Default)]
pub struct BeaconStatus {
    pub digest: FixedBytes<4>,
    pub has_columns: bool,
    pub finalized: Checkpoint,
    pub head: B256,
    pub head_slot: u64,
}

#[derive(Default)]
pub struct BeaconBlockStore {
    pub status: BeaconStatus,
    pub blocks: B256Map<SignedBlock>,
}

impl BeaconStatus {
    pub fn version(&self) -> u8 {
        1 + u8::from(self.has_columns)
    }

    /// Of a peer's metadata. It rises at Fulu, so that a node asks again, for the columns that it keeps.
    pub fn sequence_number(&self) -> u64 {
        self.has_columns.into()
    }

    /// The second version adds the earliest slot that can be served.
    pub fn encode(&self, version: u8) -> Vec<u8> {
        let Checkpoint { epoch, root } = self.finalized;
        let root = if epoch == 0 { B256::ZERO } else { root };
        let earliest = if version > 1 { &[0; 8][..] } else { &[] };
        let [epoch, slot] = [epoch, self.head_slot].map(u64::to_le_bytes);
        [&self.digest[..], &root[..], &epoch, &self.head[..], &slot, earliest].concat()
    }
}

impl BeaconBlockStore {
    /// The head's chain in these slots, oldest first.
    pub fn range(&self, slots: Range<u64>) -> Vec<SignedBlock> {
        let chain = self.ancestry(self.status.head).filter(|block| slots.contains(&block.slot));
        let mut blocks: Vec<_> = chain.cloned().collect();
        blocks.reverse();
        blocks
    }

    /// From the block itself on.
    pub fn ancestry(&self, root: B256) -> impl Iterator<Item = &SignedBlock> {
        std::iter::successors(self.blocks.get(&root), |block| self.blocks.get(&block.parent))
    }
}
