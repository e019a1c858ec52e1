//! Shares a node's time. What the steps below cost depends on the node and grows with the chain, and
//! without a limit they would crowd the blocks out.

use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Anything but handing over the next block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumCount)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Extra {
    Checks,
    Restarts,
    Syncs,
    Builds,
    Pauses,
    Forgeries,
    /// Deep forks, and runs of empty blocks.
    Distance,
}

impl Extra {
    /// Its share of the time, and the seconds that it has to earn before its first turn.
    fn terms(self) -> (f64, f64) {
        match self {
            Self::Checks => (0.05, 0.0),
            Self::Restarts => (0.05, 0.4),
            Self::Syncs => (0.04, 0.8),
            Self::Builds => (0.01, 0.0),
            Self::Pauses => (0.01, 0.0),
            Self::Forgeries => (0.02, 0.0),
            Self::Distance => (0.06, 0.1),
        }
    }
}

/// Clones share it.
#[derive(Clone)]
pub(crate) struct TimeBudget {
    /// Without it, all is allowed, since the inputs may depend on no timing.
    started: Option<Instant>,
    spent: Arc<Mutex<[Duration; <Extra as strum::EnumCount>::COUNT]>>,
}

impl TimeBudget {
    pub(crate) fn new(is_timed: bool) -> Self {
        Self { started: is_timed.then(Instant::now), spent: Arc::default() }
    }

    pub(crate) fn is_timed(&self) -> bool {
        self.started.is_some()
    }

    pub(crate) fn allows(&self, extra: Extra) -> bool {
        let ((share, first), spent) = (extra.terms(), self.spent.lock()[extra as usize]);
        self.started
            .is_none_or(|at| spent.as_secs_f64() + first <= share * at.elapsed().as_secs_f64())
    }

    pub(crate) fn charge(&self, extra: Extra, time: Duration) {
        self.spent.lock()[extra as usize] += time;
    }
}
