//! A difference between clients on its way to becoming a mismatch.

use crate::LANE;
use crate::handle::facts;
use dissent_chain::SealedCase;
use dissent_oracle::{Cause, Fact, Facts, FindingKind, Location, Mismatch, Side};
use itertools::Itertools;

/// What a comparison found. Each level of the search adds its own part of the location.
#[derive(Default)]
pub(crate) struct PartialMismatch {
    pub cause: Cause,
    /// Its place within the transaction or the block.
    pub detail: Option<String>,
    pub sides: Vec<Side>,
    pub facts: Facts,
    pub location: Location,
}

impl PartialMismatch {
    pub(crate) fn new(cause: Cause, sides: Vec<Side>) -> Self {
        Self { cause, sides, ..Self::default() }
    }

    pub(crate) fn in_block(mut self, index: usize) -> Self {
        self.location.block = Some(index + 1);
        self
    }

    pub(crate) fn in_transaction(mut self, index: usize) -> Self {
        self.location.transaction = Some(index);
        self
    }

    pub(crate) fn mismatch(self, case: &SealedCase) -> Mismatch {
        let Self { cause, detail, sides, facts: mut all_facts, location } = self;
        all_facts.extend(facts(case));
        let fork = location.block.and_then(|block| case.fork_of(block - 1));
        all_facts.extend(fork.map(|fork| (Fact::Fork, fork.into())));
        let block = location.block.map_or("genesis".into(), |block| format!("block {block}"));
        let transaction = location.transaction.map(|tx| format!("transaction {tx}"));
        let place = [Some(block), transaction, detail].into_iter().flatten().join(", ");
        let (kind, lane) = (FindingKind::Divergence, LANE.into());
        Mismatch { kind, lane, place, cause, sides, facts: all_facts, location }
    }
}

/// Groups clients by their answers, of which none is wrong by rule.
pub(crate) fn sides<T: PartialEq>(
    names: &[String],
    answers: impl IntoIterator<Item = T>,
    message: impl Fn(&T) -> String,
) -> Vec<Side> {
    let answers = names.iter().zip(answers).map(|(name, answer)| {
        let message = message(&answer);
        (name.clone(), answer, message)
    });
    Side::group(answers, |_| false)
}
