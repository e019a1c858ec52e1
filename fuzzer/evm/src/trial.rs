//! One sealed case on its way to the clients, and what a client made of it.

use crate::panel::{Member, Panel, check};
use crate::{EvmJudge, LANE};
use anyhow::Result;
use dissent_adapter::Outcome;
use dissent_chain::{Case, Depth, Roots, SealedCase};
use dissent_oracle::{Dispute, Facts, Judgement, Kind, RunReport, Suspect};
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

/// A panel at work in a campaign. It remembers recent cases, and gathers suspects.
pub(crate) struct Bench {
    pub(crate) panel: Panel,
    pub(crate) suspects: Vec<Suspect<EvmJudge>>,
    recent: VecDeque<Arc<Trial>>,
}

impl Bench {
    pub(crate) fn new(panel: Panel) -> Self {
        Self { panel, suspects: Vec::new(), recent: VecDeque::new() }
    }

    /// Gives nothing if the sealer crashed.
    pub(crate) fn seal(&mut self, input: &Case, depth: Depth) -> Result<Option<Arc<Trial>>> {
        Ok(match self.panel.seal(input, depth)? {
            Ok(sealed) => Some(Trial::new(input.clone(), sealed)),
            Err((_, judgement)) => {
                self.record(judgement, input);
                None
            }
        })
    }

    pub(crate) fn run_and_follow_up(&mut self, trial: &Arc<Trial>) -> Result<()> {
        self.run(trial)?.map_or(Ok(()), |difference| self.follow_up(trial, difference))
    }

    /// Runs a trial on each member but the sealer. Gives the name of the first that differs, with
    /// the dispute if that member crashed or hung.
    pub(crate) fn run(&mut self, trial: &Arc<Trial>) -> Result<Option<(String, Option<Dispute>)>> {
        if self.recent.len() > HISTORY {
            self.recent.pop_front();
        }
        self.recent.push_back(trial.clone());
        let (case, depth) = (trial.case(), trial.case().depth());
        for index in 1..self.panel.members.len() {
            let member = &mut self.panel.members[index];
            if !member.client.runs(case) {
                continue;
            }
            let outcome = member.run(case);
            let name = &member.client.name;
            let counts_as_case =
                depth == Depth::Execute || !member.client.depths.contains(&Depth::Execute);
            self.panel.tally.add(&["clients", name, "cases"], counts_as_case.into());
            self.panel.tally.add(&["clients", name, "imports"], (depth == Depth::Import).into());
            match outcome {
                Ok(outcome) if trial.expects(&outcome, member.client.runs_only_state_tests()) => {
                    self.panel.results.count_one(
                        name,
                        check(depth),
                        &dissent_oracle::ClientResult::Passed,
                    );
                }
                Ok(_) => return Ok(Some((name.clone(), None))),
                Err(failure) => {
                    return Ok(Some((name.clone(), Some(self.panel.blame(failure, case)?))));
                }
            }
        }
        Ok(None)
    }

    /// Works out why `client` differed on the trial that just ran.
    pub(crate) fn follow_up(
        &mut self,
        trial: &Trial,
        (client, failure): (String, Option<Dispute>),
    ) -> Result<()> {
        let counted = self.panel.tally.clone();
        let judgement = match failure {
            Some(dispute) => self.panel.rules.judge(dispute),
            None => match self.panel.examine(trial.case())? {
                Judgement::Agreed => self.panel.rules.judge(unsteady(client)),
                judgement => judgement,
            },
        };
        // Running a case again does not make it another case.
        self.panel.tally = counted;
        self.record(judgement, &trial.input);
        Ok(())
    }

    /// Runs a trial with more members, for a difference that the usual ones cannot see.
    pub(crate) fn review(&mut self, trial: &Arc<Trial>, referees: &mut Vec<Member>) -> Result<()> {
        let (usual, counted) = (self.panel.members.len(), self.panel.tally.clone());
        self.panel.members.append(referees);
        let judgement = self.panel.examine(trial.case());
        (*referees, self.panel.tally) = (self.panel.members.split_off(usual), counted);
        // The embedded clients have counted their own deviations.
        if let found @ Judgement::Found(_) = judgement? {
            self.record(found, &trial.input);
        }
        Ok(())
    }

    pub(crate) fn record(&mut self, judgement: Judgement, input: &Case) {
        for finding in
            self.panel.results.count(RunReport::of(check(Depth::Execute), [""; 0], judgement))
        {
            let history = self.recent.iter().map(|trial| trial.case().clone()).collect();
            self.suspects.push(Suspect { finding, input: input.clone(), history });
        }
    }
}

/// A client differed, and then agreed when given the same case again.
fn unsteady(client: String) -> Dispute {
    let dispute = Dispute::failure(
        Kind::Property,
        LANE,
        &client,
        "two answers to one case".into(),
        Facts::new(),
    );
    Dispute {
        cause: dissent_oracle::migration::cause(
            Kind::Property,
            "its answer depends on what it ran before",
        ),
        ..dispute
    }
}
