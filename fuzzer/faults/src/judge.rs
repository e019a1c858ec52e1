//! Repeats drills on nodes of its own.
//!
//! Faults race with the nodes' own threads, so one run proves little. A finding stands only if it
//! shows in each of several runs, and a replay has several tries. Together they make a finding that is
//! not marked flaky replay nine times of ten: that takes only 37% a run, and at that rate it would be
//! confirmed once in fifty.

use crate::runner::Runner;
use crate::{Drill, LANE, Record, SealedDrill, Setup, Stages, simplify};
use anyhow::Result;
use dissent_chain::format::Format;
use dissent_devnet::in_parallel;
use dissent_oracle::{Cause, Export, Finding, Judge, RunReport};
use std::iter::repeat_n;

const CONFIRMATIONS: usize = 4;
const TRIES: usize = 5;
/// A race that was confirmed by runs that shared the cores may show only under such load.
const CROWDED_ROUNDS: usize = 2;

pub struct FaultJudge {
    runner: Runner,
    /// While shrinking, one run will do. The result is confirmed again.
    is_hasty: bool,
}

impl FaultJudge {
    pub fn new(setup: Setup, stages: Stages) -> Self {
        Self { runner: Runner::new(setup, stages), is_hasty: false }
    }

    /// Of the last run.
    pub fn record(&self) -> &Record {
        &self.runner.record
    }

    pub fn try_once(&mut self, drill: &Drill) -> Result<RunReport> {
        Ok(self.runner.run(&mut drill.clone())?.1)
    }

    /// Plays a drill for each way to deal its nodes to the clients, up to the first finding.
    /// A client that leaves one of them undecided has not run the drill.
    pub fn try_each_cast(&mut self, drill: &Drill) -> Result<RunReport> {
        let (mut sealed, mut judgement) = self.runner.run(&mut drill.clone())?;
        for cast in 0..self.runner.company(&sealed).len() {
            if cast > 0 {
                sealed.plot.cast = sealed.plot.cast.wrapping_add(1);
                judgement = judgement.then(|| self.runner.play(&mut sealed))?;
            }
            // Whether a kill costs a node its state is a matter of timing.
            for _ in 1..TRIES {
                if !self.runner.undecided.is_empty() {
                    judgement = judgement.then(|| self.runner.play(&mut sealed))?;
                }
            }
        }
        Ok(judgement)
    }

    /// The runs mostly wait, so they go side by side.
    fn always_shows(&self, drill: &SealedDrill, id: &str) -> Result<bool> {
        let runs = self.side_by_side(drill, CONFIRMATIONS - 1)?;
        Ok(runs.iter().all(|(run, _)| run.finding().is_some_and(|found| found.id == id)))
    }

    /// Load alone can make a node fail in other ways, so only the same cause counts.
    fn play_in_a_crowd(&mut self, drill: &SealedDrill, cause: &Cause) -> Result<RunReport> {
        for _ in 0..CROWDED_ROUNDS {
            for (run, record) in self.side_by_side(drill, CONFIRMATIONS)? {
                if run.finding().is_some_and(|found| found.dispute.cause == *cause) {
                    self.runner.record = record;
                    return Ok(run);
                }
            }
        }
        Ok(RunReport::default())
    }

    fn side_by_side(&self, drill: &SealedDrill, runs: usize) -> Result<Vec<(RunReport, Record)>> {
        let Runner { setup, stages, .. } = &self.runner;
        let run = |_| {
            let mut runner = Runner::new(setup.clone(), stages.clone());
            Ok((runner.play_again(&mut drill.clone())?, runner.record))
        };
        in_parallel(0..runs, run).into_iter().collect()
    }
}

impl Judge for FaultJudge {
    type Input = Drill;
    type Sealed = SealedDrill;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-drill", version: 1 };

    fn refresh(&mut self) {
        *self = Self::new(self.runner.setup.clone(), self.runner.stages.clone());
    }

    fn focus(&mut self, _: &Finding) {
        self.is_hasty = true;
    }

    fn try_input(&mut self, drill: &Drill) -> Result<(SealedDrill, RunReport)> {
        let (sealed, judgement) = self.runner.run(&mut drill.clone())?;
        let is_unsteady = match judgement.finding() {
            Some(finding) if !self.is_hasty => !self.always_shows(&sealed, &finding.id)?,
            _ => false,
        };
        Ok((sealed, if is_unsteady { RunReport::default() } else { judgement }))
    }

    fn replay(&mut self, sequence: &[SealedDrill]) -> Result<RunReport> {
        let mut runs = sequence.iter().flat_map(|drill| repeat_n(drill, TRIES));
        runs.try_fold(RunReport::default(), |so_far, drill| {
            so_far.then(|| self.runner.play_again(&mut drill.clone()))
        })
    }

    fn replay_finding(&mut self, finding: &Finding, sequence: &[SealedDrill]) -> Result<RunReport> {
        // A beacon node lives by the clock, so load would only make it fail for other reasons.
        let mut drills = sequence.iter().filter(|drill| drill.chain.is_some());
        drills.try_fold(self.replay(sequence)?, |so_far, drill| {
            so_far.then(|| self.play_in_a_crowd(drill, &finding.dispute.cause))
        })
    }

    fn simplify(&self, drill: &Drill, nth: usize) -> Option<Drill> {
        simplify::simplify(drill, nth)
    }

    fn exports(&mut self, _: &Drill, _: &Finding) -> Result<Vec<Export>> {
        Ok(Vec::new())
    }
}
