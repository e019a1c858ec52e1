//! What a node has answered of the chain on offer.

use alloy_primitives::B256;
use alloy_primitives::map::B256Map;
use dissent_eth_peer::{BlockStatus, ChainBlock, EngineAnswer};
use std::sync::Arc;

#[derive(Default)]
pub struct AnswerLog {
    /// The node's last word on each block.
    pub(super) last: B256Map<BlockStatus>,
    /// Every verdict that it has given, also those that it took back.
    verdicts: Vec<(B256, BlockStatus)>,
    /// It has been told to make the tip its head.
    pub(super) was_told_tip: bool,
    /// It has called a valid block valid that `newPayload` gave it.
    pub(super) took_a_payload: bool,
    /// Its answers on blocks of any chain, until a lane takes them to be judged.
    pub unjudged: Vec<(Arc<ChainBlock>, EngineAnswer)>,
    /// The invalid blocks that it called valid only once another chain was on offer.
    pub accepted_late: Vec<Arc<ChainBlock>>,
}

impl AnswerLog {
    pub(super) fn begin_chain(&mut self) {
        (self.was_told_tip, self.took_a_payload) = (false, false);
        self.last.clear();
        self.verdicts.clear();
    }

    pub(super) fn note(&mut self, block: &Arc<ChainBlock>, answer: EngineAnswer) -> BlockStatus {
        let status = answer.status.clone();
        if matches!(status, BlockStatus::Valid | BlockStatus::Invalid(_) | BlockStatus::Refused(_))
        {
            self.verdicts.push((block.hash, status.clone()));
        }
        self.last.insert(block.hash, status.clone());
        self.unjudged.extend((status != BlockStatus::Undecided).then(|| (block.clone(), answer)));
        status
    }

    pub(super) fn has_undecided(&self) -> bool {
        self.last.values().any(|status| *status == BlockStatus::Undecided)
    }

    pub fn has_accepted(&self, block: B256) -> bool {
        self.verdicts.contains(&(block, BlockStatus::Valid))
    }

    pub fn has_rejected(&self, block: B256) -> bool {
        self.verdicts.iter().any(|(hash, status)| *hash == block && *status != BlockStatus::Valid)
    }

    /// Its reason, if it has ever rejected a valid block of the chain that ends in `tip`.
    pub fn rejection_of_a_valid_block(&self, tip: &Arc<ChainBlock>) -> Option<String> {
        self.verdicts.iter().find_map(|(hash, status)| match status {
            BlockStatus::Invalid(reason) | BlockStatus::Refused(reason) => {
                tip.ancestry().any(|it| it.valid && it.hash == *hash).then(|| reason.clone())
            }
            _ => None,
        })
    }
}
