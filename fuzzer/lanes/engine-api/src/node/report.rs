//! What has come of a node's steps, and the ways in which it can fail one.

use super::ChainNode;
use crate::LANE;
use crate::chain::BlockRef;
use crate::sequence::Step;
use dissent_adapter::ClientError;
use dissent_eth_node::{Violation, chain_facts};
use dissent_eth_peer::RpcError;
use dissent_oracle::{
    Cause, Check, ClientResult, FindingKind, InconclusiveReason, Mismatch, RunReport, VoteResult,
};
use dissent_util::Counters;
use std::collections::BTreeMap;
use std::time::Duration;

/// Why a node plays no further step.
pub(crate) enum Stop {
    /// Its report says why, unless the campaign is over.
    Ended,
    /// dissent could not do its work, which says nothing of the node.
    Error(anyhow::Error),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

impl Stop {
    pub(crate) fn into_error(self) -> anyhow::Result<()> {
        if let Self::Error(error) = self { Err(error) } else { Ok(()) }
    }
}

#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) report: RunReport,
    pub(crate) counters: Counters,
    /// By the id of a finding, a step that would show it once more.
    pub(crate) showing_steps: BTreeMap<String, Step>,
    pub(crate) height: u64,
    pub(crate) deepest_reorg: u64,
}

impl ChainNode {
    pub(crate) fn findings(&self) -> impl Iterator<Item = &String> {
        self.progress.report.findings.iter().map(|finding| &finding.id)
    }

    pub(crate) fn note(&mut self, check: Check, result: impl Into<ClientResult>) {
        self.progress.report.note(&self.client.name, check, result);
    }

    pub(super) fn record(&mut self, check: Check, vote: VoteResult) {
        self.progress.report.record_vote(check, [""; 0], vote);
    }

    pub(crate) fn judge(&self, mismatch: Mismatch) -> VoteResult {
        self.context.setup.comparison.rules.judge(mismatch)
    }

    pub(crate) fn mismatch(&self, Violation { cause, sides }: Violation, at: BlockRef) -> Mismatch {
        Mismatch {
            kind: FindingKind::Divergence,
            lane: LANE.into(),
            place: format!("block {} ({})", at.height, at.hash),
            cause,
            sides,
            facts: chain_facts(&self.chain.genesis),
            location: Default::default(),
        }
    }

    /// For a violation that leaves the node in step with the chain.
    pub(super) fn blame(&mut self, check: Check, cause: Cause, detail: &str, at: BlockRef) {
        let violation = Violation::by(&self.client.name, cause, detail);
        self.record(check, self.judge(self.mismatch(violation, at)));
    }

    pub(super) fn fail(&mut self, check: Check, cause: Cause, detail: &str, at: BlockRef) -> Stop {
        self.blame(check, cause, detail, at);
        Stop::Ended
    }

    pub(super) fn give_up(&mut self, check: Check, reason: InconclusiveReason) -> Stop {
        self.note(check, reason);
        Stop::Ended
    }

    /// It has crashed or hung.
    pub(super) fn failure(&mut self, error: ClientError) -> Stop {
        let facts = chain_facts(&self.chain.genesis);
        match dissent_clients::failure(error, LANE, &self.client.name, facts) {
            Ok(mismatch) => self.record(Check::Liveness, self.judge(mismatch)),
            Err(error) => return Stop::Error(error),
        }
        Stop::Ended
    }

    pub(super) fn unreachable(&mut self, error: RpcError) -> Stop {
        let error = self.tested.client_error(error);
        self.failure(error)
    }

    pub(super) fn check_alive(&mut self) -> Result<(), Stop> {
        self.tested.check_alive(Duration::ZERO).map_err(|error| self.failure(error))
    }

    /// The pause between two polls.
    pub(super) fn sleep(&self, time: Duration) -> Result<(), Stop> {
        self.context.cancel.sleep(time).map_err(|_| Stop::Ended)
    }
}
