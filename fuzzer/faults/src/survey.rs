//! Drills without a campaign around them, to measure the learner.

use crate::learner::lock;
use crate::runner::Runner;
use crate::{Setup, Stages, mutate};
use anyhow::{Result, ensure};
use dissent_devnet::Layer;
use fastrand::Rng;

const STEPS_PER_DRILL: usize = 20;
/// Drills that take no step, since the clients differ on their chain, before it is given up.
const MAX_IDLE: usize = 50;

/// How many summaries there are after exactly this many steps. A seed gives the same chains whatever
/// picks the steps.
pub fn summaries_after(setup: &Setup, stages: Stages, seed: u64, steps: usize) -> Result<usize> {
    let (mut runner, mut rng) = (Runner::new(setup.clone(), stages), Rng::with_seed(seed));
    runner.goes_on = Box::new(|_, _| false);
    let (mut taken, mut idle) = (0, 0);
    while taken < steps {
        let mut drill = mutate::drill(Layer::Execution, setup.evm.fork, &mut rng);
        mutate::fit(&mut drill, Layer::Execution, setup.evm.fork);
        drill.plot.steps = mutate::steered(STEPS_PER_DRILL.min(steps - taken), &mut rng.fork());
        drill.gaps.clear();
        runner.run(&mut drill)?;
        taken += runner.steps_taken;
        idle += usize::from(runner.steps_taken == 0);
        ensure!(idle < MAX_IDLE, "the nodes take no steps; run `dissent clients check` on them");
    }
    Ok(lock(&runner.learner).summaries())
}
