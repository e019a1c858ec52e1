//! Fault cases without a campaign around them, to measure the learner.

use crate::FaultsSetup;
use crate::case::mutate;
use crate::target::FaultsTarget;
use anyhow::{Result, ensure};
use dissent_clients::Layer;
use dissent_live::{LiveSession, LiveTarget, Purpose, RecoveryPolicy, Runner};
use fastrand::Rng;

const STEPS_PER_CASE: usize = 20;
/// Fault cases that take no step, since the clients differ on their chain, before it is given up.
const MAX_IDLE: usize = 50;

/// How many summaries there are after exactly this many steps. A seed gives the same chains whatever
/// picks the steps.
pub fn summaries_after(setup: &FaultsSetup, seed: u64, steps: usize) -> Result<usize> {
    let session = LiveSession::new(Purpose::Fuzzing, RecoveryPolicy::Skipped);
    let (mut runner, mut rng) =
        (Runner::new(FaultsTarget::new(setup), session), Rng::with_seed(seed));
    let (fork, mut taken, mut idle) = (setup.comparison.fork, 0, 0);
    while taken < steps {
        let mut input = mutate::generate(Layer::Execution, fork, &mut rng);
        mutate::fit(&mut input, Layer::Execution, fork);
        input.schedule.steps = mutate::steered(STEPS_PER_CASE.min(steps - taken), &mut rng.fork());
        input.gaps.clear();
        runner.run(&mut input)?;
        taken += runner.target.nemesis_state.steps;
        idle += usize::from(runner.target.nemesis_state.steps == 0);
        ensure!(idle < MAX_IDLE, "the nodes take no steps; run `dissent clients check` on them");
    }
    Ok(runner.session.steering.learner.summaries())
}
