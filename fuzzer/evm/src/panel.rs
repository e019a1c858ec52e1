//! The clients that are compared, and what they make of one sealed case.

use crate::{LANE, diagnose, import};
use anyhow::Result;
use dissent_adapter::{Adapter, Fault, Outcome};
use dissent_chain::{Case, Depth, SealedCase, TxOutcome};
use dissent_devnet::{Client, Limits};
use dissent_oracle::{Check, Dispute, Fact, Facts, Judgement, Results, Rules, RunReport, Tally};
use dissent_seal::Sealed;

pub struct Member {
    pub client: Client,
    pub adapter: Box<dyn Adapter>,
}

impl Member {
    pub fn in_own_process(client: &Client, limits: Limits) -> Self {
        Self { client: client.clone(), adapter: client.adapter(limits) }
    }

    pub fn run(&mut self, case: &SealedCase) -> Result<Outcome, Failure> {
        dissent_adapter::run(&mut *self.adapter, case).map_err(|fault| self.failure(fault))
    }

    /// Traces the transactions that are `wanted`, by block and index.
    pub(crate) fn rehearse(
        &mut self,
        case: &SealedCase,
        wanted: impl Fn(usize, usize) -> bool,
    ) -> Result<Vec<dissent_chain::Trace>, Failure> {
        dissent_adapter::rehearse(&mut *self.adapter, case, wanted)
            .map_err(|fault| self.failure(fault))
    }

    pub fn failure(&self, fault: Fault) -> Failure {
        Failure { client: self.client.name.clone(), fault }
    }
}

/// A client that gave no outcome.
#[derive(Debug)]
pub struct Failure {
    pub client: String,
    pub fault: Fault,
}

impl Failure {
    /// A broken adapter is an error instead.
    pub fn dispute_in(self, lane: &str, facts: Facts) -> Result<Dispute> {
        dissent_devnet::failure(self.fault, lane, &self.client, facts)
    }

    pub(crate) fn dispute(self, case: &SealedCase) -> Result<Dispute> {
        self.dispute_in(LANE, facts(case))
    }
}

/// The facts that every dispute over a case has.
pub(crate) fn facts(case: &SealedCase) -> Facts {
    [(Fact::Depth, case.depth().into()), (Fact::Fork, case.genesis.schedule.last().into())].into()
}

pub(crate) fn check(depth: Depth) -> Check {
    match depth {
        Depth::Execute => Check::Execution,
        Depth::Import => Check::Import,
    }
}

/// The first member is the sealer.
pub struct Panel {
    pub members: Vec<Member>,
    pub rules: Rules,
    pub tally: Tally,
    pub results: Results,
}

impl Panel {
    pub fn new(members: Vec<Member>, rules: Rules) -> Self {
        Self { members, rules, tally: Tally::default(), results: Results::default() }
    }

    /// If the sealer itself crashes or hangs, gives what it had been given, and the judgement on that.
    pub(crate) fn seal(
        &mut self,
        case: &Case,
        depth: Depth,
    ) -> Result<Result<Sealed, (SealedCase, Judgement)>> {
        let sealer = &mut self.members[0];
        match dissent_seal::seal(case, depth, &mut *sealer.adapter) {
            Ok(sealed) => Ok(Ok(sealed)),
            Err(interrupted) => {
                let dispute = sealer.failure(interrupted.fault).dispute(&interrupted.so_far)?;
                Ok(Err((interrupted.so_far, self.rules.judge(dispute))))
            }
        }
    }

    /// Runs a case on every member that can run it, and explains any difference.
    pub fn examine(&mut self, case: &SealedCase) -> Result<Judgement> {
        let mut able: Vec<_> =
            self.members.iter_mut().filter(|member| member.client.has_a_say_on(case)).collect();
        for member in &able {
            self.tally.add(&["clients", &member.client.name, "cases"], 1);
        }
        let dispute = match case.depth() {
            Depth::Execute => diagnose::compare(&mut able, case),
            Depth::Import => import::compare(&mut able, case),
        };
        Ok(match dispute {
            Ok(None) => Judgement::Agreed,
            Ok(Some(dispute)) => self.rules.judge(dispute),
            Err(failure) => {
                let dispute = self.blame(failure, case)?;
                self.rules.judge(dispute)
            }
        })
    }

    pub fn report(&mut self, case: &SealedCase) -> Result<RunReport> {
        let judgement = self.examine(case)?;
        let able = self.members.iter().filter(|member| member.client.has_a_say_on(case));
        Ok(RunReport::of(check(case.depth()), able.map(|member| &member.client.name), judgement))
    }

    /// A hang also says how heavy the case is, since a slow client may only have needed longer.
    pub(crate) fn blame(&mut self, failure: Failure, case: &SealedCase) -> Result<Dispute> {
        let (mut facts, sealer) = (facts(case), &mut self.members[0]);
        if matches!(failure.fault, Fault::Hung)
            && failure.client != sealer.client.name
            && let Ok(outcome) = sealer.run(&case.at_execute_depth().0)
        {
            let transactions = outcome.blocks.iter().flat_map(|block| &block.transactions);
            let gas: u64 = transactions.filter_map(TxOutcome::gas_used).sum();
            facts.insert(Fact::GasUsed, gas.into());
        }
        failure.dispute_in(LANE, facts)
    }
}
