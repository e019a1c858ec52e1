//! One sealed case on its way to the clients, and what a client made of it.

use crate::panel::{Failure, Member, Panel, check, facts};
use crate::properties::DEPENDS_ON_HISTORY;
use crate::reference::Reference;
use crate::{EvmJudge, LANE, Setup};
use anyhow::Result;
use dissent_adapter::Outcome;
use dissent_chain::{Case, Depth, Roots, SealedCase};
use dissent_oracle::{Check, ClientResult, Dispute, Kind, Results, RunReport, Suspect, Tally};
use dissent_seal::Sealed;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// How many cases a finding may need before its own. State that leaks further is reported as flaky.
const HISTORY: usize = 16;

pub(crate) struct Trial {
    pub(crate) input: Case,
    pub(crate) sealed: Sealed,
    /// The embedded clients differed, so agreeing with the sealer proves nothing.
    pub(crate) contested: AtomicBool,
}

impl Trial {
    pub(crate) fn new(input: Case, sealed: Sealed) -> Arc<Self> {
        Arc::new(Self { input, sealed, contested: AtomicBool::new(false) })
    }

    pub(crate) fn case(&self) -> &SealedCase {
        self.sealed.import.as_ref().unwrap_or(&self.sealed.execute)
    }

    pub(crate) fn is_contested(&self) -> bool {
        self.contested.load(Relaxed)
    }

    /// The quick check of the hot path: whether a client gave what the sealer did.
    fn expects(&self, outcome: &Outcome, root_only: bool) -> bool {
        let Sealed { outcome: sealers, valid, import, .. } = &self.sealed;
        if root_only {
            let root =
                |outcome: &Outcome| Some(outcome.blocks.first()?.verdict.as_ref().ok()?.state_root);
            return root(outcome) == root(sealers);
        }
        if import.is_none() {
            return outcome == sealers;
        }
        let stored = |roots: &Roots| (roots.state_root, roots.receipts_root, roots.gas_used);
        let expected = sealers
            .blocks
            .iter()
            .zip(valid)
            .map(|(block, &valid)| block.verdict.as_ref().ok().filter(|_| valid).map(stored));
        outcome.blocks.iter().map(|block| block.verdict.as_ref().ok().map(stored)).eq(expected)
    }
}

/// The first member that did not give what the sealer did.
pub(crate) enum Mismatch {
    Differs(String),
    Fails(Failure),
}

/// A panel at work in a campaign. It remembers recent cases, counts results and gathers suspects.
pub(crate) struct Bench {
    pub(crate) panel: Panel,
    pub(crate) suspects: Vec<Suspect<EvmJudge>>,
    pub(crate) results: Results,
    pub(crate) tally: Tally,
    /// Clients that run elsewhere, and here only vote on a difference.
    referees: Vec<Member>,
    recent: VecDeque<Arc<Trial>>,
}

impl Bench {
    pub(crate) fn new(setup: &Setup, members: Vec<Member>, referees: Vec<Member>) -> Self {
        let mut panel =
            Panel { reference: Reference::of(setup), ..Panel::new(members, setup.rules.clone()) };
        panel.reference.remember();
        let (results, tally) = (Results::default(), Tally::default());
        Self { panel, suspects: Vec::new(), results, tally, referees, recent: VecDeque::new() }
    }

    /// Gives nothing if the sealer crashed.
    pub(crate) fn seal(&mut self, input: &Case, depth: Depth) -> Result<Option<Arc<Trial>>> {
        Ok(match self.panel.seal(input, depth)? {
            Ok(sealed) => Some(Trial::new(input.clone(), sealed)),
            Err((_, judgement)) => {
                self.record(RunReport::of(Check::Execution, [""; 0], judgement), input);
                None
            }
        })
    }

    pub(crate) fn run_and_follow_up(&mut self, trial: &Arc<Trial>) -> Result<()> {
        self.run(trial).map_or(Ok(()), |mismatch| self.follow_up(trial, mismatch).map(drop))
    }

    /// Runs a trial on each member but the sealer. Unless one differs, they have all passed.
    pub(crate) fn run(&mut self, trial: &Arc<Trial>) -> Option<Mismatch> {
        self.remember(trial);
        let (case, depth) = (trial.case(), trial.case().depth());
        let (sealer, others) = self.panel.members.split_first_mut()?;
        let mut ran = false;
        for member in others.iter_mut().filter(|member| member.client.runs(case)) {
            count_run(&mut self.tally, member, depth);
            match member.run(case) {
                Ok(outcome) if trial.expects(&outcome, member.client.runs_only_state_tests()) => {
                    ran = true
                }
                Ok(_) => return Some(Mismatch::Differs(member.client.name.clone())),
                Err(failure) => return Some(Mismatch::Fails(failure)),
            }
        }
        let sealer = Some(&*sealer).filter(|_| ran);
        for member in others.iter().filter(|member| member.client.runs(case)).chain(sealer) {
            self.results.count_one(&member.client.name, check(depth), &ClientResult::Passed);
        }
        None
    }

    /// Works out why a member differed on the trial that just ran. Says whether that is a finding.
    pub(crate) fn follow_up(&mut self, trial: &Trial, mismatch: Mismatch) -> Result<bool> {
        let case = trial.case();
        let report = match mismatch {
            Mismatch::Fails(failure) => self.panel.report_after(Some(failure), case)?,
            Mismatch::Differs(client) => {
                let mut report = self.with_referees(case)?;
                if !report.is_finding() && report.clients().all(|name| report.passed(name)) {
                    let judgement = self.panel.rules.judge(unsteady(&client, case));
                    report.judge(check(case.depth()), [client], judgement);
                }
                report
            }
        };
        let is_finding = report.is_finding();
        self.record(report, &trial.input);
        Ok(is_finding)
    }

    /// Runs a trial with the referees, for a difference that the sealer alone cannot show.
    pub(crate) fn review(&mut self, trial: &Arc<Trial>) -> Result<()> {
        self.remember(trial);
        let mut report = self.with_referees(trial.case())?;
        // The sealer's result is counted with the other embedded clients'.
        report.retain(|client| client != self.panel.members[0].client.name);
        for member in &self.panel.members[1..] {
            count_run(&mut self.tally, member, trial.case().depth());
        }
        self.record(report, &trial.input);
        Ok(())
    }

    /// They have counted their own results.
    fn with_referees(&mut self, case: &SealedCase) -> Result<RunReport> {
        let usual = self.panel.members.len();
        self.panel.members.append(&mut self.referees);
        let report = self.panel.report(case);
        self.referees = self.panel.members.split_off(usual);
        let mut report = report?;
        report.retain(|client| self.referees.iter().all(|referee| referee.client.name != client));
        Ok(report)
    }

    fn remember(&mut self, trial: &Arc<Trial>) {
        if self.recent.len() > HISTORY {
            self.recent.pop_front();
        }
        self.recent.push_back(trial.clone());
    }

    fn record(&mut self, report: RunReport, input: &Case) {
        for finding in self.results.count(report) {
            let history = self.recent.iter().map(|trial| trial.case().clone()).collect();
            self.suspects.push(Suspect { finding, input: input.clone(), history });
        }
    }
}

fn count_run(tally: &mut Tally, Member { client, .. }: &Member, depth: Depth) {
    let counts_as_case = depth == Depth::Execute || !client.depths.contains(&Depth::Execute);
    tally.add(&["clients", &client.name, "cases"], counts_as_case.into());
    tally.add(&["clients", &client.name, "imports"], (depth == Depth::Import).into());
}

/// A client differed, and then agreed when given the same case again.
fn unsteady(client: &str, case: &SealedCase) -> Dispute {
    let words = "two answers to one case".into();
    let dispute = Dispute::failure(Kind::Property, LANE, client, words, facts(case));
    Dispute { cause: DEPENDS_ON_HISTORY.cause(), ..dispute }
}
