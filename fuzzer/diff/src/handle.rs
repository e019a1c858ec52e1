//! One client behind its adapter, and its crash or hang.

use crate::LANE;
use anyhow::Result;
use dissent_adapter::{Adapter, CaseOutcome, ClientError};
use dissent_chain::{Blocks, Case, Depth, SealedCase, Trace, TxOutcome};
use dissent_clients::Client;
use dissent_oracle::{Check, Fact, Facts, FindingKind, Mismatch, Property};
use dissent_process::Limits;
use dissent_seal::{SealError, SealOutput};

dissent_oracle::properties! {
    CRASH = dissent_oracle::CRASH;
    HANG = dissent_oracle::HANG;
    DEPENDS_ON_HISTORY =
        Property::new("depends-on-history", "its answer depends on what it ran before");
}

pub struct ClientHandle {
    pub client: Client,
    pub adapter: Box<dyn Adapter>,
}

impl ClientHandle {
    pub fn in_own_process(client: &Client, limits: Limits) -> Self {
        Self { client: client.clone(), adapter: client.adapter(limits) }
    }

    pub fn run(&mut self, case: &SealedCase) -> OrFailure<CaseOutcome> {
        dissent_adapter::run(&mut *self.adapter, case).map_err(|error| self.failure(error))
    }

    /// Traces the transactions that are `wanted`, by block and index.
    pub(crate) fn trace(
        &mut self,
        case: &SealedCase,
        wanted: impl Fn(usize, usize) -> bool,
    ) -> OrFailure<Vec<Trace>> {
        dissent_adapter::trace(&mut *self.adapter, case, wanted)
            .map_err(|error| self.failure(error))
    }

    pub(crate) fn seal(&mut self, case: &Case, depth: Depth) -> Result<SealOutput, Box<SealError>> {
        dissent_seal::seal(case, depth, &mut *self.adapter)
    }

    pub(crate) fn gas_used(&mut self, case: &SealedCase) -> Option<u64> {
        let outcome = self.run(&case.at_execute_depth().0).ok()?;
        let transactions = outcome.blocks.iter().flat_map(|block| &block.transactions);
        Some(transactions.filter_map(TxOutcome::gas_used).sum())
    }

    pub fn failure(&self, error: ClientError) -> ClientFailure {
        ClientFailure { client: self.client.name.clone(), error }
    }

    /// Its crash or hang. In a case that crosses a fork, a crash may have come before it.
    pub fn mismatch(&mut self, failure: ClientFailure, case: &SealedCase) -> Result<Mismatch> {
        let (mut facts, schedule) = (facts(case), &case.genesis.schedule);
        let is_earlier =
            |&block: &usize| case.fork_of(block).is_some_and(|it| it < schedule.last());
        let count = (0..case.block_count()).rfind(is_earlier).map_or(0, |block| block + 1);
        if matches!(failure.error, ClientError::Crashed(_)) {
            // A side chain can go back before the fork, so each beginning is tried.
            let crashed = (0..count).find(|&last| {
                let beginning = up_to(case, last);
                // An import may catch a panic, which then shows only when its transactions are run.
                let depths = [beginning.at_execute_depth().0, beginning];
                depths.iter().any(|case| self.client.runs(case) && self.run(case).is_err())
            });
            let fork = crashed.and_then(|block| case.fork_of(block));
            facts.extend(fork.map(|fork| (Fact::Fork, fork.into())));
        }
        failure.mismatch_in(LANE, facts)
    }
}

fn up_to(case: &SealedCase, last: usize) -> SealedCase {
    case.with_blocks(match &case.blocks {
        Blocks::Execute(blocks) => Blocks::Execute(blocks[..=last].into()),
        Blocks::Import(blocks) => Blocks::Import(blocks[..=last].into()),
    })
}

pub(crate) type OrFailure<T> = Result<T, ClientFailure>;

/// A client that gave no outcome.
#[derive(Debug)]
pub struct ClientFailure {
    pub client: String,
    pub error: ClientError,
}

impl ClientFailure {
    /// A broken adapter is an error instead.
    pub fn mismatch_in(self, lane: &str, facts: Facts) -> Result<Mismatch> {
        dissent_clients::failure(self.error, lane, &self.client, facts)
    }
}

/// The facts that every mismatch over a case has.
pub(crate) fn facts(case: &SealedCase) -> Facts {
    [(Fact::Depth, case.depth().into()), (Fact::Fork, case.genesis.schedule.last().into())].into()
}

pub fn check(depth: Depth) -> Check {
    match depth {
        Depth::Execute => Check::Execution,
        Depth::Import => Check::Import,
    }
}

/// A client differed, and then agreed when given the same case again.
pub fn inconsistent_answers(client: &str, case: &SealedCase) -> Mismatch {
    let message = "two answers to one case".into();
    let mismatch = Mismatch::failure(FindingKind::Property, LANE, client, message, facts(case));
    Mismatch { cause: DEPENDS_ON_HISTORY.cause(), ..mismatch }
}
