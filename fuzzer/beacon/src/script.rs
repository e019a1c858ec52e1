//! The lane's input. Every value of these types can be played.

use alloy_primitives::Bytes;
use dissent_chain::Fork;
use dissent_model::Turn;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Script {
    pub(crate) fork: Fork,
    pub(crate) chain: Chain,
    pub(crate) live: Live,
    /// The features that it was the first to reach, so that resuming need not run it again.
    pub(crate) news: Vec<u32>,
}

/// Blocks on an unusual pre-state. The specification's adapter draws the details from the seeds.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub(crate) struct Chain {
    pub(crate) slot: u16,
    pub(crate) oddities: Vec<u32>,
    pub(crate) blocks: Vec<Block>,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(crate) struct Block {
    pub(crate) seed: u32,
    pub(crate) skipped_slots: u8,
    pub(crate) voting_percent: u8,
    pub(crate) forged: bool,
    pub(crate) operations: Vec<Operation>,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(crate) struct Operation {
    pub(crate) seed: u32,
    pub(crate) forged: bool,
}

/// What is done to a node. Its messages are signed for the clock, so they are never stored as bytes.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub(crate) struct Live {
    /// How the first peer of a new node lies in its ranges.
    pub(crate) opening: Option<Opening>,
    pub(crate) dialogue: Vec<Turn>,
    /// How many more epochs the honest chain must then finalise.
    pub(crate) finalises: u8,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(crate) struct Opening {
    pub(crate) forgery: String,
    pub(crate) variant: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedScript {
    pub(crate) fork: Fork,
    pub(crate) chain: Option<SealedChain>,
    pub(crate) live: Live,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SealedChain {
    fork: String,
    /// What differs from the minimal configuration.
    config: BTreeMap<String, u64>,
    state: Bytes,
    pub(crate) blocks: Vec<SealedBlock>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SealedBlock {
    ssz: Bytes,
    pub(crate) forgery: Option<String>,
}

impl Live {
    pub(crate) fn is_empty(&self) -> bool {
        self.opening.is_none() && self.dialogue.is_empty() && self.finalises == 0
    }
}

impl Script {
    /// Honest blocks across an epoch's end, and an honest run until one more epoch is final.
    pub fn honest(fork: Fork) -> Self {
        let block = |seed| Block {
            seed,
            skipped_slots: 1,
            voting_percent: 100,
            forged: false,
            operations: Vec::new(),
        };
        let chain = Chain { slot: 20, oddities: Vec::new(), blocks: (0..3).map(block).collect() };
        Self { fork, chain, live: Live { finalises: 1, ..Live::default() }, news: Vec::new() }
    }
}
