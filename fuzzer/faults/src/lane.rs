//! The faults lane in a worker, on the nodes of one layer.

use crate::learner::{Learner, lock};
use crate::runner::Runner;
use crate::{Checks, Drill, FaultJudge, Hurry, LANE, Plot, Setup, Stages, mutate};
use anyhow::{Context, Result, anyhow};
use dissent_devnet::{Layer, Timer, Wait};
use dissent_oracle::{Cost, Lane, Mutator, Probe, Reason, Results, RunReport, Suspect, Tally};
use fastrand::Rng;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const FEATURES: usize = 1 << 20;
/// A node may take minutes to heal, so the next drill does not wait for it. This many can be left to heal at once.
const BEDS: usize = 4;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A drill on a thread of its own.
struct Run {
    drill: Drill,
    /// Set once the faults are over, with the steps that were taken.
    healing: Arc<OnceLock<(Plot, Checks)>>,
    thread: JoinHandle<Result<(Drill, RunReport, Tally)>>,
}

pub struct FaultLane {
    setup: Setup,
    stages: Stages,
    layer: Layer,
    learner: Arc<Mutex<Learner>>,
    /// Where what it learns is kept.
    model: PathBuf,
    probe: Rc<dyn Probe>,
    hurry: Hurry,
    ward: Vec<Run>,
    suspects: Vec<Suspect<FaultJudge>>,
    tally: Tally,
    results: Results,
    played: Option<Drill>,
}

impl FaultLane {
    pub fn new(setup: Setup, stages: Stages, models: &Path, probe: Rc<dyn Probe>) -> Result<Self> {
        let layer = setup.nodes.first().context("the faults lane has no node")?.layer;
        let model = models.join(LANE).join(format!("{layer:?}.json").to_lowercase());
        let learner = Arc::new(Learner::load(&model)?.into());
        let (hurry, ward, suspects, tally, results, played) = Default::default();
        Ok(Self {
            setup,
            stages,
            layer,
            learner,
            model,
            probe,
            hurry,
            ward,
            suspects,
            tally,
            results,
            played,
        })
    }

    fn begin(&self, drill: &Drill) -> Run {
        let (setup, stages) = (self.setup.clone(), self.stages.clone());
        let (learner, hurry) = (self.learner.clone(), self.hurry.clone());
        let healing = Arc::<OnceLock<_>>::default();
        let (mut played, shared) = (drill.clone(), healing.clone());
        let thread = thread::spawn(move || {
            let mut runner = Runner::new(setup, stages);
            (runner.learner, runner.hurry) = (learner, hurry);
            runner.goes_on =
                Box::new(move |plot, checks| shared.set((plot.clone(), checks.clone())).is_ok());
            let (_, report) = runner.run(&mut played)?;
            Ok((played, report, runner.tally))
        });
        Run { drill: drill.clone(), healing, thread }
    }

    fn conclude(&mut self, run: Run) -> Result<Drill> {
        let joined = run.thread.join();
        let (mut drill, report, tally) =
            joined.map_err(|_| anyhow!("a drill panicked, which is a bug in dissent"))??;
        self.tally.merge(&tally);
        // The offspring of a drill that ends in trouble would mostly meet the same trouble.
        drill.summary.take_if(|_| report.is_finding());
        self.count(&drill, report);
        Ok(drill)
    }

    fn count(&mut self, drill: &Drill, report: RunReport) {
        self.tally.add(&["lanes", LANE, "transactions"], drill.case.transactions().count() as u64);
        for finding in self.results.count(report) {
            self.suspects.push(Suspect { finding, input: drill.clone(), history: Vec::new() });
        }
    }

    /// Concludes the drills that heal meanwhile. It gives way once the campaign is hurried.
    fn wait_until(&mut self, is_over: impl Fn(&Self) -> bool) -> Result<()> {
        loop {
            self.discharge()?;
            if is_over(self) || self.probe.is_hurried() {
                return Ok(());
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn discharge(&mut self) -> Result<()> {
        let healed: Vec<_> = self.ward.extract_if(.., |run| run.thread.is_finished()).collect();
        healed.into_iter().try_for_each(|run| self.conclude(run).map(drop))
    }

    /// Calls off the drills that are left. The checks that they have made stand.
    fn abandon(&mut self) -> Result<()> {
        self.hurry.set();
        self.tally.add(&["lanes", LANE, "unchecked"], self.ward.len() as u64);
        let deadline = Timer::new(self.setup.evm.limits).deadline(Wait::Exit);
        while !self.ward.is_empty() && !deadline.has_passed() {
            thread::sleep(POLL_INTERVAL);
            self.discharge()?;
        }
        for Run { drill, healing, .. } in std::mem::take(&mut self.ward) {
            if let Some((plot, checks)) = healing.get() {
                self.count(
                    &Drill { plot: plot.clone(), ..drill },
                    checks.report(Reason::Interrupted),
                );
            }
        }
        Ok(())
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
        let (run, timer) = (self.begin(drill), Timer::new(self.setup.evm.limits));
        self.played = None;
        self.wait_until(|_| run.healing.get().is_some() || run.thread.is_finished())?;
        lock(&self.learner).save(&self.model)?;
        let deadline = timer.deadline(Wait::Rpc);
        self.wait_until(|_| run.thread.is_finished() || deadline.has_passed())?;
        if run.thread.is_finished() {
            let played = self.conclude(run)?;
            self.recall(&played, features)?;
            self.played = Some(played);
        } else {
            self.ward.push(run);
        }
        self.wait_until(|lane| lane.ward.len() <= BEDS)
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

    fn wind_down(&mut self) -> Result<bool> {
        self.discharge()?;
        // Each drill has deadlines of its own.
        Ok(!self.ward.is_empty())
    }

    fn finish(&mut self, _: bool) -> Result<()> {
        self.discharge()?;
        self.abandon()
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
