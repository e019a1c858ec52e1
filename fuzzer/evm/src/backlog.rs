//! What waits for a slow client, and in which order.

use crate::cost;
use crate::trial::Trial;
use dissent_chain::Depth;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// For each class. Past this many, the least novel trial is dropped.
const CAPACITY: usize = 4_096;
/// Trials that reached nothing new are only there to keep the client busy.
const ORDINARY_CAPACITY: usize = 64;
/// The share of a client's time that each class gets: plain cases, those with curves, which can take a
/// client seconds, and `import` depth, most of whose cases have run at the other depth.
const SHARES: [f64; 3] = [0.6, 0.15, 0.25];

#[derive(Default)]
pub(crate) struct Backlog {
    /// For each class, by novelty, and then newest last.
    waiting: [BTreeMap<(u32, u64), Arc<Trial>>; SHARES.len()],
    /// The seconds that each class has had, over its share.
    had: [f64; SHARES.len()],
    arrivals: u64,
    pub(crate) dropped: u64,
}

fn class(trial: &Trial) -> usize {
    if trial.case().depth() == Depth::Import { 2 } else { cost::has_curves(&trial.input).into() }
}

impl Backlog {
    pub(crate) fn push(&mut self, trial: Arc<Trial>, novelty: u32) {
        // Most trials end here, before the walk that finding their class takes.
        if novelty == 0
            && trial.case().depth() == Depth::Execute
            && self.waiting[0].len() >= ORDINARY_CAPACITY
        {
            self.dropped += 1;
            return;
        }
        let waiting = &mut self.waiting[class(&trial)];
        self.arrivals += 1;
        waiting.insert((novelty, self.arrivals), trial);
        if waiting.len() > if novelty == 0 { ORDINARY_CAPACITY } else { CAPACITY } {
            waiting.pop_first();
            self.dropped += 1;
        }
    }

    /// The most novel trial of the class that is furthest behind its share.
    pub(crate) fn pop(&mut self) -> Option<Arc<Trial>> {
        let classes = (0..SHARES.len()).filter(|&class| !self.waiting[class].is_empty());
        let behind =
            classes.min_by(|&first, &second| self.had[first].total_cmp(&self.had[second]))?;
        self.waiting[behind].pop_last().map(|(_, trial)| trial)
    }

    pub(crate) fn charge(&mut self, trial: &Trial, time: Duration) {
        let class = class(trial);
        self.had[class] += time.as_secs_f64() / SHARES[class];
    }

    pub(crate) fn len(&self) -> usize {
        self.waiting.iter().map(BTreeMap::len).sum()
    }
}
