//! Which fault cases a campaign plays, and which of them it keeps.

use crate::case::mutate;
use crate::target::FaultsTarget;
use crate::{FaultCase, LANE};
use dissent_chain::Fork;
use dissent_clients::Layer;
use dissent_live::{LiveRun, Runner, Strategy};
use dissent_oracle::Cost;
use dissent_util::Mutator;
use fastrand::Rng;

/// A worker has the nodes of one layer.
pub struct FaultsStrategy {
    pub(crate) layer: Layer,
    pub(crate) fork: Fork,
}

impl Strategy for FaultsStrategy {
    type Target = FaultsTarget;

    const FRESH_PERCENT: u32 = 40;
    const FEATURES: usize = 1 << 20;
    const MUTATORS: &'static [Mutator<FaultCase>] = mutate::MUTATORS;

    fn generate(&self, rng: &mut Rng) -> FaultCase {
        mutate::generate(self.layer, self.fork, rng)
    }

    fn fit(&self, input: &mut FaultCase, _: &Runner<FaultsTarget>) {
        mutate::fit(input, self.layer, self.fork);
    }

    /// One that has waypoints comes of the user's scenario, and is picked far more often.
    fn cost(input: &FaultCase) -> Cost {
        let blocks: u64 = input.gaps.iter().copied().map(u64::from).sum();
        Cost(if input.schedule.waypoints.is_empty() { (8 + blocks / 16).pow(2) } else { 1 })
    }

    fn mark_features(&mut self, input: &FaultCase, features: &mut [u8]) {
        input.summary.iter().for_each(|&summary| features[summary as usize % Self::FEATURES] = 1);
    }

    fn after_run(
        &mut self,
        played: &mut FaultCase,
        run: &LiveRun<FaultsTarget>,
        runner: &mut Runner<FaultsTarget>,
        _: &mut [u8],
    ) {
        let transactions = played.case.transactions().count() as u64;
        runner.session.counters.add(&["lanes", LANE, "transactions"], transactions);
        // The offspring of one that ends badly, or is slow to heal, would mostly do the same.
        played.summary = runner
            .target
            .nemesis_state
            .summary
            .filter(|_| !run.report.is_finding() && !run.is_pending);
    }
}
