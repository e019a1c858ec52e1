//! The nodes, proofs and ranges of a trie, as a node serves them.

use crate::trie::{Leaf, Trie};
use alloy_primitives::{B256, Bytes};
use alloy_trie::nodes::{BranchNode, ExtensionNode, LeafNode, RlpNode};
use alloy_trie::{Nibbles, TrieMask};

impl Leaf {
    pub fn key(&self) -> B256 {
        B256::from_slice(&self.path.pack())
    }
}

impl Trie {
    pub fn get(&self, key: B256) -> Option<&Leaf> {
        self.range(key).next().filter(|leaf| leaf.key() == key)
    }

    /// The leaves from `origin` on, in order.
    pub fn range(&self, origin: B256) -> impl Iterator<Item = &Leaf> {
        let (origin, mut open, mut at) = (Nibbles::unpack(origin), Vec::new(), self);
        while let Self::Split(split) = at {
            let nibble = usize::from(origin.get_unchecked(open.len()));
            open.push(split.children[nibble + 1..].iter());
            at = &split.children[nibble];
        }
        open.push(std::slice::from_ref(at).iter());
        let leaves = std::iter::from_fn(move || {
            loop {
                match open.last_mut()?.next() {
                    None => drop(open.pop()),
                    Some(Self::Empty) => {}
                    Some(Self::Leaf(leaf)) => return Some(&**leaf),
                    Some(Self::Split(split)) => open.push(split.children.iter()),
                }
            }
        });
        leaves.skip_while(move |leaf| leaf.path < origin)
    }

    /// The nodes that show a key's value, or that it has none.
    pub fn proof(&self, key: B256) -> impl Iterator<Item = Bytes> + use<> {
        self.nodes_toward(Nibbles::unpack(key)).into_iter().map(|(_, node)| node)
    }

    pub fn node(&self, path: Nibbles) -> Option<Bytes> {
        self.nodes_toward(path).pop().filter(|(at, _)| *at == path).map(|(_, node)| node)
    }

    /// Each with its path, from the root down. A node that lies inside its parent is left out.
    pub fn nodes_toward(&self, key: Nibbles) -> Vec<(Nibbles, Bytes)> {
        let (mut nodes, mut at, mut depth) = (Vec::new(), self, 0);
        while let path = key.slice(..depth)
            && let Some(node) = at.encode(path).filter(|it| depth == 0 || it.len() >= 32)
        {
            nodes.push((path, node.into()));
            let Self::Split(split) = at else { break };
            let branch = split.branch(path).0;
            let next = branch.len().max(depth + 1);
            if next > key.len() || !key.starts_with(&branch) {
                break;
            }
            for nibble in (depth..next).map(|it| usize::from(key.get_unchecked(it))) {
                let Self::Split(split) = at else { unreachable!("it leads to that branch") };
                at = &split.children[nibble];
            }
            depth = next;
        }
        nodes
    }

    /// Its highest node, if it lies at `path`.
    fn encode(&self, path: Nibbles) -> Option<Vec<u8>> {
        let split = match self {
            Self::Empty => return None,
            Self::Leaf(leaf) => {
                let node = LeafNode::new(leaf.path.slice(path.len()..), leaf.value.clone());
                return Some(alloy_rlp::encode(node));
            }
            Self::Split(split) => split,
        };
        let (branch, hash) = split.branch(path);
        if branch != path {
            let node = ExtensionNode::new(branch.slice(path.len()..), RlpNode::word_rlp(&hash));
            return Some(alloy_rlp::encode(node));
        }
        let (mut children, mut mask) = (Vec::new(), TrieMask::default());
        for (nibble, child) in (0..).zip(&split.children) {
            if let Some(child) = child.reference(path.join(&Nibbles::from_nibbles([nibble]))) {
                children.push(child);
                mask.set_bit(nibble);
            }
        }
        Some(alloy_rlp::encode(BranchNode::new(children, mask)))
    }

    /// What its parent holds of it.
    fn reference(&self, path: Nibbles) -> Option<RlpNode> {
        if let Self::Split(split) = self
            && let (branch, hash) = split.branch(path)
            && branch == path
        {
            return Some(RlpNode::word_rlp(&hash));
        }
        self.encode(path).map(|node| RlpNode::from_rlp(&node))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloy_primitives::keccak256;
    use alloy_trie::proof::verify_proof;
    use std::collections::BTreeMap;

    /// They share up to eleven nibbles, so that there are extensions and leaves inside their parents.
    fn key(number: u32) -> B256 {
        let mut key = keccak256(number.to_be_bytes());
        let shared = usize::from(key[31] % 6);
        key[..shared].fill(0x11);
        key
    }

    #[test]
    fn every_proof_verifies_and_every_range_holds_the_leaves_from_its_origin() {
        let (mut trie, mut leaves) = (Trie::default(), BTreeMap::new());
        for count in 0..120_u32 {
            for key in (0..count + 8).map(key) {
                let (proof, value) = (Vec::from_iter(trie.proof(key)), leaves.get(&key).cloned());
                assert_eq!(trie.get(key).map(|leaf| leaf.value.clone()), value);
                verify_proof(trie.root(), Nibbles::unpack(key), value, &proof).unwrap();
                assert!(trie.range(key).map(Leaf::key).eq(leaves.range(key..).map(|it| *it.0)));
                for (path, node) in trie.nodes_toward(Nibbles::unpack(key)) {
                    assert_eq!(trie.node(path), Some(node));
                }
            }
            let value = vec![1; 1 + 40 * (count as usize % 2)];
            trie.set(key(count), Some(value.clone()));
            leaves.insert(key(count), value);
        }
    }
}
