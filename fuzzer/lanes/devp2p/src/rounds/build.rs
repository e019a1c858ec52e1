//! One node builds a block, and all nodes import it.

use super::{accepted_chain, serve};
use crate::devnet::{Devnet, RoundResult};
use crate::node::building::{self, Built};
use crate::node::deliver;
use dissent_chain::ServedBlock;
use dissent_diff::ClientFailure;
use dissent_eth_node::Violation;
use dissent_eth_node::properties::{NO_BUILD, wrong_build};
use dissent_eth_peer::ChainBlock;
use dissent_oracle::{Check, ClientResult, InconclusiveReason};
use std::sync::Arc;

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
    if let Some((cause, detail)) = wrong_build(&asked, &payload) {
        return blame(devnet, cause, &detail);
    }
    let (raw, requests) = (payload.block(), payload.requests.unwrap_or_default());
    let block = devnet.add(&ServedBlock::honest(raw, asked.parent_hash, requests))?;
    let branch = devnet.offer(&block);
    let votes = devnet.each(|node| deliver::import(node, std::slice::from_ref(&block)))?;
    serve::compare_verdicts(devnet, &branch, &votes)?;
    accepted_chain::check(devnet, &branch, &votes)
}
