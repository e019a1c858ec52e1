//! What has come of a drill's checks so far.

use crate::{LANE, Outcome, Trouble};
use anyhow::Result;
use dissent_chain::Fork;
use dissent_oracle::{Check, Dispute, Fact, Judgement, Reason, Rules, RunReport};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Clones share it, so the lane can read a drill that it does not wait for.
#[derive(Clone)]
pub struct Checks(Arc<Mutex<State>>);

struct State {
    rules: Rules,
    fork: Fork,
    due: Vec<(String, Check)>,
    report: RunReport,
}

impl Checks {
    pub(crate) fn new(rules: Rules, fork: Fork) -> Self {
        let (due, report) = Default::default();
        Self(Arc::new(State { rules, fork, due, report }.into()))
    }

    /// From now on each of these has a result in the report, whether or not the drill gets to it.
    pub(crate) fn plan(&self, client: &str, checks: impl IntoIterator<Item = Check>) {
        self.lock().due.extend(checks.into_iter().map(|check| (client.into(), check)));
    }

    /// Notes one check of the healed phase for a client, made once or on each of its nodes. Says whether the client is
    /// still without fault.
    pub fn note(
        &self,
        client: &str,
        check: Check,
        outcomes: impl IntoIterator<Item = Outcome>,
    ) -> Result<bool> {
        let outcomes: Vec<_> = outcomes.into_iter().collect();
        let (mut state, mut is_sound) = (self.lock(), true);
        for outcome in outcomes {
            match outcome {
                Ok(()) => state.report.judge(check, [client], Judgement::Agreed),
                Err(Trouble::Inconclusive(reason)) => state.report.note(client, check, reason),
                Err(Trouble::Breach(mut dispute)) => {
                    dispute.place = "the healed phase".into();
                    state.judge(check, *dispute);
                    is_sound = false;
                }
                Err(Trouble::Error(error)) => return Err(error),
            }
        }
        Ok(is_sound)
    }

    /// For a breach that ends the drill. It says nothing of a client that has no side in it.
    pub(crate) fn note_breach(&self, check: Check, dispute: Dispute) {
        self.lock().judge(check, dispute);
    }

    /// A check that was due and has not been made is inconclusive, for this reason.
    pub(crate) fn report(&self, reason: Reason) -> RunReport {
        let state = self.lock();
        let mut report = state.report.clone();
        for (client, check) in &state.due {
            if report.checked(client, *check).is_none() {
                report.note(client, *check, reason);
            }
        }
        report
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn judge(&mut self, check: Check, mut dispute: Dispute) {
        dispute.lane = LANE.into();
        dispute.facts.insert(Fact::Fork, self.fork.into());
        self.report.judge(check, None::<&str>, self.rules.judge(dispute));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::properties::UNKNOWN_HEAD;
    use dissent_oracle::ClientResult;

    #[test]
    fn a_client_passes_only_the_checks_that_each_of_its_nodes_has_passed() {
        let checks = Checks::new(Rules::default(), Fork::Osaka);
        for client in ["a", "b"] {
            checks.plan(client, [Check::FaultSteps, Check::Healing, Check::Twin]);
        }
        let breach = Trouble::breach("b", UNKNOWN_HEAD.cause(), String::new());
        assert!(checks.note("a", Check::FaultSteps, [Ok(()), Ok(())]).unwrap());
        assert!(checks.note("a", Check::Healing, [Err(Reason::SnapSync.into()), Ok(())]).unwrap());
        assert!(!checks.note("b", Check::Healing, [Ok(()), Err(breach)]).unwrap());

        let report = checks.report(Reason::Interrupted);
        let of_a = |check| report.checked("a", check).cloned();
        assert_eq!(of_a(Check::FaultSteps), Some(ClientResult::Passed));
        assert_eq!(of_a(Check::Healing), Some(Reason::SnapSync.into()));
        assert_eq!(of_a(Check::Twin), Some(Reason::Interrupted.into()));
        assert!(matches!(report.result("b"), Some(ClientResult::Failed(_))));
        assert_eq!(report.finding().unwrap().dissenters, ["b"]);
    }
}
