//! Serving a chain or an honest original, and comparing the nodes' verdicts.

use super::accepted_chain;
use crate::LANE;
use crate::devnet::{Branch, Devnet, EarlyEnd, RoundResult, Stall};
use crate::node::deliver;
use crate::node::sync::{self, SyncResult};
use crate::node::verdict::{ChainVerdict, Vote, passed_if};
use alloy_primitives::B256;
use dissent_chain::ServedBlock;
use dissent_eth_node::properties::NO_VERDICT;
use dissent_eth_node::{NodeUnderTest, Violation, forgeries};
use dissent_eth_peer::ChainBlock;
use dissent_oracle::{
    BLOCK_VALIDITY, Check, ClientResult, FORGED_BLOCK, Fact, InconclusiveReason, Side, generalise,
};
use dissent_util::Counters;
use std::sync::Arc;

pub(crate) fn play_chain(devnet: &mut Devnet, branch: &Branch) -> RoundResult {
    let Branch { tip, fresh } = branch;
    let synced = devnet.each(|node| sync::sync_and_decide(node, fresh));
    if let Err(EarlyEnd::Failures(failures)) = &synced {
        let said = failures.iter().map(|it| (it.client.as_str(), "crashed_or_hung"));
        count_answers(&mut devnet.counters, tip, said);
    }
    let synced = synced?;
    for (node, (name, synced)) in devnet.nodes.iter().zip(&synced) {
        count(&mut devnet.counters, name, tip, synced);
        // After a hostile peer a node may take its time, and then has to recover.
        if !node.may_distrust_peer && node.is_behind() {
            let result = passed_if(synced.stalled.is_none(), InconclusiveReason::Stalled);
            devnet.report.note(name, Check::Sync, result);
        }
        if let Some(is_rejected) = synced.payload_rejected {
            let result = passed_if(is_rejected, InconclusiveReason::NoVerdict);
            devnet.report.note(name, Check::InvalidPayloads, result);
        }
        if synced.stalled.is_some() {
            devnet.unrecovered.insert(name.clone());
            let accepted = synced.verdict == ChainVerdict::Valid;
            devnet.stalls.push(Stall { node: name.clone(), tip: tip.clone(), accepted });
        }
        devnet.report.note(name, check_of(tip), result_of(tip, synced));
    }
    if synced.iter().any(|(_, synced)| synced.met_forgery) {
        let said = synced.iter().map(|(node, synced)| (node.as_str(), answer_of(tip, synced)));
        count_answers(&mut devnet.counters, tip, said);
    }
    let votes: Vec<_> = synced.into_iter().map(|(name, synced)| (name, synced.verdict)).collect();
    compare_verdicts(devnet, branch, &votes)?;
    compare_valid_part(devnet, branch)?;
    accepted_chain::check(devnet, branch, &votes)
}

/// To reject an invalid chain for one of its valid blocks is no right verdict.
fn compare_valid_part(devnet: &mut Devnet, Branch { tip, fresh }: &Branch) -> RoundResult {
    let valid: Vec<_> = fresh.iter().take_while(|block| block.valid).cloned().collect();
    let rejection = |node: &NodeUnderTest| {
        let reason = node.answers.rejection_of_a_valid_block(tip)?;
        Some((node.name.clone(), ChainVerdict::Invalid(reason)))
    };
    let votes: Vec<_> = devnet.nodes.iter().filter_map(rejection).collect();
    match valid.last().cloned().filter(|_| !tip.valid && !votes.is_empty()) {
        Some(tip) => compare_verdicts(devnet, &Branch { tip, fresh: valid }, &votes),
        None => Ok(()),
    }
}

/// No valid block is refused, even after its forged copy.
pub(crate) fn play_original(devnet: &mut Devnet, forged: &ServedBlock) -> RoundResult {
    let Some(raw) = forged.honest_original.clone() else { return Ok(()) };
    let original = devnet.add(&ServedBlock::honest(raw, forged.parent, forged.requests.clone()))?;
    let branch = devnet.offer(&original);
    let votes = devnet.each(|node| deliver::deliver_all(node, &branch.fresh))?;
    devnet.count("twins", 1);
    compare_verdicts(devnet, &branch, &votes)
}

pub(super) fn compare_verdicts(
    devnet: &mut Devnet,
    branch: &Branch,
    votes: &[Vote],
) -> RoundResult {
    let (Branch { tip, fresh }, check) = (branch, check_of(&branch.tip));
    for (node, verdict) in votes {
        devnet.counters.add(&["clients", node, "verdicts", verdict.as_ref()], 1);
        match verdict {
            ChainVerdict::Withheld(hash) => withheld(devnet, node, *hash),
            ChainVerdict::Undecided(why) if tip.valid => devnet.report.note(node, check, *why),
            ChainVerdict::Undecided(_) => {}
            _ => {
                devnet.report.note(node, check, ClientResult::Passed);
                devnet.report.note(&devnet.sealer, check, ClientResult::Passed);
            }
        }
    }
    let rejection = fresh.iter().find_map(|block| devnet.rejected.get(&block.hash)).cloned();
    let sealer =
        (devnet.sealer.clone(), rejection.map_or(ChainVerdict::Valid, ChainVerdict::Invalid));
    let Some(violation) = verdicts_agree(tip, votes.into(), sealer) else { return Ok(()) };
    let mut mismatch = devnet.mismatch(violation, tip);
    mismatch.facts.insert(Fact::BlocksAdded, fresh.len().into());
    let is_rejected = |block: &&Arc<ChainBlock>| {
        !block.valid
            || devnet.rejected.contains_key(&block.hash)
            || devnet.nodes.iter().any(|node| node.answers.has_rejected(block.hash))
    };
    let block = fresh.iter().find(is_rejected).unwrap_or(tip).clone();
    Err(EarlyEnd::Verdicts { check, mismatch: mismatch.into(), block })
}

fn withheld(devnet: &mut Devnet, node: &str, hash: B256) {
    let Some(block) = devnet.store.get(hash) else { return };
    let cause = NO_VERDICT.about(if block.valid { "a valid" } else { "an invalid" });
    let detail =
        "newPayload stays SYNCING or ACCEPTED, while forkchoiceUpdated calls the parent VALID";
    devnet.vote_and_record(
        check_of(block),
        devnet.mismatch(Violation::by(node, cause, detail), block),
    );
}

fn check_of(tip: &ChainBlock) -> Check {
    if tip.valid { Check::ValidChains } else { Check::InvalidChains }
}

/// Before the verdicts are compared.
fn result_of(tip: &Arc<ChainBlock>, synced: &SyncResult) -> ClientResult {
    match (&synced.verdict, tip.first_invalid()) {
        (_, Some(_)) if !synced.met_forgery => InconclusiveReason::NotReached.into(),
        (ChainVerdict::Undecided(_), Some(first_invalid)) if !first_invalid.can_get_a_verdict() => {
            ClientResult::Passed
        }
        (ChainVerdict::Undecided(reason), _) => (*reason).into(),
        _ => ClientResult::Passed,
    }
}

fn count_answers<'a>(
    counters: &mut Counters,
    tip: &Arc<ChainBlock>,
    answers: impl Iterator<Item = (&'a str, &'a str)> + Clone,
) {
    let Some(first_invalid) = tip.first_invalid() else { return };
    let forgery = first_invalid.forgery.as_deref().unwrap_or(forgeries::INVALID_TRANSACTION);
    forgeries::count(counters, forgery, answers.clone());
    if first_invalid.hash != tip.hash {
        forgeries::count(counters, dissent_seal::forgery::INVALID_PARENT, answers);
    }
}

/// What a node has made of an invalid chain, as the summary counts it.
fn answer_of<'a>(tip: &Arc<ChainBlock>, synced: &'a SyncResult) -> &'a str {
    match &synced.verdict {
        _ if !synced.met_forgery => forgeries::NOT_FETCHED,
        ChainVerdict::Undecided(_) if result_of(tip, synced) == ClientResult::Passed => "not_taken",
        verdict => verdict.as_ref(),
    }
}

fn count(counters: &mut Counters, node: &str, tip: &Arc<ChainBlock>, synced: &SyncResult) {
    let has_synced = tip.valid && synced.gave_up.is_none() && synced.served > 0;
    counters.add(&["clients", node, "chains_synced"], has_synced.into());
    if let Some(sign) = synced.stalled {
        counters.add(&["clients", node, "stalls", sign.into()], 1);
    }
    counters.add(&["lanes", LANE, "blocks_served"], synced.served);
    counters.add(&["lanes", LANE, "forged"], synced.forged);
}

/// Nodes without a verdict take no side.
fn sides(votes: &[Vote], wrong_to_accept: bool) -> Vec<Side> {
    let decided = votes.iter().filter_map(|(name, verdict)| match verdict {
        ChainVerdict::Valid => Some((name.clone(), true, "accepted".into())),
        ChainVerdict::Invalid(reason) => Some((name.clone(), false, format!("rejected: {reason}"))),
        ChainVerdict::TookOriginal => {
            Some((name.clone(), false, "took the honest body instead".into()))
        }
        ChainVerdict::Undecided(_) | ChainVerdict::Withheld(_) => None,
    });
    Side::group(decided, |&accepted| accepted && wrong_to_accept)
}

/// No forged block is accepted. On any other chain, the nodes and the sealer agree.
fn verdicts_agree(tip: &Arc<ChainBlock>, mut votes: Vec<Vote>, sealer: Vote) -> Option<Violation> {
    if let Some(forgery) = tip.first_invalid().and_then(|it| it.forgery.as_ref()) {
        return Violation::of(FORGED_BLOCK.about(forgery), sides(&votes, true));
    }
    votes.push(sealer);
    let reason = votes.iter().find_map(|(_, verdict)| {
        if let ChainVerdict::Invalid(reason) = verdict { Some(reason) } else { None }
    });
    Violation::of(BLOCK_VALIDITY.about(generalise(reason?)), sides(&votes, false))
}
