//! A live lane in a worker.

use crate::{
    Cancel, LiveReproducer, LiveRun, LiveSession, LiveTarget, Purpose, RecoveryPolicy, Runner,
    Steering,
};
use anyhow::Result;
use dissent_oracle::{CallTracker, Candidate, Cost, Lane, Results};
use dissent_util::{Counters, Mutator};
use fastrand::Rng;
use std::sync::Arc;
use std::time::{Duration, Instant};

const SAVING_INTERVAL: Duration = Duration::from_secs(15);

type InputOf<S> = <<S as Strategy>::Target as LiveTarget>::Input;

/// How a lane makes its inputs, and which of them it keeps.
pub trait Strategy {
    type Target: LiveTarget;

    /// How many runs in a hundred get a new input, once there is a corpus to mutate.
    const FRESH_PERCENT: u32;
    /// The size of the map of features.
    const FEATURES: usize;
    const MUTATORS: &'static [Mutator<InputOf<Self>>];

    fn generate(&self, rng: &mut Rng) -> InputOf<Self>;

    /// Makes an input fit this campaign's fork and limits.
    fn fit(&self, input: &mut InputOf<Self>, runner: &Runner<Self::Target>);

    fn cost(input: &InputOf<Self>) -> Cost;

    /// Marks what a corpus entry reached. It has to say that itself, since nodes are too slow to ask.
    fn mark_features(&mut self, input: &InputOf<Self>, features: &mut [u8]);

    /// Its last change to an input that is about to be played.
    fn before_run(&mut self, _input: &mut InputOf<Self>, _runner: &Runner<Self::Target>) {}

    /// Writes what an input reached into it, before it is marked.
    fn after_run(
        &mut self,
        played: &mut InputOf<Self>,
        run: &LiveRun<Self::Target>,
        runner: &mut Runner<Self::Target>,
        features: &mut [u8],
    );

    /// The next of the inputs that end a campaign, however short it was.
    fn closing_input(&mut self, _runner: &mut Runner<Self::Target>) -> Option<InputOf<Self>> {
        None
    }
}

pub struct LiveLane<S: Strategy> {
    strategy: S,
    runner: Runner<S::Target>,
    results: Results,
    candidates: Vec<Candidate<LiveReproducer<S::Target>>>,
    /// The last input, with the steps that were taken.
    played: Option<InputOf<S>>,
    next_saving: Instant,
}

impl<S: Strategy> LiveLane<S> {
    pub fn new(
        strategy: S,
        target: S::Target,
        steering: Steering,
        recoveries: RecoveryPolicy,
        campaign: Arc<dyn CallTracker>,
    ) -> Self {
        let session = LiveSession::new(Purpose::Fuzzing, recoveries);
        let cancel = Cancel::with(campaign);
        let runner = Runner::new(target, LiveSession { steering, cancel, ..session });
        let (results, next_saving) = (Results::default(), Instant::now());
        Self { strategy, runner, results, candidates: Vec::new(), played: None, next_saving }
    }

    fn play(&mut self, input: &mut InputOf<S>) -> Result<LiveRun<S::Target>> {
        let run = self.runner.run(input)?;
        for finding in self.results.count_and_select(run.report.clone()) {
            let history = self.runner.history_of(&run).into();
            self.candidates.push(Candidate { finding, input: input.clone(), history });
        }
        self.count_recoveries(false).map(|()| run)
    }

    fn count_recoveries(&mut self, gives_up: bool) -> Result<()> {
        for (report, past) in self.runner.recovered(gives_up)? {
            for finding in self.results.count_and_select(report) {
                let (Some(input), history) = (past.input.clone(), past.sealed.clone()) else {
                    break;
                };
                self.candidates.push(Candidate { finding, input, history });
            }
        }
        Ok(())
    }

    /// Says whether there was one.
    fn play_closing_input(&mut self) -> Result<bool> {
        let input = self.strategy.closing_input(&mut self.runner);
        input.map_or(Ok(false), |mut input| self.play(&mut input).map(|_| true))
    }
}

impl<S: Strategy> Lane for LiveLane<S> {
    type Reproducer = LiveReproducer<S::Target>;
    type Input = InputOf<S>;

    const FRESH_PERCENT: u32 = S::FRESH_PERCENT;

    fn features(&self) -> usize {
        S::FEATURES
    }

    fn generate(&self, rng: &mut Rng) -> Self::Input {
        self.strategy.generate(rng)
    }

    fn mutators(&self) -> &'static [Mutator<Self::Input>] {
        S::MUTATORS
    }

    fn fit(&self, input: &mut Self::Input) {
        self.strategy.fit(input, &self.runner);
    }

    fn run(&mut self, input: &Self::Input, features: &mut [u8]) -> Result<()> {
        let mut played = input.clone();
        self.strategy.before_run(&mut played, &self.runner);
        let run = self.play(&mut played)?;
        if Instant::now() >= self.next_saving {
            self.runner.session.steering.save()?;
            self.next_saving = Instant::now() + SAVING_INTERVAL;
        }
        self.strategy.after_run(&mut played, &run, &mut self.runner, features);
        self.strategy.mark_features(self.played.insert(played), features);
        Ok(())
    }

    fn reload(&mut self, input: &Self::Input, features: &mut [u8]) -> Result<()> {
        self.strategy.mark_features(input, features);
        Ok(())
    }

    fn as_run(&self, input: &Self::Input) -> Self::Input {
        self.played.as_ref().unwrap_or(input).clone()
    }

    fn cost(&self, input: &Self::Input) -> Cost {
        S::cost(input)
    }

    fn wind_down(&mut self) -> Result<bool> {
        if self.play_closing_input()? {
            return Ok(true);
        }
        self.runner.retire()?;
        self.count_recoveries(false)?;
        // Each check has deadlines of its own.
        Ok(self.runner.has_pending())
    }

    fn finish(&mut self, _: bool) -> Result<()> {
        self.runner.session.steering.save()?;
        // A closing input that is left now only notes what it had no time to check.
        self.runner.session.cancel.set();
        while self.play_closing_input()? {}
        self.runner.stop();
        self.count_recoveries(true)
    }

    fn candidates(&mut self) -> Vec<Candidate<Self::Reproducer>> {
        std::mem::take(&mut self.candidates)
    }

    fn results(&mut self) -> Results {
        self.results.clone()
    }

    fn counters(&mut self) -> Counters {
        self.runner.session.counters.clone()
    }

    fn gauges(&self) -> Counters {
        self.runner.session.steering.gauges(S::Target::LANE)
    }
}
