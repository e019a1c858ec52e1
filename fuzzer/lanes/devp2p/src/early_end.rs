//! Reports what ended a script early, and stops the nodes that are to blame.

use crate::devnet::{Devnet, EarlyEnd};
use crate::{LANE, offline};
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_diff::ComparisonSetup;
use dissent_eth_node::chain_facts;
use dissent_oracle::{Check, InconclusiveReason, VoteResult};
use std::time::Duration;

/// With `keeps_hung`, a node that hung stays, to be checked for recovery.
pub(crate) fn record(
    end: EarlyEnd,
    devnet: &mut Devnet,
    comparison: &ComparisonSetup,
    keeps_hung: bool,
) -> Result<()> {
    let (has_chain, mut stopped) = (devnet.recovery_chain.is_some(), Vec::new());
    match end {
        EarlyEnd::Error(error) => return Err(error),
        EarlyEnd::Verdicts { check, mismatch, block } => {
            let vote =
                offline::explain_with_libraries(comparison, &devnet.genesis, &block, *mismatch)?;
            stopped.extend(blamed(&vote));
            devnet.report.record_vote(check, [""; 0], vote);
            // Not all of them are looked at again.
            if let Err(crashes) = devnet.each(|node| node.check_alive(Duration::ZERO)) {
                record(crashes, devnet, comparison, keeps_hung)?;
            }
        }
        EarlyEnd::Failures(failures) => {
            let at_genesis = devnet.chain_between(&devnet.store.genesis, &devnet.store.genesis);
            let Devnet { nodes, report, rules, genesis, .. } = devnet;
            // It says nothing of the others.
            nodes.iter().for_each(|it| {
                report.note(&it.name, Check::Liveness, InconclusiveReason::CutShort)
            });
            for failure in failures {
                let (client, hung) = (failure.client.clone(), failure.error == ClientError::Hung);
                let vote = rules.judge(failure.mismatch_in(LANE, chain_facts(genesis))?);
                // A hang may be set aside as flaky, which one that lasts for good must not be.
                let is_kept = hung && vote.is_finding() && keeps_hung;
                report.record_vote(Check::Liveness, [&client], vote);
                let node = nodes.iter_mut().find(|node| node.name == client);
                if let Some(node) = node.filter(|_| is_kept && !has_chain) {
                    report.merge(at_genesis.check_answers(node)?);
                }
                stopped.extend((!is_kept).then_some(client));
            }
        }
    }
    devnet.nodes.retain(|node| !stopped.contains(&node.name));
    // No script has ended on them, so there is no chain that they are known to agree on.
    for node in devnet.nodes.iter().filter(|it| !has_chain && devnet.unrecovered.contains(&it.name))
    {
        devnet.report.note(&node.name, Check::Following, InconclusiveReason::CutShort);
    }
    Ok(())
}

fn blamed(vote: &VoteResult) -> Vec<String> {
    let (known, dissenters) = match vote {
        VoteResult::Agreed => return Vec::new(),
        VoteResult::Known(known) => (known, &[][..]),
        VoteResult::Found(finding) => (&finding.known, &finding.dissenters[..]),
    };
    known.iter().map(|(client, _)| client).chain(dissenters).cloned().collect()
}
