//! One node builds a block, and all nodes import it.

use super::{accepted_chain, serve};
use crate::devnet::{Devnet, RoundResult};
use crate::node::building::{self, Built};
use crate::node::deliver;
use alloy_consensus::Header;
use dissent_chain::ServedBlock;
use dissent_diff::ClientFailure;
use dissent_eth_node::Violation;
use dissent_eth_peer::ChainBlock;
use dissent_oracle::{Check, ClientResult, InconclusiveReason, Property};
use std::sync::Arc;

dissent_oracle::properties! {
    NO_BUILD = Property::new("no-build", "builds no block on its head");
    BUILT_ATTRIBUTES = Property::new("built-attributes", "builds a block with another {} than asked");
    BUILT_HASH = Property::new("built-hash", "the hash of a block that it built");
}

pub(crate) fn play(devnet: &mut Devnet, like: &Arc<ChainBlock>, builder: u8) -> RoundResult {
    let envelopes = building::gossipable(like);
    devnet.each(|node| building::gossip(node, &envelopes))?;
    devnet.count("gossiped", envelopes.len() as u64);
    let Some(index) = usize::from(builder).checked_rem(devnet.nodes.len()) else { return Ok(()) };
    let name = devnet.nodes[index].name.clone();
    let built = building::build(&mut devnet.nodes[index], like, &envelopes);
    let built = built.map_err(|error| ClientFailure { client: name.clone(), error })?;
    let is_refused = !matches!(built, Built::Block(..));
    devnet.counters.add(&["clients", &name, "builds_refused"], is_refused.into());
    let blame = |devnet: &mut Devnet, cause, detail: &str| {
        let parent = like.parent.as_ref().unwrap_or(like);
        devnet.vote_and_record(
            Check::Building,
            devnet.mismatch(Violation::by(&name, cause, detail), parent),
        );
        Ok(())
    };
    let (payload, asked) = match built {
        Built::Block(payload, asked) => (payload, asked),
        Built::Refused(detail) => return blame(devnet, NO_BUILD.cause(), &detail),
        Built::Excused => {
            devnet.report.note(&name, Check::Building, InconclusiveReason::BuildRefused);
            return Ok(());
        }
    };
    devnet.report.note(&name, Check::Building, ClientResult::Passed);
    devnet.count("blocks_built", 1);
    devnet.count("built_transactions", payload.execution.v1.transactions.len() as u64);
    let (raw, claimed) = (payload.block(), payload.execution.v1.block_hash);
    if let Some((field, detail)) = ignored(&asked, &raw.decode_header().unwrap_or_default()) {
        return blame(devnet, BUILT_ATTRIBUTES.about(field), &detail);
    }
    if raw.hash() != claimed {
        let detail = format!("{claimed}, for a block whose hash is {}", raw.hash());
        return blame(devnet, BUILT_HASH.cause(), &detail);
    }
    let requests = payload.requests.unwrap_or_default();
    let block = devnet.add(&ServedBlock::honest(raw, asked.parent_hash, requests))?;
    let branch = devnet.offer(&block);
    let votes = devnet.each(|node| deliver::import(node, std::slice::from_ref(&block)))?;
    serve::compare_verdicts(devnet, &branch, &votes)?;
    accepted_chain::check(devnet, &branch, &votes)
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
