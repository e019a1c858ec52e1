//! Forged answers to a node that syncs by range. To add one, list it in [`FORGERIES`].
//!
//! A node may do anything with such a peer, as long as it takes no invalid block, and then syncs from
//! an honest one.

use crate::{BeaconBlockStore, SignedBlock};
use alloy_primitives::Bytes;
use fastrand::Rng;

/// Takes the honest answer, which is not empty.
type ForgeRange = fn(&mut Vec<SignedBlock>, &BeaconBlockStore, &mut Rng);

pub struct RangeForgery {
    pub name: &'static str,
    pub(crate) apply: ForgeRange,
    /// What it serves for each sidecar, by range or by root.
    pub(crate) sidecar: fn(&Bytes) -> Option<Bytes>,
}

/// Its block off the honest chain has a wrong state root. The others get a valid one.
pub const INVALID: &str = "range:invalid";

/// With these, a node gets no block's data.
pub const WITHOUT_DATA: [&str; 2] = ["range:withheld-data", "range:forged-data"];

pub const FORGERIES: &[RangeForgery] = &[
    forgery("range:gap", |blocks, _, rng| drop(blocks.remove(rng.usize(..blocks.len())))),
    forgery("range:repeat", |blocks, _, rng| {
        let at = rng.usize(..blocks.len());
        blocks.insert(at, blocks[at].clone());
    }),
    forgery("range:reordered", |blocks, _, rng| rng.shuffle(blocks)),
    forgery("range:empty", |blocks, _, _| blocks.clear()),
    forgery("range:unasked", |blocks, store, _| {
        blocks.extend(store.blocks.get(&store.status.head).cloned())
    }),
    forgery(INVALID, |blocks, store, _| end_off_the_chain(blocks, store)),
    forgery("range:fork", |blocks, store, _| {
        let parents: Vec<_> = blocks.iter().map(|block| block.parent).collect();
        let children = store.blocks.values().filter(|block| parents.contains(&block.parent));
        *blocks = children.cloned().collect();
        blocks.sort_by_key(|block| block.slot);
    }),
    RangeForgery { sidecar: |_| None, ..forgery(WITHOUT_DATA[0], |_, _, _| {}) },
    RangeForgery { sidecar: with_other_data, ..forgery(WITHOUT_DATA[1], |_, _, _| {}) },
];

const fn forgery(name: &'static str, apply: ForgeRange) -> RangeForgery {
    RangeForgery { name, apply, sidecar: |honest| Some(honest.clone()) }
}

/// The middle of either kind of sidecar lies in its blob or its cells.
fn with_other_data(sidecar: &Bytes) -> Option<Bytes> {
    let mut forged = sidecar.to_vec();
    forged[sidecar.len() / 2] ^= 1;
    Some(forged.into())
}

/// The answer stays one chain, so that a node has to run its last block to refuse it.
fn end_off_the_chain(blocks: &mut Vec<SignedBlock>, store: &BeaconBlockStore) {
    for index in 0..blocks.len() {
        let SignedBlock { root, parent, .. } = blocks[index];
        let is_sibling = |block: &&SignedBlock| block.parent == parent && block.root != root;
        if let Some(sibling) = store.blocks.values().find(is_sibling) {
            blocks.splice(index.., [sibling.clone()]);
            return;
        }
    }
}
