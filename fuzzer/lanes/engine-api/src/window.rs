//! The last steps of a chain, as intent. A finding is tried on these, since the whole chain may take hours.

use crate::sequence::{ChainStart, Sequence, Step};
use std::collections::VecDeque;

/// Of blocks and their receipts. That is some hundreds of blocks, which is more than any node keeps unflushed.
const MOST_BYTES: u64 = 16 << 20;

pub(crate) struct Window {
    start: ChainStart,
    /// Each with the size of the chain before it.
    steps: VecDeque<(Step, u64)>,
    /// The number of the first, counted from the chain's start.
    first: usize,
}

impl Window {
    pub(crate) fn new(start: ChainStart) -> Self {
        Self { start, steps: VecDeque::new(), first: 0 }
    }

    /// That of the step which is added next.
    pub(crate) fn next_number(&self) -> usize {
        self.first + self.steps.len()
    }

    pub(crate) fn push(&mut self, step: Step, chain_bytes: u64) {
        self.steps.push_back((step, chain_bytes));
        while let Some((old, _)) =
            self.steps.pop_front_if(|(_, before)| *before + MOST_BYTES < chain_bytes)
        {
            self.start.skip(&old);
            self.first += 1;
        }
    }

    /// The steps before number `end`, and then `last`.
    pub(crate) fn up_to(&self, end: usize, last: Option<Step>) -> Sequence {
        let steps =
            self.steps.iter().take(end.saturating_sub(self.first)).map(|(step, _)| step.clone());
        Sequence { start: self.start.clone(), steps: steps.chain(last).collect() }
    }
}
