//! Shares a worker's time. Some kinds of step take fifty times as long as others, by amounts that depend
//! on the nodes, and without a limit they would crowd the rest out.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A kind of step that gets only part of the time.
pub trait Limited: Copy + Ord {
    /// Its share of the time, and the seconds that it has to earn before its first turn.
    fn terms(self) -> (f64, f64);
}

/// Clones share it.
#[derive(Clone)]
pub struct TimeBudget<Kind> {
    /// Without it, all is allowed, since the inputs may depend on no timing.
    started: Option<Instant>,
    spent: Arc<Mutex<BTreeMap<Kind, Duration>>>,
}

impl<Kind: Limited> TimeBudget<Kind> {
    pub fn new(is_timed: bool) -> Self {
        Self { started: is_timed.then(Instant::now), spent: Arc::default() }
    }

    pub fn is_timed(&self) -> bool {
        self.started.is_some()
    }

    pub fn allows(&self, kind: Kind) -> bool {
        let (share, first) = kind.terms();
        let spent = self.spent.lock().get(&kind).map_or(0.0, Duration::as_secs_f64);
        self.started.is_none_or(|at| spent + first <= share * at.elapsed().as_secs_f64())
    }

    pub fn charge(&self, kind: Kind, time: Duration) {
        *self.spent.lock().entry(kind).or_default() += time;
    }
}
