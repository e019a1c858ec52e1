//! What the fake peer does with a case: as intent, and sealed into bytes.

use crate::wire::eth::USUAL_VERSION;
pub use dissent_chain::ServedBlock as SealedBlock;
use dissent_chain::{Case, Genesis, SealedCase};
pub use dissent_model::Turn;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    pub case: Case,
    /// Whether the case gets new nodes, with its pre-state as their genesis, instead of being
    /// lowered onto the running ones.
    pub own_genesis: bool,
    pub padding: Padding,
    pub manner: Manner,
    /// Which node builds a block from the first block's transactions, once they are gossiped.
    pub builder: Option<u8>,
    /// What is sent before each chain is served. Chains past the end of the list get nothing.
    pub dialogues: Vec<Vec<Turn>>,
    /// The seed of the requests whose answers are compared at the end.
    pub questions: Option<u32>,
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
pub struct Manner {
    /// The version of eth that the honest peer speaks, or the nearest that a node has.
    pub eth: u8,
    /// Whether the dialogues may hold what makes a node wait for seconds.
    pub rough: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedScript {
    /// Present when the script starts on new nodes. Otherwise it goes on from the one before.
    pub genesis: Option<Arc<Genesis>>,
    pub manner: Manner,
    pub blocks: Vec<SealedBlock>,
    pub rounds: Vec<Round>,
    /// A chain on the last head, for an honest peer to offer a node that has stalled or is to be stopped.
    pub encore: Vec<SealedBlock>,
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
    /// Hand over the honest twin of a forged block.
    Twin { of: usize },
    /// Ask the nodes whose head is `tip` about its chain and its state.
    Ask { tip: usize, seed: u32 },
}

impl Round {
    pub(crate) fn dialogue(&self) -> Option<Vec<Turn>> {
        if let Self::Serve { dialogue, .. } = self { Some(dialogue.clone()) } else { None }
    }
}

impl Default for Manner {
    fn default() -> Self {
        Self { eth: USUAL_VERSION, rough: false }
    }
}

impl Padding {
    pub(crate) fn blocks(self) -> usize {
        usize::from(self.before) + usize::from(self.after)
    }
}

impl Script {
    /// Serves a case as it is, on a genesis of its own.
    pub fn plain(case: Case) -> Self {
        let (padding, manner, dialogues) = Default::default();
        Self { case, own_genesis: true, padding, manner, builder: None, dialogues, questions: None }
    }

    pub(crate) fn has_invalid_block(&self) -> bool {
        let keeps_defect = |block: &dissent_chain::case::Block| {
            block.keeps_rejected && block.transactions.iter().any(|tx| tx.defect.is_some())
        };
        self.case.blocks.iter().any(|block| block.forgery.is_some() || keeps_defect(block))
    }

    pub(crate) fn make_blocks_valid(&mut self) {
        self.case
            .blocks
            .iter_mut()
            .for_each(|block| (block.forgery, block.keeps_rejected) = (None, false));
    }
}

impl SealedScript {
    /// Its blocks are valid, and it has no dialogue.
    pub(crate) fn is_plain(&self) -> bool {
        let talks =
            |round: &Round| matches!(round, Round::Serve { dialogue, .. } if !dialogue.is_empty());
        self.blocks.iter().all(|block| block.valid) && !self.rounds.iter().any(talks)
    }
}
