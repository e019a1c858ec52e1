//! What the fake peer does with a case: as intent, and sealed into bytes.

pub(crate) mod hostile;
pub(crate) mod mutate;
mod round_order;
pub(crate) mod seal;
pub(crate) mod simplify;

use dissent_chain::{Case, Genesis, SealedCase, ServedBlock};
use dissent_eth_peer::wire::eth::USUAL_VERSION;
use dissent_model::Turn;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    pub case: Case,
    /// Whether the case gets new nodes, with its pre-state as their genesis, instead of being
    /// sealed on top of the running ones' chain.
    pub own_genesis: bool,
    pub padding: Padding,
    #[serde(rename = "manner")]
    pub peer: PeerOptions,
    /// Which node builds a block from the first block's transactions, once they are gossiped.
    pub builder: Option<u8>,
    /// What is sent before each chain is served. Chains past the end of the list get nothing.
    pub dialogues: Vec<Vec<Turn>>,
    /// The seed of the requests whose answers are compared at the end.
    #[serde(rename = "questions")]
    pub queries: Option<u32>,
}

/// Empty blocks that make a chain long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Padding {
    /// Before the case's first block.
    pub before: u16,
    /// On top of its first invalid block, or else its last block.
    pub after: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PeerOptions {
    /// The version of eth that the honest peer speaks, or the nearest that a node has.
    pub eth: u8,
    /// Whether the dialogues may hold what makes a node wait for seconds.
    #[serde(rename = "rough")]
    pub may_stall: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedScript {
    /// Present when the script starts on new nodes. Otherwise it goes on from the one before.
    pub genesis: Option<Arc<Genesis>>,
    #[serde(rename = "manner")]
    pub peer: PeerOptions,
    pub blocks: Vec<ServedBlock>,
    pub rounds: Vec<Round>,
    /// A chain on the last head, for an honest peer to offer a node that has stalled or is to be stopped.
    #[serde(rename = "encore")]
    pub recovery_chain: Vec<ServedBlock>,
    /// Stands in for all the rest where the sealer crashed or hung on this.
    pub interrupted: Option<SealedCase>,
}

/// Blocks are given by their index in the script.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Round {
    /// Hold the dialogue, and then serve the chain that ends in `tip` until each node has decided.
    Serve { tip: usize, dialogue: Vec<Turn> },
    /// Gossip the transactions of `like`, have a node build a sibling of it, and have all import that.
    Build { like: usize, builder: u8 },
    /// Hand over the honest original of a forged block.
    #[serde(rename = "twin")]
    Original { of: usize },
    /// Ask the nodes whose head is `tip` about its chain and its state.
    Ask { tip: usize, seed: u32 },
}

impl Default for PeerOptions {
    fn default() -> Self {
        Self { eth: USUAL_VERSION, may_stall: false }
    }
}

impl Padding {
    pub(crate) fn blocks(self) -> usize {
        usize::from(self.before) + usize::from(self.after)
    }
}

impl Script {
    /// Serves a case as it is, on a genesis of its own.
    pub fn from_case(case: Case) -> Self {
        Self {
            case,
            own_genesis: true,
            padding: Padding::default(),
            peer: PeerOptions::default(),
            builder: None,
            dialogues: Vec::new(),
            queries: None,
        }
    }

    pub(crate) fn has_invalid_block(&self) -> bool {
        let keeps_defect = |block: &dissent_chain::case::Block| {
            block.keeps_rejected && block.transactions.iter().any(|tx| tx.defect.is_some())
        };
        self.case.blocks.iter().any(|block| block.forgery.is_some() || keeps_defect(block))
    }

    pub(crate) fn has_dialogue(&self) -> bool {
        self.dialogues.iter().any(|dialogue| !dialogue.is_empty())
    }

    pub(crate) fn make_blocks_valid(&mut self) {
        for block in &mut self.case.blocks {
            (block.forgery, block.keeps_rejected) = (None, false);
        }
    }
}

impl SealedScript {
    pub(crate) fn dialogues(&self) -> impl Iterator<Item = &Vec<Turn>> {
        self.rounds.iter().filter_map(|round| match round {
            Round::Serve { dialogue, .. } => Some(dialogue),
            _ => None,
        })
    }

    /// Its blocks are valid, and it has no dialogue.
    pub(crate) fn is_valid_without_dialogue(&self) -> bool {
        self.blocks.iter().all(|block| block.valid) && self.dialogues().all(Vec::is_empty)
    }
}
