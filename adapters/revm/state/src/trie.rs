//! Roots from `alloy-trie`'s hash builder, which Reth uses, at a cost that grows with the changes alone.
//!
//! Leaves are kept by the nibbles of their hashed keys, and each subtree remembers the hash that the
//! builder gave it. The builder does all the encoding, as it does over Reth's stored branch nodes.

use alloy_primitives::B256;
use alloy_trie::{HashBuilder, Nibbles};
use std::sync::{Arc, OnceLock};

/// Clones share their subtrees.
#[derive(Clone, Default)]
pub enum Trie {
    #[default]
    Empty,
    Leaf(Arc<Leaf>),
    /// It holds at least two leaves.
    Split(Arc<Split>),
}

pub struct Leaf {
    pub(crate) path: Nibbles,
    pub value: Vec<u8>,
    /// An account's own trie, which a peer asks for by the account's hash.
    pub storage: Trie,
}

#[derive(Clone, Default)]
pub struct Split {
    pub(crate) children: [Trie; 16],
    /// The path and hash of the highest branch node in it. That is never short enough to be inlined,
    /// which takes hashed keys that share 200 bits.
    branch: OnceLock<(Nibbles, B256)>,
}

impl Trie {
    /// No value removes the key.
    pub(crate) fn set(&mut self, hashed_key: B256, value: Option<Vec<u8>>) {
        self.set_account(hashed_key, value, Self::Empty);
    }

    pub(crate) fn set_account(&mut self, hashed_key: B256, value: Option<Vec<u8>>, storage: Self) {
        let path = Nibbles::unpack(hashed_key);
        self.set_below(0, path, value.map(|value| Leaf { path, value, storage }.into()));
    }

    pub fn root(&self) -> B256 {
        let mut builder = HashBuilder::default();
        self.add_to(&mut builder, Nibbles::default(), 0);
        builder.root()
    }

    fn set_below(&mut self, depth: usize, path: Nibbles, value: Option<Arc<Leaf>>) {
        match self {
            Self::Leaf(leaf) if leaf.path != path => {
                let mut split = Split::default();
                let nibble = usize::from(leaf.path.get_unchecked(depth));
                split.children[nibble] = Self::Leaf(leaf.clone());
                *self = Self::Split(split.into());
                self.set_below(depth, path, value);
            }
            Self::Empty | Self::Leaf(_) => *self = value.map_or(Self::Empty, Self::Leaf),
            Self::Split(split) => {
                let split = Arc::make_mut(split);
                split.branch.take();
                split.children[usize::from(path.get_unchecked(depth))].set_below(
                    depth + 1,
                    path,
                    value,
                );
                if let Some((_, leaf @ Self::Leaf(_))) = split.only_child() {
                    *self = leaf.clone();
                }
            }
        }
    }

    /// It lies at `path`, and the builder's trie starts `skipped` nibbles down.
    fn add_to(&self, builder: &mut HashBuilder, path: Nibbles, skipped: usize) {
        match self {
            Self::Empty => {}
            Self::Leaf(leaf) => builder.add_leaf(leaf.path.slice(skipped..), &leaf.value),
            Self::Split(split) => {
                let (path, hash) = split.branch(path);
                builder.add_branch(path.slice(skipped..), hash, false);
            }
        }
    }
}

impl Split {
    fn only_child(&self) -> Option<(u8, &Trie)> {
        let mut present =
            (0..).zip(&self.children).filter(|(_, child)| !matches!(child, Trie::Empty));
        present.next().filter(|_| present.next().is_none())
    }

    pub(crate) fn branch(&self, path: Nibbles) -> (Nibbles, B256) {
        let below = |nibble| path.join(&Nibbles::from_nibbles([nibble]));
        *self.branch.get_or_init(|| {
            if let Some((nibble, Trie::Split(child))) = self.only_child() {
                return child.branch(below(nibble));
            }
            let mut builder = HashBuilder::default();
            for (nibble, child) in (0..).zip(&self.children) {
                child.add_to(&mut builder, below(nibble), path.len());
            }
            (path, builder.root())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloy_primitives::{U256, keccak256};
    use alloy_trie::root::storage_root;
    use std::collections::BTreeMap;

    #[test]
    fn its_root_is_that_of_all_its_leaves_as_they_come_and_go() {
        let (mut trie, mut leaves) = (Trie::default(), BTreeMap::new());
        assert_eq!(trie.root(), alloy_trie::EMPTY_ROOT_HASH);
        for step in 0..5_000_u32 {
            // A few keys, which share up to eleven nibbles.
            let (random, mut key) = (keccak256(step.to_be_bytes()), B256::ZERO);
            key[usize::from(random[0] % 6)] = [0x00, 0x01, 0x10][usize::from(random[1] % 3)];
            let keeps = u32::from(random[2]) < step / 100 % 4 * 60;
            let value = keeps.then(|| U256::from(random[3]) + U256::ONE);
            trie.set(key, value.map(alloy_rlp::encode));
            leaves.remove(&key);
            leaves.extend(value.map(|value| (key, value)));
            assert_eq!(trie.root(), storage_root(leaves.clone()), "step {step}");
        }
    }

    #[test]
    fn a_write_leaves_the_other_subtrees_shared_with_the_earlier_state() {
        let mut before = Trie::default();
        (0..4_000_u32).for_each(|key| before.set(keccak256(key.to_be_bytes()), Some(vec![1])));
        let mut after = before.clone();
        after.set(B256::ZERO, Some(vec![1]));
        let (Trie::Split(before), Trie::Split(after)) = (before, after) else { panic!("no split") };
        let is_shared = |pair: &(&Trie, &Trie)| matches!(pair, (Trie::Split(old), Trie::Split(new)) if Arc::ptr_eq(old, new));
        assert_eq!(before.children.iter().zip(&after.children).filter(is_shared).count(), 15);
    }
}
