//! Swarm testing: each case switches some features off, and skews the rest.

use dissent_util::RngExt;
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Feature {
    Arithmetic,
    Environment,
    Memory,
    Storage,
    Transient,
    AccountQuery,
    Call,
    Precompile,
    SystemCall,
    Create,
    Log,
    Branch,
    Loop,
    Stack,
    EarlyExit,
    Junk,
    // The rest are not statements.
    SelfDestruct,
    Extremes,
    TightGas,
    Defects,
    Delegations,
    AccessLists,
    Withdrawals,
    OddAccounts,
    Conflicts,
    ExactGas,
}

/// Each feature, the percentage of cases that have it, and its usual weight among statements.
const FEATURES: [(Feature, u8, u32); 26] = {
    use Feature::*;
    [
        (Arithmetic, 50, 8),
        (Environment, 40, 3),
        (Memory, 50, 5),
        (Storage, 50, 5),
        (Transient, 35, 4),
        (AccountQuery, 50, 4),
        (Call, 75, 7),
        (Precompile, 35, 3),
        (SystemCall, 10, 2),
        (Create, 45, 4),
        (Log, 25, 2),
        (Branch, 50, 2),
        (Loop, 15, 1),
        (Stack, 20, 2),
        (EarlyExit, 40, 2),
        (Junk, 8, 1),
        (SelfDestruct, 35, 0),
        (Extremes, 35, 0),
        (TightGas, 30, 0),
        (Defects, 30, 0),
        (Delegations, 20, 0),
        (AccessLists, 40, 0),
        (Withdrawals, 30, 0),
        (OddAccounts, 35, 0),
        (Conflicts, 25, 0),
        (ExactGas, 15, 0),
    ]
};

/// The features that are on, each with its weight.
pub(super) struct Swarm(Vec<(Feature, u32)>);

impl Swarm {
    pub(super) fn new(rng: &mut Rng) -> Self {
        let mut on = Vec::new();
        for (feature, percent, weight) in FEATURES {
            if rng.u8(..100) < percent {
                on.push((feature, weight * rng.of(&[1, 1, 2, 4])));
            }
        }
        Self(on)
    }

    pub(super) fn has(&self, feature: Feature) -> bool {
        self.0.iter().any(|&(on, _)| on == feature)
    }

    pub(super) fn remove(&mut self, feature: Feature) {
        self.0.retain(|&(on, _)| on != feature);
    }

    pub(super) fn statement(&self, rng: &mut Rng) -> Feature {
        rng.weighted(&self.0, |it| it.1).map_or(Feature::Arithmetic, |it| it.0)
    }
}
