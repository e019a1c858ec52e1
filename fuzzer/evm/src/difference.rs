//! A difference between clients on its way to becoming a dispute, and the facts that go with it.

use crate::LANE;
use crate::panel::{Member, facts};
use dissent_chain::{Account, Blocks, Fork, Genesis, RawBlock, SealedCase, Trace};
use dissent_oracle::{Dispute, Fact, Facts, Kind, Side, Spot};

pub(crate) const ACCEPTED: &str = "accepted";

/// What a comparison found. Each level of the search adds its own part of the spot.
#[derive(Default)]
pub(crate) struct Difference {
    pub(crate) cause: String,
    /// Its place within the transaction or the block.
    pub(crate) detail: Option<String>,
    pub(crate) sides: Vec<Side>,
    pub(crate) facts: Facts,
    pub(crate) spot: Spot,
}

impl Difference {
    pub(crate) fn new(cause: impl Into<String>, sides: Vec<Side>) -> Self {
        Self { cause: cause.into(), sides, ..Self::default() }
    }

    pub(crate) fn in_block(mut self, index: usize) -> Self {
        self.spot.block = Some(index + 1);
        self
    }

    pub(crate) fn in_transaction(mut self, index: usize) -> Self {
        self.spot.transaction = Some(index);
        self
    }

    pub(crate) fn dispute(self, case: &SealedCase) -> Dispute {
        let Self { cause, detail, sides, facts: mut all_facts, spot } = self;
        all_facts.extend(facts(case));
        let fork = spot.block.and_then(|block| fork_of(case, block - 1));
        all_facts.extend(fork.map(|fork| (Fact::Fork, fork.into())));
        let block = spot.block.map_or("genesis".into(), |block| format!("block {block}"));
        let transaction = spot.transaction.map(|tx| format!("transaction {tx}"));
        let place =
            [Some(block), transaction, detail].into_iter().flatten().collect::<Vec<_>>().join(", ");
        Dispute {
            kind: Kind::Divergence,
            lane: LANE.into(),
            place,
            // TODO(owner): take a `Cause` from the registry, with the codes of `migration::SENTENCES`.
            cause: dissent_oracle::migration::cause(Kind::Divergence, &cause),
            sides,
            facts: all_facts,
            spot,
        }
    }
}

fn fork_of(case: &SealedCase, block: usize) -> Option<Fork> {
    let header = match &case.blocks {
        Blocks::Execute(blocks) => blocks.get(block)?.env.header.clone(),
        Blocks::Import(blocks) => {
            RawBlock::split(&blocks.get(block)?.raw).ok()?.decode_header().ok()?
        }
    };
    Some(case.genesis.schedule.at(header.number, header.timestamp))
}

pub(crate) fn all_equal<T: PartialEq>(items: impl IntoIterator<Item = T>) -> bool {
    let mut items = items.into_iter();
    items.next().is_none_or(|first| items.all(|item| item == first))
}

/// Groups clients by their answers, of which none is wrong by rule.
pub(crate) fn sides<T: PartialEq>(
    names: &[String],
    answers: impl IntoIterator<Item = T>,
    words: impl Fn(&T) -> String,
) -> Vec<Side> {
    let said = names.iter().zip(answers).map(|(name, answer)| {
        let words = words(&answer);
        (name.clone(), answer, words)
    });
    Side::group(said, |_| false)
}

/// Notes what the traced transactions tried that clients are known to treat differently.
pub(crate) fn note_traces<'a>(
    facts: &mut Facts,
    genesis: &Genesis,
    traces: impl IntoIterator<Item = &'a Trace>,
) {
    let mut creations = traces.into_iter().flat_map(|trace| &trace.creations);
    if creations.any(|address| genesis.alloc.get(address).is_some_and(Account::has_only_storage)) {
        facts.insert(Fact::CreatesOver, Fact::ONLY_STORAGE.into());
    }
}

/// Notes the same of every transaction of a case, as one client traces them.
pub(crate) fn note_case(facts: &mut Facts, witness: &mut Member, case: &SealedCase) {
    if case.genesis.alloc.values().any(Account::has_only_storage) {
        // Invalid blocks may make no sense at `execute` depth. Then there is nothing to note.
        let traces = witness.rehearse(&case.at_execute_depth().0, |_, _| true);
        note_traces(facts, &case.genesis, &traces.unwrap_or_default());
    }
}
