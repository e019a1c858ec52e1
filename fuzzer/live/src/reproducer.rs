//! Repeats a live lane's inputs on nodes of its own.
//!
//! Each call is one run, and whoever confirms a candidate counts them. Only a stored finding, which is
//! known to be there, gets several tries.

use crate::{ClusterLifetime, LiveSession, LiveTarget, Purpose, RecoveryPolicy, Runner};
use anyhow::Result;
use dissent_model::Paths;
use dissent_oracle::{Cause, ClientResult, Export, Finding, Reproducer, RunReport};
use dissent_util::{Format, in_parallel};

/// A race that was met in a campaign may show only on a busy machine.
const ROUNDS_UNDER_LOAD: usize = 2;
const RUNS_AT_ONCE: usize = 4;

pub struct LiveReproducer<T: LiveTarget> {
    setup: T::Setup,
    runner: Runner<T>,
    last: Option<T::Sealed>,
}

impl<T: LiveTarget> LiveReproducer<T> {
    pub fn new(setup: T::Setup) -> Self {
        let session = LiveSession::new(Purpose::Repeating, RecoveryPolicy::Awaited);
        Self { runner: Runner::new(T::new(&setup), session), setup, last: None }
    }

    /// The steps that each node took in the last input.
    pub fn paths(&self) -> &Paths {
        &self.runner.session.steering.paths
    }

    /// The last input, as it was played.
    pub fn last_played(&self) -> Option<&T::Sealed> {
        self.last.as_ref()
    }

    /// Adds the reports on the nodes' recovery.
    fn conclude(&mut self, played: Result<(Option<T::Sealed>, RunReport)>) -> Result<RunReport> {
        let (last, mut report) = played.inspect_err(|_| self.runner.stop())?;
        self.last = last;
        if T::LIFETIME != ClusterLifetime::ManyRepeats {
            self.runner.retire()?;
        }
        self.runner.recovered(false)?.into_iter().for_each(|(later, _)| report.merge(later));
        Ok(report)
    }

    /// The load is of dissent's own making, so no timeout but the one that is looked for counts.
    fn replay_under_load(&mut self, history: &[T::Sealed], wanted: &Finding) -> Result<RunReport> {
        let setup = &self.setup;
        let run = |_| {
            let mut reproducer = Self::new(setup.clone());
            Ok((reproducer.replay(history)?, reproducer.last))
        };
        let runs: Vec<_> = in_parallel(0..RUNS_AT_ONCE, run).into_iter().collect::<Result<_>>()?;
        let shows = |is_it: &dyn Fn(&Cause) -> bool| {
            runs.iter()
                .find(|(report, _)| report.findings.iter().any(|it| is_it(&it.mismatch.cause)))
        };
        let shown = shows(&|cause| *cause == wanted.mismatch.cause)
            .or_else(|| shows(&|cause| !cause.is_timeout));
        let Some((report, last)) = shown.cloned() else { return Ok(RunReport::default()) };
        self.last = last;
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

impl<T: LiveTarget> Reproducer for LiveReproducer<T> {
    type Input = T::Input;
    type Sealed = T::Sealed;

    const LANE: &'static str = T::LANE;
    const INPUT: Format = T::INPUT;

    fn refresh(&mut self) {
        *self = Self::new(self.setup.clone());
    }

    fn focus(&mut self, finding: &Finding) {
        self.runner.target.focus(finding, &mut self.runner.session);
    }

    fn try_input(&mut self, input: &T::Input) -> Result<(T::Sealed, RunReport)> {
        self.runner.session.purpose = Purpose::Repeating;
        let run = self.runner.run(&mut input.clone());
        let report = self.conclude(run.map(|run| (Some(run.sealed), run.report)))?;
        Ok((self.last.clone().expect("it has just been played"), report))
    }

    fn replay(&mut self, history: &[T::Sealed]) -> Result<RunReport> {
        self.replay_while(history, &|| true)
    }

    fn replay_while(
        &mut self,
        history: &[T::Sealed],
        goes_on: &dyn Fn() -> bool,
    ) -> Result<RunReport> {
        let played = self.runner.replay(history, goes_on);
        self.conclude(played)
    }

    fn replay_finding(&mut self, finding: &Finding, history: &[T::Sealed]) -> Result<RunReport> {
        let mut report = self.replay(history)?;
        for _ in 1..T::STORED_TRIES {
            if !report.is_finding() {
                report = more_telling(report, self.replay(history)?);
            }
        }
        for _ in 0..ROUNDS_UNDER_LOAD {
            if !report.is_finding() && history.iter().any(T::may_need_load) {
                report = more_telling(self.replay_under_load(history, finding)?, report);
            }
        }
        report.findings.sort_by_key(|shown| shown.ids().all(|id| id != finding.id));
        Ok(report)
    }

    fn simplify(&self, input: &T::Input, nth: usize) -> Option<T::Input> {
        T::simplify(input, nth)
    }

    fn exports(&mut self, input: &T::Input, finding: &Finding) -> Result<Vec<Export>> {
        self.runner.target.exports(input, finding)
    }
}
