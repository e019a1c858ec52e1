//! A block that one node builds, all import.

use crate::devnet::{Devnet, Notes, Trouble};
use crate::gossip::{self, Built};
use crate::library::Block;
use crate::properties::{BUILT_ATTRIBUTES, BUILT_HASH, Breach, NO_BUILD};
use crate::script::SealedBlock;
use crate::{LANE, hand_over};
use alloy_consensus::Header;
use dissent_evm::Failure;
use dissent_oracle::{Cause, Check, ClientResult, Reason};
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
            .map_err(|fault| Failure { client: name.clone(), fault })?;
        notes.tally.add(&["clients", &name, "builds_refused"], (!built.is_block()).into());
        let (payload, asked) = match built {
            Built::Block(payload, asked) => (payload, asked),
            Built::Refused(says) => {
                self.builder_failed(&name, NO_BUILD.cause(), &says, like, notes);
                return Ok(());
            }
            Built::Excused => {
                notes.report.note(&name, Check::Building, Reason::BuildRefused);
                return Ok(());
            }
        };
        notes.report.note(&name, Check::Building, ClientResult::Passed);
        notes.tally.add(&["lanes", LANE, "blocks_built"], 1);
        notes.tally.add(
            &["lanes", LANE, "built_transactions"],
            payload.execution.transactions.len() as u64,
        );

        let (raw, claimed) = (payload.block(), payload.execution.block_hash);
        if let Some((field, says)) = ignored(&asked, &raw.decode_header().unwrap_or_default()) {
            self.builder_failed(&name, BUILT_ATTRIBUTES.about(field), &says, like, notes);
            return Ok(());
        }
        if raw.hash() != claimed {
            let says = format!("{claimed}, for a block whose hash is {}", raw.hash());
            self.builder_failed(&name, BUILT_HASH.cause(), &says, like, notes);
            return Ok(());
        }
        let requests = payload.requests.unwrap_or_default();
        let block = self.add(&SealedBlock::honest(raw, asked.parent_hash, requests))?;
        let fresh = self.offer(&block);
        let votes = self.each(|node| hand_over::import(node, std::slice::from_ref(&block)))?;
        self.compare_verdicts(&block, &fresh, &votes, notes)?;
        self.compare_chains(&block, &fresh, &votes, notes)
    }

    fn builder_failed(
        &self,
        node: &str,
        cause: Cause,
        says: &str,
        like: &Arc<Block>,
        notes: &mut Notes,
    ) {
        let parent = like.parent.as_ref().unwrap_or(like);
        let dispute = Breach::by(node, cause, says).dispute(parent, &self.genesis);
        self.judge(Check::Building, dispute, notes);
    }
}

/// The first attribute that a built block does not have as asked. A node may choose its own coinbase.
fn ignored(asked: &Header, built: &Header) -> Option<(&'static str, String)> {
    let fields = |header: &Header| {
        [
            ("parentHash", header.parent_hash.to_string()),
            ("timestamp", header.timestamp.to_string()),
            ("prevRandao", header.mix_hash.to_string()),
        ]
    };
    let mut pairs = fields(asked).into_iter().zip(fields(built));
    let ((field, asked), (_, built)) = pairs.find(|(asked, built)| asked != built)?;
    Some((field, format!("{built}, in place of {asked}")))
}
