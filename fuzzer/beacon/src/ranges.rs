//! Lies in the answer to a node that syncs by range. To add one, list it in [`FORGERIES`].
//!
//! A node may do anything with such a peer, as long as it takes no invalid block, and then syncs from
//! an honest one.

use crate::library::{Block, Library};
use fastrand::Rng;

pub(crate) struct Forgery {
    pub(crate) name: &'static str,
    /// Takes the honest answer, which is not empty.
    pub(crate) apply: fn(&mut Vec<Block>, &Library, &mut Rng),
}

/// Its block off the honest chain has a wrong state root. The others get a valid one.
pub(crate) const INVALID: &str = "range:invalid";

pub(crate) const FORGERIES: &[Forgery] = &[
    Forgery {
        name: "range:gap",
        apply: |blocks, _, rng| drop(blocks.remove(rng.usize(..blocks.len()))),
    },
    Forgery {
        name: "range:repeat",
        apply: |blocks, _, rng| {
            let at = rng.usize(..blocks.len());
            blocks.insert(at, blocks[at].clone());
        },
    },
    Forgery { name: "range:reordered", apply: |blocks, _, rng| rng.shuffle(blocks) },
    Forgery { name: "range:empty", apply: |blocks, _, _| blocks.clear() },
    Forgery {
        name: "range:unasked",
        apply: |blocks, library, _| {
            blocks.extend(library.blocks.get(&library.status.head).cloned())
        },
    },
    Forgery { name: INVALID, apply: |blocks, library, _| end_off_the_chain(blocks, library) },
    Forgery {
        name: "range:fork",
        apply: |blocks, library, _| {
            let parents: Vec<_> = blocks.iter().map(|block| block.parent).collect();
            *blocks = library
                .blocks
                .values()
                .filter(|block| parents.contains(&block.parent))
                .cloned()
                .collect();
            blocks.sort_by_key(|block| block.slot);
        },
    },
];

/// The answer stays one chain, so that a node has to run its last block to refuse it.
fn end_off_the_chain(blocks: &mut Vec<Block>, library: &Library) {
    for index in 0..blocks.len() {
        let Block { root, parent, .. } = blocks[index];
        let is_sibling = |block: &&Block| block.parent == parent && block.root != root;
        if let Some(sibling) = library.blocks.values().find(is_sibling) {
            blocks.splice(index.., [sibling.clone()]);
            return;
        }
    }
}
