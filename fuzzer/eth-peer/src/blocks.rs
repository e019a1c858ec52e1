//! The blocks that the fake peer can serve.

use crate::Payload;
use crate::wire::eth::HeaderQuery;
use alloy_consensus::{Header, TxEnvelope};
use alloy_eips::BlockHashOrNumber;
use alloy_primitives::map::B256Map;
use alloy_primitives::{B256, Bytes};
use anyhow::{Context, Result};
use dissent_chain::{RawBlock, ServedBlock};
use dissent_seal::forgery::{FORGERIES, INVALID_PARENT};
use itertools::Itertools;
use std::iter::successors;
use std::sync::Arc;

#[derive(Debug)]
pub struct ChainBlock {
    pub hash: B256,
    pub parent: Option<Arc<ChainBlock>>,
    /// Its place in its chain, whatever its header says.
    pub height: u64,
    pub raw: RawBlock,
    pub requests: Vec<Bytes>,
    pub forgery: Option<String>,
    /// Where only the body is forged: the valid block with the same hash.
    pub honest_original: Option<RawBlock>,
    pub valid: bool,
}

impl ChainBlock {
    /// The block, then its parent, and so on to genesis.
    pub fn ancestry(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        successors(Some(self), |block| block.parent.as_ref())
    }

    /// The blocks of its chain that are higher than `height`, oldest first.
    pub fn above(self: &Arc<Self>, height: u64) -> Vec<Arc<Self>> {
        let mut blocks = self.ancestry().take_while(|it| it.height > height).cloned().collect_vec();
        blocks.reverse();
        blocks
    }

    /// Empty, if it is forged so that it does not decode.
    pub fn header(&self) -> Header {
        self.raw.decode_header().unwrap_or_default()
    }

    /// Nothing but running it, or an ancestor, can show it to be invalid.
    pub fn is_well_formed(&self) -> bool {
        let takes_execution = |name: &str| {
            FORGERIES.iter().any(|forgery| forgery.name == name && forgery.takes_execution)
        };
        let decodes =
            |transaction: &Bytes| alloy_rlp::decode_exact::<TxEnvelope>(transaction).is_ok();
        self.forgery.as_deref().is_none_or(|name| name == INVALID_PARENT || takes_execution(name))
            && (self.valid || self.raw.transactions.iter().all(decodes))
    }

    /// The blocks of its chain that are not in the chain of `other`, oldest first.
    pub fn not_in(self: &Arc<Self>, other: &Arc<Self>) -> Vec<Arc<Self>> {
        let mut theirs = other.ancestry().skip_while(|block| block.height > self.height);
        let is_own = |block: &&Arc<Self>| {
            block.height > other.height || theirs.next().is_none_or(|it| it.hash != block.hash)
        };
        let mut own: Vec<_> = self.ancestry().take_while(is_own).cloned().collect();
        own.reverse();
        own
    }

    /// Nothing, if a payload cannot carry it.
    pub fn payload(&self) -> Option<Payload> {
        Payload::of(&self.raw, &self.requests)
    }

    /// With another number, a node may look for its parent in vain.
    pub fn follows_its_parent(&self) -> bool {
        self.raw.decode_header().is_ok_and(|header| header.number == self.height)
    }

    /// Any other, such as a body that matches no header, a node refuses by just not taking it.
    pub fn can_get_a_verdict(&self) -> bool {
        self.follows_its_parent() && (self.payload().is_some() || self.is_well_formed())
    }

    /// The oldest invalid block of its chain, which is what makes the others invalid.
    pub fn first_invalid(self: &Arc<Self>) -> Option<&Arc<Self>> {
        self.ancestry().take_while(|block| !block.valid).last()
    }
}

#[derive(Clone)]
pub struct BlockStore {
    pub genesis: Arc<ChainBlock>,
    blocks: B256Map<Arc<ChainBlock>>,
}

impl BlockStore {
    pub fn new(genesis: &Header) -> Self {
        let (hash, raw) = (genesis.hash_slow(), RawBlock::empty(genesis));
        let genesis = Arc::new(ChainBlock {
            hash,
            parent: None,
            height: 0,
            raw,
            requests: Vec::new(),
            forgery: None,
            honest_original: None,
            valid: true,
        });
        Self { blocks: [(hash, genesis.clone())].into_iter().collect(), genesis }
    }

    pub fn add(&mut self, sealed: &ServedBlock) -> Result<Arc<ChainBlock>> {
        let raw = sealed.raw.clone();
        let parent = self.get(sealed.parent);
        let parent =
            parent.context("a script's block has no parent; replay the whole finding")?.clone();
        let block = Arc::new(ChainBlock {
            hash: raw.hash(),
            height: parent.height + 1,
            parent: Some(parent),
            raw,
            requests: sealed.requests.clone(),
            forgery: sealed.forgery.clone(),
            honest_original: sealed
                .honest_original
                .clone()
                .filter(|original| original.header == sealed.raw.header),
            valid: sealed.valid,
        });
        self.blocks.insert(block.hash, block.clone());
        Ok(block)
    }

    pub fn get(&self, hash: B256) -> Option<&Arc<ChainBlock>> {
        self.blocks.get(&hash)
    }

    /// Numbers count along the chain that ends in `tip`.
    pub fn headers(&self, query: &HeaderQuery, tip: &Arc<ChainBlock>) -> Vec<Arc<ChainBlock>> {
        let (start, tip) = match query.start {
            BlockHashOrNumber::Number(number) => (number, tip),
            BlockHashOrNumber::Hash(hash) => match self.get(hash) {
                Some(block) if !query.reverse && tip.ancestry().any(|known| known.hash == hash) => {
                    (block.height, tip)
                }
                Some(block) => (block.height, block),
                None => return Vec::new(),
            },
        };
        let newest_first: Vec<_> = tip.ancestry().collect();
        let stride = query.skip.saturating_add(1);
        let heights = successors(Some(start), |&at| {
            if query.reverse { at.checked_sub(stride) } else { at.checked_add(stride) }
        });
        let at = |height| Some(Arc::clone(newest_first[tip.height.checked_sub(height)? as usize]));
        heights.map_while(at).take(query.limit.try_into().unwrap_or(usize::MAX)).collect()
    }
}
