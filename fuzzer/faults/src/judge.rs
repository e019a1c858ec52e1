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
use dissent_oracle::{Export, Finding, Judge, Judgement, Tally};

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

    pub fn try_once(&mut self, drill: &Drill) -> Result<Judgement> {
        Ok(self.runner.run(&mut drill.clone())?.1)
    }

    /// Plays a drill once for each way to deal its nodes to the clients, up to the first finding.
    pub fn try_each_cast(&mut self, drill: &Drill) -> Result<Judgement> {
        let (mut sealed, mut judgement) = self.runner.run(&mut drill.clone())?;
        for _ in 1..self.runner.company(&sealed).len() {
            sealed.plot.cast = sealed.plot.cast.wrapping_add(1);
            judgement = judgement.then(|| self.runner.play(&mut sealed))?;
        }
        Ok(judgement)
    }

    /// The runs mostly wait, so they go side by side.
    fn always_shows(&self, drill: &SealedDrill, id: &str) -> Result<bool> {
        let runs = self.side_by_side(drill, CONFIRMATIONS - 1)?;
        Ok(runs.iter().all(|run| matches!(run, Judgement::Found(found) if found.id == id)))
    }

    fn play_until_it_shows(&mut self, drill: &SealedDrill) -> Result<Judgement> {
        let alone = (0..TRIES).try_fold(Judgement::Agreed, |so_far, _| {
            so_far.then(|| self.runner.play_again(&mut drill.clone()))
        })?;
        // A beacon node lives by the clock, so load would make it fail for other reasons.
        let rounds = if drill.chain.is_some() { CROWDED_ROUNDS } else { 0 };
        (0..rounds).try_fold(alone, |so_far, _| {
            so_far.then(|| {
                let runs = self.side_by_side(drill, CONFIRMATIONS)?;
                Ok(runs.into_iter().find(Judgement::is_finding).unwrap_or(Judgement::Agreed))
            })
        })
    }

    fn side_by_side(&self, drill: &SealedDrill, runs: usize) -> Result<Vec<Judgement>> {
        let Runner { setup, stages, .. } = &self.runner;
        let run = |_| Runner::new(setup.clone(), stages.clone()).play_again(&mut drill.clone());
        in_parallel(0..runs, run).into_iter().collect()
    }
}

impl Judge for FaultJudge {
    type Input = Drill;
    type Sealed = SealedDrill;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-drill", version: 1 };

    fn refresh(&mut self) {
        let tally = self.tally();
        *self = Self::new(self.runner.setup.clone(), self.runner.stages.clone());
        self.runner.tally = tally;
    }

    fn focus(&mut self, _: &Finding) {
        self.is_hasty = true;
    }

    fn try_input(&mut self, drill: &Drill) -> Result<(SealedDrill, Judgement)> {
        let (sealed, judgement) = self.runner.run(&mut drill.clone())?;
        let is_unsteady = match &judgement {
            Judgement::Found(finding) if !self.is_hasty => {
                !self.always_shows(&sealed, &finding.id)?
            }
            _ => false,
        };
        Ok((sealed, if is_unsteady { Judgement::Agreed } else { judgement }))
    }

    fn replay(&mut self, sequence: &[SealedDrill]) -> Result<Judgement> {
        sequence.iter().try_fold(Judgement::Agreed, |so_far, drill| {
            so_far.then(|| self.play_until_it_shows(drill))
        })
    }

    fn simplify(&self, drill: &Drill, nth: usize) -> Option<Drill> {
        simplify::simplify(drill, nth)
    }

    fn exports(&mut self, _: &Drill, _: &Finding) -> Result<Vec<Export>> {
        Ok(Vec::new())
    }

    fn tally(&self) -> Tally {
        self.runner.tally.clone()
    }
}
