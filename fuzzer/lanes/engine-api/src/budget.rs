//! The shares of a node's time. What these steps cost depends on the node, and grows with the chain.

use dissent_live::Limited;

pub(crate) type TimeBudget = dissent_live::TimeBudget<Extra>;

/// Anything but handing over the next block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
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

impl Limited for Extra {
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
