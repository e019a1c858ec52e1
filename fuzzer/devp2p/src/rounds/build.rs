//! A block that one node builds, all import.

use crate::devnet::{Devnet, Notes, Trouble};
use crate::library::Block;
use crate::properties::Breach;
use crate::script::SealedBlock;
use crate::{LANE, gossip, settle};
use dissent_evm::Failure;

use std::sync::Arc;

impl Devnet {
    pub(crate) fn build(
        &mut self,
        like: &Arc<Block>,
        builder: u8,
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        let envelopes = gossip::gossipable(like);
        self.each(|node| gossip::gossip(node, &envelopes))?;
        notes.tally.add(&["lanes", LANE, "gossiped"], envelopes.len() as u64);
        let Some(index) = usize::from(builder).checked_rem(self.nodes.len()) else { return Ok(()) };
        let builder = &mut self.nodes[index];
        let name = builder.name.clone();
        let built = gossip::build(builder, like, &envelopes)
            .map_err(|fault| Trouble::Failure(Failure { client: name.clone(), fault }))?;
        let Ok(payload) = built else {
            notes.tally.add(&["clients", &name, "builds_refused"], 1);
            return Ok(());
        };
        notes.tally.add(&["lanes", LANE, "blocks_built"], 1);
        notes.tally.add(
            &["lanes", LANE, "built_transactions"],
            payload.execution.transactions.len() as u64,
        );

        let (raw, requests) = (payload.block(), payload.requests.unwrap_or_default());
        let parent = raw.decode_header().unwrap_or_default().parent_hash;
        let block = self.add(&SealedBlock::honest(raw, parent, requests))?;
        if block.hash != payload.execution.block_hash {
            let words = format!(
                "{}, for a block whose hash is {}",
                payload.execution.block_hash, block.hash
            );
            return self.judge(
                Breach::by(&name, "the hash of a block that it built".into(), &words),
                &block,
                notes,
            );
        }
        let fresh = self.offer(&block);
        let answers = self.each(|node| settle::import(node, &block))?;
        self.compare_verdicts(&block, &fresh, &answers, notes)?;
        self.compare_chains(&block, &fresh, &answers, notes)
    }
}
