//! Holds what a node has answered of blocks to the rules of the Engine API, whatever its verdicts.

use super::verdict::passed_if;
use crate::LANE;
use dissent_chain::Genesis;
use dissent_eth_node::forgeries::INVALID_TRANSACTION;
use dissent_eth_node::{NodeUnderTest, Violation};
use dissent_eth_peer::{BlockStatus, ChainBlock};
use dissent_oracle::{Check, ClientResult, FORGED_BLOCK, InconclusiveReason, Rules, RunReport};
use std::sync::Arc;

/// Judges the answers since the last call.
pub(crate) fn record(
    node: &mut NodeUnderTest,
    genesis: &Genesis,
    rules: &Rules,
    report: &mut RunReport,
) {
    for block in std::mem::take(&mut node.answers.accepted_late) {
        if let Some(invalid) = block.first_invalid().filter(|it| it.honest_original.is_none()) {
            let forgery = invalid.forgery.as_deref().unwrap_or(INVALID_TRANSACTION);
            let violation = Violation::by(&node.name, FORGED_BLOCK.about(forgery), "accepted");
            let vote = rules.judge(violation.mismatch(LANE, &block, genesis));
            report.record_vote(Check::InvalidChains, [&node.name], vote);
        }
    }
    for (block, answer) in std::mem::take(&mut node.answers.unjudged) {
        let name = &node.name;
        report.note(name, Check::EngineAnswers, ClientResult::Passed);
        if let Some(error_on) = answer.error_on(&block) {
            let mismatch = Violation::of_answer(name, &error_on).mismatch(LANE, &block, genesis);
            report.record_vote(Check::EngineAnswers, [name], rules.judge(mismatch));
        } else if matches!(answer.status, BlockStatus::Invalid(_)) && was_run(&block) {
            // Null is legal where a node cannot tell, which one that ran the block hardly can say.
            let result = passed_if(answer.latest_valid.is_some(), InconclusiveReason::NullHash);
            report.note(name, Check::LatestValidHash, result);
        }
    }
}

fn was_run(block: &Arc<ChainBlock>) -> bool {
    block.first_invalid().is_some_and(|it| it.forgery.is_some() && it.is_well_formed())
}
