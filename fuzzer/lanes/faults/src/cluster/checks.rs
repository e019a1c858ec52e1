//! What has come of a fault case's checks so far, and the violations that nodes of both layers can commit.

use crate::LANE;
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_chain::Fork;
use dissent_eth_node::properties::failed_start;
use dissent_live::{Abort, Checked};
use dissent_oracle::{
    Cause, Check, Fact, Facts, FindingKind, InconclusiveReason, Mismatch, Rules, RunReport,
    VoteResult,
};
use parking_lot::Mutex;
use std::sync::Arc;

/// Clones share it, so the lane can read a fault case that it does not wait for.
#[derive(Clone)]
pub(crate) struct CheckLog(Arc<Mutex<CheckState>>);

struct CheckState {
    rules: Rules,
    fork: Fork,
    due: Vec<(String, Check)>,
    report: RunReport,
}

impl CheckLog {
    pub(crate) fn new(rules: Rules, fork: Fork) -> Self {
        let state = CheckState { rules, fork, due: Vec::new(), report: RunReport::default() };
        Self(Arc::new(state.into()))
    }

    /// From now on each of these has a result in the report, whether or not the fault case gets to it.
    pub(crate) fn plan(&self, client: &str, checks: impl IntoIterator<Item = Check>) {
        self.0.lock().due.extend(checks.into_iter().map(|check| (client.into(), check)));
    }

    /// Notes one check of the healed phase for a client, made once or on each of its nodes. Says whether the client is
    /// still without fault.
    pub(crate) fn note(
        &self,
        client: &str,
        check: Check,
        outcomes: impl IntoIterator<Item = Checked>,
    ) -> Result<bool> {
        let outcomes: Vec<_> = outcomes.into_iter().collect();
        let (mut state, mut is_sound) = (self.0.lock(), true);
        for outcome in outcomes {
            match outcome {
                Ok(()) => state.report.record_vote(check, [client], VoteResult::Agreed),
                Err(Abort::Inconclusive(reason)) => state.report.note(client, check, reason),
                Err(Abort::Violation(mismatch) | Abort::Recoverable(_, mismatch)) => {
                    state.vote_and_record(
                        check,
                        Mismatch { place: "the healed phase".into(), ..*mismatch },
                    );
                    is_sound = false;
                }
                Err(Abort::Error(error)) => return Err(error),
            }
        }
        Ok(is_sound)
    }

    /// For a violation that ends the fault case. It says nothing of a client that has no side in it.
    pub(crate) fn note_violation(&self, check: Check, mismatch: Mismatch) {
        self.0.lock().vote_and_record(check, mismatch);
    }

    /// A check that was due and has not been made is inconclusive, for this reason.
    pub(crate) fn report(&self, reason: InconclusiveReason) -> RunReport {
        let state = self.0.lock();
        let mut report = state.report.clone();
        for (client, check) in &state.due {
            if report.checked(client, *check).is_none() {
                report.note(client, *check, reason);
            }
        }
        report
    }
}

impl CheckState {
    fn vote_and_record(&mut self, check: Check, mut mismatch: Mismatch) {
        mismatch.facts.insert(Fact::Fork, self.fork.into());
        self.report.record_vote(check, None::<&str>, self.rules.judge(mismatch));
    }
}

/// A node broke a rule, which takes no vote.
pub(crate) fn violation(client: &str, cause: Cause, detail: String) -> Abort {
    Mismatch {
        cause,
        ..Mismatch::failure(FindingKind::Property, LANE, client, detail, Facts::new())
    }
    .into()
}

pub(crate) fn failure(client: &str, error: ClientError) -> Abort {
    dissent_clients::failure(error, LANE, client, Facts::new())
        .map_or_else(Abort::Error, Abort::from)
}

pub(crate) fn does_not_start(client: &str, error: anyhow::Error) -> Abort {
    failed_start(error)
        .map_or_else(Abort::Error, |(cause, detail)| violation(client, cause, detail))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::execution::node::watch::UNKNOWN_HEAD;
    use dissent_oracle::ClientResult;

    #[test]
    fn a_client_passes_only_the_checks_that_each_of_its_nodes_has_passed() {
        let checks = CheckLog::new(Rules::default(), Fork::Osaka);
        for client in ["a", "b"] {
            checks.plan(client, [Check::FaultSteps, Check::Healing, Check::Twin]);
        }
        let violation = violation("b", UNKNOWN_HEAD.cause(), String::new());
        assert!(checks.note("a", Check::FaultSteps, [Ok(()), Ok(())]).unwrap());
        assert!(
            checks
                .note("a", Check::Healing, [Err(InconclusiveReason::DeepReorg.into()), Ok(())])
                .unwrap()
        );
        assert!(!checks.note("b", Check::Healing, [Ok(()), Err(violation)]).unwrap());

        let report = checks.report(InconclusiveReason::Interrupted);
        let of_a = |check| report.checked("a", check).cloned();
        assert_eq!(of_a(Check::FaultSteps), Some(ClientResult::Passed));
        assert_eq!(of_a(Check::Healing), Some(InconclusiveReason::DeepReorg.into()));
        assert_eq!(of_a(Check::Twin), Some(InconclusiveReason::Interrupted.into()));
        assert!(matches!(report.result("b"), Some(ClientResult::Failed(_))));
        assert_eq!(report.finding().unwrap().dissenters, ["b"]);
    }
}
