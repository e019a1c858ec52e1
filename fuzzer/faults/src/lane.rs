//! The faults lane in a worker, on the nodes of one layer.

use crate::learner::Learner;
use crate::runner::Runner;
use crate::{Drill, FaultJudge, LANE, Setup, Stages, mutate};
use anyhow::{Context, Result};
use dissent_devnet::Layer;
use dissent_oracle::{Cost, Lane, Mutator, Suspect, Tally};
use fastrand::Rng;
use std::path::{Path, PathBuf};

const FEATURES: usize = 1 << 20;

pub struct FaultLane {
    runner: Runner,
    layer: Layer,
    /// Where what it learns is kept.
    model: PathBuf,
    suspects: Vec<Suspect<FaultJudge>>,
    /// The last drill, with the steps that were taken.
    played: Option<Drill>,
}

impl FaultLane {
    pub fn new(setup: Setup, stages: Stages, models: &Path) -> Result<Self> {
        let layer = setup.nodes.first().context("the faults lane has no node")?.layer;
        let model = models.join(LANE).join(format!("{layer:?}.json").to_lowercase());
        let mut runner = Runner::new(setup, stages);
        runner.learner = Learner::load(&model)?;
        Ok(Self { runner, layer, model, suspects: Vec::new(), played: None })
    }
}

impl Lane for FaultLane {
    type Judge = FaultJudge;
    type Input = Drill;

    const FRESH_PERCENT: u32 = 40;

    fn features(&self) -> usize {
        FEATURES
    }

    fn generate(&self, rng: &mut Rng) -> Drill {
        mutate::drill(self.layer, self.runner.setup.evm.fork, rng)
    }

    fn mutators(&self) -> &'static [Mutator<Drill>] {
        mutate::MUTATORS
    }

    fn fit(&self, drill: &mut Drill) {
        mutate::fit(drill, self.layer, self.runner.setup.evm.fork);
    }

    fn run(&mut self, drill: &Drill, features: &mut [u8]) -> Result<()> {
        let mut played = drill.clone();
        let (_, judgement) = self.runner.run(&mut played)?;
        self.runner
            .tally
            .add(&["lanes", LANE, "transactions"], drill.case.transactions().count() as u64);
        // The offspring of a drill that ends in trouble would mostly wait for the same trouble.
        played.summary.take_if(|_| judgement.is_finding());
        if let Some(finding) = judgement.count(&mut self.runner.tally) {
            self.suspects.push(Suspect { finding, input: played.clone(), history: Vec::new() });
        }
        self.runner.learner.save(&self.model)?;
        self.recall(&played, features)?;
        self.played = Some(played);
        Ok(())
    }

    fn recall(&mut self, drill: &Drill, features: &mut [u8]) -> Result<()> {
        drill.summary.iter().for_each(|&summary| features[summary as usize % FEATURES] = 1);
        Ok(())
    }

    fn as_run(&self, drill: &Drill) -> Drill {
        self.played.as_ref().unwrap_or(drill).clone()
    }

    /// A drill that has waypoints comes of the user's scenario, and is picked far more often.
    fn cost(&self, drill: &Drill) -> Cost {
        let blocks: u64 = drill.gaps.iter().copied().map(u64::from).sum();
        Cost(if drill.plot.waypoints.is_empty() { 8 + blocks / 16 } else { 1 })
    }

    fn admitted(&mut self, _: &Drill, _: u32) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    fn suspects(&mut self) -> Vec<Suspect<FaultJudge>> {
        std::mem::take(&mut self.suspects)
    }

    fn tally(&mut self) -> Tally {
        self.runner.tally.clone()
    }

    fn gauges(&self) -> Tally {
        let mut gauges = Tally::default();
        gauges.add(&["lanes", LANE, "summaries"], self.runner.learner.summaries() as u64);
        gauges
    }
}
