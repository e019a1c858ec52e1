//! What waits for a slow client, and in which order.

use crate::trial::Trial;
use dissent_chain::Depth;
use std::collections::BTreeMap;
use std::sync::Arc;

/// For each depth. Past this many, the least novel trial is dropped.
const CAPACITY: usize = 4_096;
/// Trials that reached nothing new are only there to keep the client busy.
const ORDINARY_CAPACITY: usize = 64;
/// `import` depth gets one turn in this many. Most of what it runs has run at the other depth.
const IMPORT_TURN: u64 = 5;

#[derive(Default)]
pub(crate) struct Backlog {
    /// For each depth, by novelty, and then newest last.
    waiting: [BTreeMap<(u32, u64), Arc<Trial>>; 2],
    arrivals: u64,
    turns: u64,
    pub(crate) dropped: u64,
}

impl Backlog {
    pub(crate) fn push(&mut self, trial: Arc<Trial>, novelty: u32) {
        let waiting = &mut self.waiting[usize::from(trial.case().depth() == Depth::Import)];
        self.arrivals += 1;
        waiting.insert((novelty, self.arrivals), trial);
        if waiting.len() > if novelty == 0 { ORDINARY_CAPACITY } else { CAPACITY } {
            waiting.pop_first();
            self.dropped += 1;
        }
    }

    /// The most novel trial of the depth whose turn it is.
    pub(crate) fn pop(&mut self) -> Option<Arc<Trial>> {
        self.turns += 1;
        let first = usize::from(self.turns.is_multiple_of(IMPORT_TURN));
        let (_, trial) =
            [first, 1 - first].into_iter().find_map(|depth| self.waiting[depth].pop_last())?;
        Some(trial)
    }

    pub(crate) fn len(&self) -> usize {
        self.waiting.iter().map(BTreeMap::len).sum()
    }
}
