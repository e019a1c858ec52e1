//! A difference between clients on its way to becoming a dispute.

use crate::LANE;
use crate::panel::facts;
use dissent_chain::{Blocks, Fork, RawBlock, SealedCase};
use dissent_oracle::{Cause, Dispute, Fact, Facts, Kind, Side, Spot};

/// What a comparison found. Each level of the search adds its own part of the spot.
#[derive(Default)]
pub(crate) struct Difference {
    pub(crate) cause: Cause,
    /// Its place within the transaction or the block.
    pub(crate) detail: Option<String>,
    pub(crate) sides: Vec<Side>,
    pub(crate) facts: Facts,
    pub(crate) spot: Spot,
}

impl Difference {
    pub(crate) fn new(cause: Cause, sides: Vec<Side>) -> Self {
        Self { cause, sides, ..Self::default() }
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
            cause,
            sides,
            facts: all_facts,
            spot,
        }
    }
}

/// Gives nothing past the last block, or for one that does not decode.
pub(crate) fn fork_of(case: &SealedCase, block: usize) -> Option<Fork> {
    let header = match &case.blocks {
        Blocks::Execute(blocks) => blocks.get(block)?.env.header.clone(),
        Blocks::Import(blocks) => {
            RawBlock::split(&blocks.get(block)?.raw).ok()?.decode_header().ok()?
        }
    };
    Some(case.genesis.schedule.at(header.number, header.timestamp))
}

pub(crate) fn block_count(case: &SealedCase) -> usize {
    match &case.blocks {
        Blocks::Execute(blocks) => blocks.len(),
        Blocks::Import(blocks) => blocks.len(),
    }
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
