//! What the fake peer does with a case: as intent, and sealed into bytes.

use alloy_primitives::Bytes;
use dissent_chain::{Case, Genesis, RawBlock, SealedCase};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    pub case: Case,
    /// Whether the case gets new nodes, with its pre-state as their genesis, instead of being
    /// lowered onto the running ones.
    pub own_genesis: bool,
    /// Which node builds a block from the first block's transactions, once they are gossiped.
    pub builder: Option<u8>,
    /// What is sent before each chain is served. Chains past the end of the list get nothing.
    pub dialogues: Vec<Vec<Turn>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    /// The state model picks the message, with this as its seed.
    Steered(u32),
    /// A message by name. It is skipped on a node that is in no state to be sent it.
    Send(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedScript {
    /// Present when the script starts on new nodes. Otherwise it goes on from the one before.
    pub genesis: Option<Arc<Genesis>>,
    pub blocks: Vec<SealedBlock>,
    pub rounds: Vec<Round>,
    /// Stands in for all the rest where the sealer crashed or hung on this.
    pub interrupted: Option<SealedCase>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedBlock {
    /// In parts, since no decoder can take a forged encoding apart.
    pub raw: RawBlock,
    /// What `newPayload` needs beside the block.
    pub requests: Vec<Bytes>,
    pub valid: bool,
    pub forgery: Option<String>,
    /// Where only the body is forged: the valid block with the same hash.
    pub honest_twin: Option<RawBlock>,
}

/// Blocks are given by their index in the script.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Round {
    /// Hold the dialogue, and then serve the chain that ends in `tip` until each node has decided.
    Serve { tip: usize, dialogue: Vec<Turn> },
    /// Gossip the transactions of `like`, have a node build a sibling of it, and have all import that.
    Build { like: usize, builder: u8 },
}

impl Script {
    /// Serves a case as it is, on a genesis of its own.
    pub fn plain(case: Case) -> Self {
        Self { case, own_genesis: true, builder: None, dialogues: Vec::new() }
    }
}
