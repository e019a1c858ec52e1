//! The final checks of nodes that play no further input: that they recover, and after faults that they
//! match an undisturbed node. Each runs on a thread of its own, since it may take minutes.

use crate::Cancel;
use anyhow::{Result, anyhow};
use dissent_oracle::RunReport;
use dissent_util::Counters;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long checks get to end by themselves once they are cancelled.
const CANCEL_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecoveryPolicy {
    /// New nodes go on with the next input meanwhile.
    Background,
    /// Nothing else runs until the checks are done.
    Awaited,
    Skipped,
}

type RecoveryCheck = Box<dyn FnOnce(&mut Counters) -> Result<RunReport> + Send>;
type CheckThread = JoinHandle<Result<(RunReport, Counters)>>;
type ReportSoFar = Box<dyn FnOnce(&mut Counters) -> RunReport>;

/// The last check of some nodes, which it owns.
pub struct Recovery {
    pub check: RecoveryCheck,
    /// What can be said if the campaign ends first.
    pub unfinished: ReportSoFar,
    /// If the check ends within this, its report is part of the last input's.
    pub grace: Duration,
}

struct PendingRecovery<Past> {
    thread: CheckThread,
    unfinished: ReportSoFar,
    past: Past,
}

/// `Past` is what led to a check, and comes back with its report.
pub(crate) struct RecoveryPool<Past> {
    pending: Vec<PendingRecovery<Past>>,
    capacity: usize,
    cancel: Cancel,
}

impl<Past> RecoveryPool<Past> {
    pub(crate) fn new(capacity: usize, cancel: Cancel) -> Self {
        Self { pending: Vec::new(), capacity, cancel }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Starts a check, and gives its report if it ends within its grace. Otherwise it waits until
    /// no more are running than the pool has room for.
    pub(crate) fn push(
        &mut self,
        recovery: Recovery,
        past: Past,
        counters: &mut Counters,
    ) -> Result<Option<RunReport>> {
        let Recovery { check, unfinished, grace } = recovery;
        let thread = thread::spawn(move || {
            let mut counters = Counters::default();
            Ok((check(&mut counters)?, counters))
        });
        let started = Instant::now();
        self.wait_until(|| thread.is_finished() || started.elapsed() >= grace);
        if !grace.is_zero() && thread.is_finished() {
            return join(thread, counters).map(Some);
        }
        self.pending.push(PendingRecovery { thread, unfinished, past });
        self.wait_until(|| self.running() <= self.capacity);
        Ok(None)
    }

    pub(crate) fn wait_for_all(&self) {
        self.wait_until(|| self.running() == 0);
    }

    /// The reports of those that are done.
    pub(crate) fn collect(&mut self, counters: &mut Counters) -> Result<Vec<(RunReport, Past)>> {
        let done = self.pending.extract_if(.., |it| it.thread.is_finished());
        done.map(|it| Ok((join(it.thread, counters)?, it.past))).collect()
    }

    /// Cancels those that are left. What they have checked so far stands.
    pub(crate) fn abandon(&mut self, counters: &mut Counters) -> Result<Vec<(RunReport, Past)>> {
        self.cancel.set();
        let cancelled = Instant::now();
        while self.running() > 0 && cancelled.elapsed() < CANCEL_TIME {
            thread::sleep(POLL_INTERVAL);
        }
        let mut reports = self.collect(counters)?;
        reports.extend(self.pending.drain(..).map(|it| ((it.unfinished)(counters), it.past)));
        Ok(reports)
    }

    fn running(&self) -> usize {
        self.pending.iter().filter(|it| !it.thread.is_finished()).count()
    }

    fn wait_until(&self, is_over: impl Fn() -> bool) {
        while !is_over() && !self.cancel.is_set() {
            thread::sleep(POLL_INTERVAL);
        }
    }
}

fn join(thread: CheckThread, counters: &mut Counters) -> Result<RunReport> {
    let panicked = |_| anyhow!("checking that a node recovers panicked, which is a bug in dissent");
    let (report, own) = thread.join().map_err(panicked)??;
    counters.merge(&own);
    Ok(report)
}
