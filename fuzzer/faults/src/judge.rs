//! Repeats drills on nodes of its own.
//!
//! Each call is one run, and whoever confirms a suspect counts them. Faults race with the nodes' own
//! threads, so only a stored finding, which is known to be there, gets several tries.

use crate::runner::Runner;
use crate::{Drill, LANE, Record, SealedDrill, Setup, Stages, simplify};
use anyhow::Result;
use dissent_chain::format::Format;
use dissent_devnet::in_parallel;
use dissent_oracle::{ClientResult, Export, Finding, Judge, Reason, RunReport};

const TRIES: usize = 5;
/// A race that was met in a campaign may show only on a busy machine.
const CROWDED_ROUNDS: usize = 2;
const RUNS_IN_A_CROWD: usize = 4;

pub struct FaultJudge {
    runner: Runner,
}

impl FaultJudge {
    pub fn new(setup: Setup, stages: Stages) -> Self {
        Self { runner: Runner::new(setup, stages) }
    }

    /// Of the last run.
    pub fn record(&self) -> &Record {
        &self.runner.record
    }

    /// Plays a drill for each way to deal its nodes to the clients, up to the first finding.
    pub fn try_each_cast(&mut self, drill: &Drill) -> Result<RunReport> {
        let (mut sealed, first) = self.runner.run(&mut drill.clone())?;
        let mut report = self.until_decided(&mut sealed, first)?;
        for _ in 1..self.runner.company(&sealed).len() {
            sealed.plot.cast = sealed.plot.cast.wrapping_add(1);
            report = report.then(|| {
                let first = self.runner.play(&mut sealed)?;
                self.until_decided(&mut sealed, first)
            })?;
        }
        Ok(report)
    }

    /// Whether a kill costs a node its state is a matter of timing.
    fn until_decided(&mut self, drill: &mut SealedDrill, first: RunReport) -> Result<RunReport> {
        let is_worth_a_try = |report: &RunReport| {
            let has_turned = |client| report.result(client) == Some(&Reason::SnapSync.into());
            !report.is_finding()
                && report.known().next().is_none()
                && report.clients().any(has_turned)
        };
        (1..TRIES).try_fold(first, |last, _| {
            if is_worth_a_try(&last) { self.runner.play(drill) } else { Ok(last) }
        })
    }

    /// The crowd is of dissent's own making, so no timeout but the one that is looked for counts.
    fn play_in_a_crowd(&mut self, drill: &SealedDrill, wanted: &Finding) -> Result<RunReport> {
        let Runner { setup, stages, .. } = &self.runner;
        let run = |_| {
            let mut runner = Runner::new(setup.clone(), stages.clone());
            Ok((runner.play_again(&mut drill.clone())?, runner.record))
        };
        let runs: Vec<_> =
            in_parallel(0..RUNS_IN_A_CROWD, run).into_iter().collect::<Result<_>>()?;
        let shows = |is_it: &dyn Fn(&Finding) -> bool| {
            runs.iter().find(|(report, _)| report.findings.iter().any(is_it))
        };
        let shown = shows(&|found| found.dispute.cause == wanted.dispute.cause)
            .or_else(|| shows(&|found| !found.dispute.cause.is_timeout));
        let Some((report, record)) = shown.cloned() else { return Ok(RunReport::default()) };
        self.runner.record = record;
        Ok(report)
    }
}

/// Which of two tries says more: a finding, else a known deviation, else the one that decides more clients.
fn more_telling(first: RunReport, second: RunReport) -> RunReport {
    let weight = |report: &RunReport| {
        let is_decided =
            |client: &&str| !matches!(report.result(client), Some(ClientResult::Inconclusive(..)));
        (report.is_finding(), report.known().count(), report.clients().filter(is_decided).count())
    };
    if weight(&first) > weight(&second) { first } else { second }
}

impl Judge for FaultJudge {
    type Input = Drill;
    type Sealed = SealedDrill;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-drill", version: 1 };

    fn refresh(&mut self) {
        *self = Self::new(self.runner.setup.clone(), self.runner.stages.clone());
    }

    fn try_input(&mut self, drill: &Drill) -> Result<(SealedDrill, RunReport)> {
        self.runner.run(&mut drill.clone())
    }

    fn replay(&mut self, sequence: &[SealedDrill]) -> Result<RunReport> {
        sequence.iter().try_fold(RunReport::default(), |so_far, drill| {
            so_far.then(|| self.runner.play_again(&mut drill.clone()))
        })
    }

    fn replay_finding(&mut self, finding: &Finding, sequence: &[SealedDrill]) -> Result<RunReport> {
        let mut report = self.replay(sequence)?;
        for _ in 1..TRIES {
            if !report.is_finding() {
                report = more_telling(report, self.replay(sequence)?);
            }
        }
        // A beacon node lives by the clock, so load would only make it fail for other reasons.
        let drills = sequence.iter().filter(|drill| drill.chain.is_some());
        for drill in drills.flat_map(|drill| [drill; CROWDED_ROUNDS]) {
            if !report.is_finding() {
                report = more_telling(self.play_in_a_crowd(drill, finding)?, report);
            }
        }
        Ok(report)
    }

    fn simplify(&self, drill: &Drill, nth: usize) -> Option<Drill> {
        simplify::simplify(drill, nth)
    }

    fn exports(&mut self, _: &Drill, _: &Finding) -> Result<Vec<Export>> {
        Ok(Vec::new())
    }
}
