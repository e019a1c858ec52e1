//! Plays one input after another: starts and replaces the cluster, and keeps its history.

use crate::recovery::RecoveryPool;
use crate::{
    ClusterLifetime, LiveSession, LiveTarget, Needs, Played, Prepared, Purpose, Recovery,
    RecoveryPolicy,
};
use anyhow::{Context, Result};
use dissent_oracle::RunReport;
use std::sync::Arc;
use std::time::{Duration, Instant};

const NO_EARLIER_INPUT: &str = "an input builds on one that is not there; replay the whole finding";

pub struct Runner<T: LiveTarget> {
    pub target: T,
    pub session: LiveSession,
    /// How long the last cluster took to start.
    pub start_time: Duration,
    cluster: Option<T::Cluster>,
    /// Of the last cluster.
    history: History<T>,
    pool: RecoveryPool<Arc<History<T>>>,
}

/// What a cluster has been played, which a finding may depend on.
pub(crate) struct History<T: LiveTarget> {
    /// The last one. A replay has none.
    pub(crate) input: Option<T::Input>,
    pub(crate) sealed: Vec<T::Sealed>,
}

/// What came of one input.
pub struct LiveRun<T: LiveTarget> {
    pub sealed: T::Sealed,
    pub report: RunReport,
    /// A recovery check that it had to wait for is still running.
    pub is_pending: bool,
    had_nodes: bool,
}

impl<T: LiveTarget> Runner<T> {
    pub fn new(target: T, session: LiveSession) -> Self {
        let pool = RecoveryPool::new(T::MAX_PENDING, session.cancel.clone());
        let history = History { input: None, sealed: Vec::new() };
        Self { target, session, start_time: Duration::ZERO, cluster: None, history, pool }
    }

    /// The nodes that the next input can go on with.
    pub fn cluster(&self) -> Option<&T::Cluster> {
        self.cluster.as_ref()
    }

    /// Seals and plays an input, and fixes each of its steered steps to what was done.
    pub fn run(&mut self, input: &mut T::Input) -> Result<LiveRun<T>> {
        self.begin();
        let (sealed, prepared) =
            self.target.seal(input, self.cluster.as_ref(), &mut self.session)?;
        self.play(sealed, prepared, Some(input))
    }

    /// Plays a history in order. Neither a known deviation nor a finding ends it, so that no earlier
    /// one hides the last. It ends where an input needs nodes that a finding has cost.
    pub(crate) fn replay(
        &mut self,
        history: &[T::Sealed],
        goes_on: &dyn Fn() -> bool,
    ) -> Result<(Option<T::Sealed>, RunReport)> {
        let (mut last, mut report) = (None, RunReport::default());
        for (count, mut sealed) in (1..).zip(history.iter().cloned()).take_while(|_| goes_on()) {
            self.begin();
            self.session.purpose = Purpose::Replaying { is_last: count == history.len() };
            let prepared =
                self.target.prepare(&mut sealed, self.cluster.as_ref(), &mut self.session)?;
            let lacks_nodes =
                matches!(prepared.needs, Needs::RunningNodes) && self.cluster.is_none();
            if lacks_nodes && report.is_finding() {
                break;
            }
            let run = self.play(sealed, prepared, None)?;
            report.merge(run.report);
            last = Some(run.sealed);
        }
        Ok((last, report))
    }

    fn begin(&mut self) {
        self.session.steering.paths.clear();
        self.session.steering.novelties.clear();
    }

    fn play(
        &mut self,
        sealed: T::Sealed,
        Prepared { report, needs }: Prepared<T::Config>,
        mut input: Option<&mut T::Input>,
    ) -> Result<LiveRun<T>> {
        let had_nodes = !matches!(needs, Needs::NoNodes);
        let mut run = LiveRun { sealed, report, is_pending: false, had_nodes };
        let started = match needs {
            Needs::NoNodes => return Ok(run),
            Needs::RunningNodes => Ok(self.cluster.take().context(NO_EARLIER_INPUT)?),
            Needs::NewNodes(config) => self.start(config)?,
        };
        let played = match started {
            Ok(cluster) => {
                let cluster = self.cluster.insert(cluster);
                self.target.play(cluster, &mut run.sealed, &mut self.session)?
            }
            Err(report) => Played { report, ..Played::default() },
        };
        run.report.merge(played.report);
        self.target.write_back(&mut run.sealed, input.as_deref_mut());
        self.history.input = input.as_deref().cloned();
        if T::LIFETIME != ClusterLifetime::OneInput {
            self.history.sealed.push(run.sealed.clone());
        }

        let mut recoveries = played.recoveries;
        if let Some(cluster) = self.cluster.take_if(|_| !played.is_reusable) {
            recoveries.extend(self.target.final_checks(cluster));
        }
        let awaited = recoveries.iter().filter(|it| !it.grace.is_zero()).count();
        let reports = self.check(recoveries)?;
        run.is_pending = reports.len() < awaited;
        reports.into_iter().for_each(|report| run.report.merge(report));
        // What nodes did while they recovered belongs to the run too.
        self.target.write_back(&mut run.sealed, input);
        Ok(run)
    }

    fn start(&mut self, config: T::Config) -> Result<Result<T::Cluster, RunReport>> {
        // The old nodes go first, since the new ones may need their ports.
        self.retire()?;
        self.history.sealed.clear();
        let started = Instant::now();
        let cluster = self.target.start(config, &mut self.session);
        self.start_time = started.elapsed();
        cluster
    }

    /// Leaves the nodes to their recovery checks, so that replacing them cannot hide one that is stuck.
    pub(crate) fn retire(&mut self) -> Result<()> {
        let Some(cluster) = self.cluster.take() else { return Ok(()) };
        // No input is left for their reports to be part of.
        let without_grace = |recovery| Recovery { grace: Duration::ZERO, ..recovery };
        let recoveries = self.target.final_checks(cluster).into_iter().map(without_grace).collect();
        self.check(recoveries).map(drop)
    }

    /// Stops the nodes unchecked. The next input gets new ones.
    pub fn stop(&mut self) {
        self.cluster = None;
    }

    /// Gives the reports of those that end within their grace.
    fn check(&mut self, recoveries: Vec<Recovery>) -> Result<Vec<RunReport>> {
        let (policy, mut reports) = (self.session.recoveries, Vec::new());
        if recoveries.is_empty() || policy == RecoveryPolicy::Skipped {
            return Ok(reports);
        }
        let History { input, sealed } = &self.history;
        let past = Arc::new(History { input: input.clone(), sealed: sealed.clone() });
        for recovery in recoveries {
            reports.extend(self.pool.push(recovery, past.clone(), &mut self.session.counters)?);
        }
        if policy == RecoveryPolicy::Awaited {
            self.pool.wait_for_all();
        }
        Ok(reports)
    }

    /// What to replay for a finding of the last run.
    pub(crate) fn history_of<'a>(&'a self, run: &'a LiveRun<T>) -> &'a [T::Sealed] {
        let stands_alone = !run.had_nodes && T::LIFETIME == ClusterLifetime::ManyInputs;
        if stands_alone { std::slice::from_ref(&run.sealed) } else { &self.history.sealed }
    }

    pub(crate) fn has_pending(&self) -> bool {
        !self.pool.is_empty()
    }

    /// The reports of the recovery checks that have ended. With `gives_up`, of the others too.
    pub(crate) fn recovered(
        &mut self,
        gives_up: bool,
    ) -> Result<Vec<(RunReport, Arc<History<T>>)>> {
        let counters = &mut self.session.counters;
        if gives_up { self.pool.abandon(counters) } else { self.pool.collect(counters) }
    }
}
