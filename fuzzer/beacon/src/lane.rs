//! The beacon lane in a worker.

use crate::runner::Runner;
use crate::script::Script;
use crate::{BeaconJudge, LANE, Setup, mutate};
use anyhow::Result;
use dissent_oracle::{Cost, Lane, Mutator, Results, RunReport, Suspect, Tally};
use fastrand::Rng;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const FEATURES: usize = 1 << 18;
const SAVING_INTERVAL: Duration = Duration::from_secs(15);

pub struct BeaconLane {
    runner: Runner,
    models: PathBuf,
    saved: Instant,
    suspects: Vec<Suspect<BeaconJudge>>,
    results: Results,
    reached: BTreeSet<u32>,
    /// The last script, with the messages that were sent.
    played: Option<Script>,
}

impl BeaconLane {
    /// `models` is the folder that the nodes' state models are kept in.
    pub fn new(setup: Setup, models: PathBuf) -> Result<Self> {
        let mut runner = Runner::new(setup);
        runner.models.load(&models, runner.setup.nodes.iter().map(|node| node.name.as_str()))?;
        let (suspects, results, reached, played) = Default::default();
        Ok(Self { runner, models, saved: Instant::now(), suspects, results, reached, played })
    }

    fn count(&mut self, report: RunReport, script: &Script) {
        for finding in self.results.count(report) {
            let history = self.runner.history.clone();
            self.suspects.push(Suspect { finding, input: script.clone(), history });
        }
    }
}

impl Lane for BeaconLane {
    type Judge = BeaconJudge;
    type Input = Script;

    const FRESH_PERCENT: u32 = 60;

    fn features(&self) -> usize {
        FEATURES
    }

    fn generate(&self, rng: &mut Rng) -> Script {
        mutate::script(self.runner.setup.fork, rng)
    }

    fn mutators(&self) -> &'static [Mutator<Script>] {
        mutate::MUTATORS
    }

    fn fit(&self, script: &mut Script) {
        let setup = &self.runner.setup;
        script.fork = setup.fork;
        if setup.nodes.is_empty() {
            script.live = Default::default();
        } else {
            script.chain = Default::default();
            script.live.opening.take_if(|_| !self.runner.is_due_for_renewal());
        }
        mutate::fit(script);
    }

    fn run(&mut self, script: &Script, features: &mut [u8]) -> Result<()> {
        let mut played = script.clone();
        let (_, report) = self.runner.run(&mut played)?;
        self.count(report, &played);
        if self.saved.elapsed() > SAVING_INTERVAL {
            self.runner.models.save(&self.models)?;
            self.saved = Instant::now();
        }
        played.news = self
            .runner
            .features
            .iter()
            .copied()
            .filter(|feature| !self.reached.contains(feature))
            .collect();
        self.recall(&played, features)?;
        self.played = Some(played);
        Ok(())
    }

    fn recall(&mut self, script: &Script, features: &mut [u8]) -> Result<()> {
        self.reached.extend(&script.news);
        script.news.iter().for_each(|&feature| features[feature as usize % FEATURES] = 1);
        Ok(())
    }

    fn as_run(&self, script: &Script) -> Script {
        self.played.as_ref().unwrap_or(script).clone()
    }

    /// What the other worker found has nothing left in it here, and is hardly ever picked.
    fn cost(&self, script: &Script) -> Cost {
        let is_hollow = script.chain.blocks.is_empty() && script.live.is_empty();
        Cost(if is_hollow { 1_000 } else { 8 + script.chain.blocks.len() as u64 })
    }

    fn admitted(&mut self, _: &Script, _: u32) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, hurry: bool) -> Result<()> {
        self.runner.models.save(&self.models)?;
        let (script, report) = self.runner.close(hurry)?;
        self.count(report, &script);
        self.runner.retire();
        Ok(())
    }

    fn suspects(&mut self) -> Vec<Suspect<BeaconJudge>> {
        std::mem::take(&mut self.suspects)
    }

    fn results(&mut self) -> Results {
        self.results.clone()
    }

    fn tally(&mut self) -> Tally {
        self.runner.tally.clone()
    }

    fn gauges(&self) -> Tally {
        self.runner.models.gauges(LANE)
    }
}
