//! The faults lane in a worker, on the nodes of one layer.

use crate::learner::{Learner, lock};
use crate::runner::Runner;
use crate::{Drill, FaultJudge, LANE, Setup, Stages, mutate};
use anyhow::{Context, Result, anyhow};
use dissent_devnet::Layer;
use dissent_oracle::{Cost, Lane, Mutator, Results, RunReport, Suspect, Tally};
use fastrand::Rng;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const FEATURES: usize = 1 << 20;
/// A node may take minutes to heal, so the next drill does not wait for it. This many can be left to heal at once.
const BEDS: usize = 4;
/// When the campaign's time is up, they get this many times the time limit.
const LAST_HEALING: u32 = 6;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A drill, with the steps that were taken, and what came of it.
type Run = JoinHandle<Result<(Drill, RunReport, Tally)>>;

pub struct FaultLane {
    setup: Setup,
    stages: Stages,
    layer: Layer,
    learner: Arc<Mutex<Learner>>,
    /// Where what it learns is kept.
    model: PathBuf,
    ward: Vec<Run>,
    suspects: Vec<Suspect<FaultJudge>>,
    tally: Tally,
    results: Results,
    played: Option<Drill>,
}

impl FaultLane {
    pub fn new(setup: Setup, stages: Stages, models: &Path) -> Result<Self> {
        let layer = setup.nodes.first().context("the faults lane has no node")?.layer;
        let model = models.join(LANE).join(format!("{layer:?}.json").to_lowercase());
        let learner = Arc::new(Learner::load(&model)?.into());
        let (ward, suspects, tally, results, played) = Default::default();
        Ok(Self { setup, stages, layer, learner, model, ward, suspects, tally, results, played })
    }

    /// Returns once the faults are over.
    fn begin(&self, mut drill: Drill) -> Run {
        let (setup, stages, learner) =
            (self.setup.clone(), self.stages.clone(), self.learner.clone());
        let (sender, faults_are_over) = mpsc::channel();
        let run = thread::spawn(move || {
            let mut runner = Runner::new(setup, stages);
            (runner.learner, runner.goes_on) = (learner, Box::new(move || sender.send(()).is_ok()));
            let (_, judgement) = runner.run(&mut drill)?;
            Ok((drill, judgement, runner.tally))
        });
        faults_are_over.recv().ok();
        run
    }

    fn conclude(&mut self, run: Run) -> Result<Drill> {
        let (mut drill, judgement, tally) =
            run.join().map_err(|_| anyhow!("a drill panicked, which is a bug in dissent"))??;
        self.tally.merge(&tally);
        self.tally.add(&["lanes", LANE, "transactions"], drill.case.transactions().count() as u64);
        // The offspring of a drill that ends in trouble would mostly meet the same trouble.
        drill.summary.take_if(|_| judgement.is_finding());
        for finding in self.results.count(judgement) {
            self.suspects.push(Suspect { finding, input: drill.clone(), history: Vec::new() });
        }
        Ok(drill)
    }

    /// Concludes the drills that have healed, until few enough are left or the time is up.
    fn discharge(&mut self, most: usize, time: Duration) -> Result<()> {
        let started = Instant::now();
        loop {
            for run in self.ward.extract_if(.., |run| run.is_finished()).collect::<Vec<_>>() {
                self.conclude(run)?;
            }
            if self.ward.len() <= most || started.elapsed() >= time {
                return Ok(());
            }
            thread::sleep(POLL_INTERVAL);
        }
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
        mutate::drill(self.layer, self.setup.evm.fork, rng)
    }

    fn mutators(&self) -> &'static [Mutator<Drill>] {
        mutate::MUTATORS
    }

    fn fit(&self, drill: &mut Drill) {
        mutate::fit(drill, self.layer, self.setup.evm.fork);
    }

    fn run(&mut self, drill: &Drill, features: &mut [u8]) -> Result<()> {
        let (run, healing) = (self.begin(drill.clone()), Instant::now());
        lock(&self.learner).save(&self.model)?;
        while !run.is_finished() && healing.elapsed() < self.setup.evm.limits.time {
            thread::sleep(POLL_INTERVAL);
        }
        if run.is_finished() {
            let played = self.conclude(run)?;
            self.recall(&played, features)?;
            self.played = Some(played);
        } else {
            self.ward.push(run);
        }
        self.discharge(BEDS, Duration::MAX)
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

    fn finish(&mut self, hurry: bool) -> Result<()> {
        self.discharge(0, self.setup.evm.limits.time * if hurry { 0 } else { LAST_HEALING })?;
        self.tally.add(&["lanes", LANE, "unchecked"], self.ward.len() as u64);
        Ok(())
    }

    fn suspects(&mut self) -> Vec<Suspect<FaultJudge>> {
        std::mem::take(&mut self.suspects)
    }

    fn results(&mut self) -> Results {
        self.results.clone()
    }

    fn tally(&mut self) -> Tally {
        self.tally.clone()
    }

    fn gauges(&self) -> Tally {
        let mut gauges = Tally::default();
        gauges.add(&["lanes", LANE, "summaries"], lock(&self.learner).summaries() as u64);
        gauges
    }
}
