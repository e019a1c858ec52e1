//! What Reth keeps around revm: accounts, and the roots over them from `alloy-trie`.
//!
//! This is a crate of its own so that it gets no edge counters. The shape of a map or a trie says
//! nothing about the EVM, and would fill the corpus with cases that differ only in size.

mod proof;
mod receipts;
mod trie;
mod world;

pub use receipts::block_roots;
pub use trie::{Leaf, Trie};
pub use world::{BlockView, World};
