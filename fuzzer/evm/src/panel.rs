//! The clients that are compared, and what they make of one sealed case.

use crate::difference::{block_count, fork_of};
use crate::reference::Reference;
use crate::{LANE, diagnose, import};
use anyhow::Result;
use dissent_adapter::{Adapter, Fault, Outcome};
use dissent_chain::{Blocks, Case, Depth, SealedCase, TxOutcome};
use dissent_devnet::{Client, Limits};
use dissent_oracle::{Check, Dispute, Fact, Facts, Judgement, Rules};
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

    pub(crate) fn gas_used(&mut self, case: &SealedCase) -> Option<u64> {
        let outcome = self.run(&case.at_execute_depth().0).ok()?;
        let transactions = outcome.blocks.iter().flat_map(|block| &block.transactions);
        Some(transactions.filter_map(TxOutcome::gas_used).sum())
    }

    pub fn failure(&self, fault: Fault) -> Failure {
        Failure { client: self.client.name.clone(), fault }
    }

    /// Its crash or hang. In a case that crosses a fork, a crash may have come before it.
    pub(crate) fn dispute(&mut self, failure: Failure, case: &SealedCase) -> Result<Dispute> {
        let (mut facts, schedule) = (facts(case), &case.genesis.schedule);
        let is_earlier =
            |&block: &usize| fork_of(case, block).is_some_and(|it| it < schedule.last());
        let count = (0..block_count(case)).rfind(is_earlier).map_or(0, |block| block + 1);
        if matches!(failure.fault, Fault::Crashed(_)) {
            // A side chain can go back before the fork, so each beginning is tried.
            let crashed = (0..count).find(|&last| {
                let beginning = up_to(case, last);
                // An import may catch a panic, which then shows only when its transactions are run.
                let depths = [beginning.at_execute_depth().0, beginning];
                depths.iter().any(|case| self.client.runs(case) && self.run(case).is_err())
            });
            facts
                .extend(crashed.and_then(|it| fork_of(case, it)).map(|it| (Fact::Fork, it.into())));
        }
        failure.dispute_in(LANE, facts)
    }
}

fn up_to(case: &SealedCase, last: usize) -> SealedCase {
    let blocks = match &case.blocks {
        Blocks::Execute(blocks) => Blocks::Execute(blocks[..=last].into()),
        Blocks::Import(blocks) => Blocks::Import(blocks[..=last].into()),
    };
    SealedCase { genesis: case.genesis.clone(), blocks }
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
    pub(crate) reference: Reference,
}

impl Panel {
    pub fn new(members: Vec<Member>, rules: Rules) -> Self {
        Self { members, rules, reference: Reference::default() }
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
                let dispute =
                    sealer.dispute(sealer.failure(interrupted.fault), &interrupted.so_far)?;
                Ok(Err((interrupted.so_far, self.rules.judge(dispute))))
            }
        }
    }

    /// The names of the members that can run a case.
    pub(crate) fn able(&self, case: &SealedCase) -> Vec<String> {
        let clients = self.members.iter().map(|member| &member.client);
        clients.filter(|it| it.has_a_say_on(case)).map(|it| it.name.clone()).collect()
    }

    /// The first difference between these members, or else the first of them to crash or hang.
    pub(crate) fn first_difference(
        &mut self,
        asked: &[String],
        case: &SealedCase,
    ) -> Result<Option<Dispute>, Failure> {
        let mut members: Vec<_> =
            self.members.iter_mut().filter(|member| asked.contains(&member.client.name)).collect();
        match case.depth() {
            Depth::Execute => diagnose::compare(&mut members, case),
            Depth::Import => import::compare(&mut members, case),
        }
    }

    /// A hang also says how heavy the case is, since a slow client may only have needed longer.
    /// Gives nothing where its manifest says so.
    pub(crate) fn blame(&mut self, failure: Failure, case: &SealedCase) -> Result<Option<Dispute>> {
        let index = self.members.iter().position(|member| member.client.name == failure.client);
        let index = index.expect("only a member can fail");
        let gas = (failure.fault == Fault::Hung && index > 0)
            .then(|| self.members[0].gas_used(case))
            .flatten();
        let member = &mut self.members[index];
        if gas.is_some_and(|gas| member.client.may_time_out_on(gas)) {
            return Ok(None);
        }
        let mut dispute = member.dispute(failure, case)?;
        dispute.facts.extend(gas.map(|gas| (Fact::GasUsed, gas.into())));
        Ok(Some(dispute))
    }
}
