//! Holds what a node has answered of blocks to the rules of the Engine API, whatever its verdicts.

use crate::api::Status;
use crate::devnet::passed_if;
use crate::library::Block;
use crate::properties::{Breach, FORGED_BLOCK};
use crate::subject::Subject;
use dissent_chain::Genesis;
use dissent_oracle::{Check, ClientResult, Reason, Rules, RunReport};
use std::sync::Arc;

/// Judges the answers since the last call.
pub(crate) fn judge(node: &mut Subject, genesis: &Genesis, rules: &Rules, report: &mut RunReport) {
    for block in std::mem::take(&mut node.accepted_late) {
        let culprit = block.culprit().filter(|culprit| culprit.honest_twin.is_none());
        if let Some(culprit) = culprit {
            let forgery =
                culprit.forgery.as_deref().unwrap_or(crate::forgeries::INVALID_TRANSACTION);
            let breach = Breach::by(&node.name, FORGED_BLOCK.about(forgery), "accepted");
            let judgement = rules.judge(breach.dispute(&block, genesis));
            report.judge(Check::InvalidChains, [&node.name], judgement);
        }
    }
    for (block, answer) in std::mem::take(&mut node.unjudged) {
        let name = &node.name;
        report.note(name, Check::EngineAnswers, ClientResult::Passed);
        if let Some(violation) = answer.violation(&block) {
            let dispute = Breach::of_violation(name, &violation).dispute(&block, genesis);
            report.judge(Check::EngineAnswers, [name], rules.judge(dispute));
        } else if matches!(answer.status, Status::Invalid(_)) && was_run(&block) {
            // Null is legal where a node cannot tell, which one that ran the block hardly can say.
            let result = passed_if(answer.latest_valid.is_some(), Reason::NullHash);
            report.note(name, Check::LatestValidHash, result);
        }
    }
}

fn was_run(block: &Arc<Block>) -> bool {
    block.culprit().is_some_and(|culprit| culprit.forgery.is_some() && culprit.is_well_formed())
}
