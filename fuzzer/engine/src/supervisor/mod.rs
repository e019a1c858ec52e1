//! The supervisor: runs a [`Campaign`] to its end, and reports a [`Summary`].
//!
//! Its loop polls three parts. The [`WorkerPool`] starts and restarts the workers. [`Triage`] turns
//! their candidates into findings. [`MachineSync`] shares the corpus and findings with other machines.

mod campaign;
mod monitor;
mod pool;
mod summary;
mod sync;
mod triage;

pub use campaign::{Campaign, LanePlan};
pub use summary::{
    Found, InconclusiveDeath, RecheckedFinding, StoredStatus, Summary, TriageStatus, TriageSummary,
    Unconfirmed,
};
pub use triage::lane::lane_triage;

use crate::interrupt;
use crate::protocol::TICK;
use crate::shmem::WorkerCommand;
use anyhow::Result;
use pool::WorkerPool;
use std::ops::ControlFlow;
use std::thread;
use std::time::{Duration, Instant};
use sync::MachineSync;
use triage::Triage;
use triage::state::Cutoff;

/// After a signal or an error, how long a worker gets to save its work.
const ABORT_TIME: Duration = Duration::from_secs(3);
/// After that, how long other machines get.
const ABORTED_SYNC_TIME: Duration = Duration::from_secs(1);
/// After the workers have stopped, how long shrinking may go on.
const FINAL_SHRINK_TIME: Duration = Duration::from_secs(45);
/// After that, how long other machines get to take what is left for them.
const FINAL_SYNC_TIME: Duration = Duration::from_secs(30);

/// Calls `watch` many times a second, which may end the campaign at once. An error here means that
/// the campaign never began.
pub fn run(
    mut campaign: Campaign,
    mut watch: impl FnMut(&Summary) -> ControlFlow<()>,
) -> Result<Summary> {
    interrupt::catch()?;
    let _lock = campaign.out.lock()?;
    let mut supervisor = Supervisor::start(&mut campaign)?;
    let was_aborted = supervisor.fuzz(campaign.time, &mut watch);
    let stopped = Instant::now();
    supervisor.drain_triage(|summary| match watch(summary).is_break() || was_aborted {
        true => Cutoff::Cancelled,
        false if stopped.elapsed() > FINAL_SHRINK_TIME => Cutoff::TimeUp,
        false => Cutoff::None,
    });
    let synced = supervisor.drain_sync(was_aborted);
    // No result is recorded after a signal, so the summary that follows it is final.
    let interrupted = interrupt::caught();
    supervisor.update_summary();
    let Supervisor { started, summary, triage, sync, .. } = supervisor;
    sync.into_iter().for_each(MachineSync::disconnect);
    triage.close();
    let error = summary.error.or(synced.err());
    Ok(Summary { elapsed: stopped - started, interrupted, error, ..summary })
}

type Watch<'a> = dyn FnMut(&Summary) -> ControlFlow<()> + 'a;

struct Supervisor {
    started: Instant,
    workers: WorkerPool,
    triage: Triage,
    sync: Option<MachineSync>,
    summary: Summary,
}

impl Supervisor {
    fn start(campaign: &mut Campaign) -> Result<Self> {
        let sync = campaign.link.clone().map(|it| MachineSync::start(campaign, it)).transpose()?;
        let started = Instant::now();
        let workers = WorkerPool::start(campaign)?;
        let triage = Triage::start(campaign, started)?;
        Ok(Self { started, workers, triage, sync, summary: Summary::default() })
    }

    /// Returns once the workers have stopped, and says whether they were aborted.
    fn fuzz(&mut self, time: Option<Duration>, watch: &mut Watch) -> bool {
        let mut aborted: Option<Instant> = None;
        while self.workers.is_running() && aborted.is_none_or(|at| at.elapsed() < ABORT_TIME) {
            if interrupt::caught().is_some() || self.summary.error.is_some() {
                aborted.get_or_insert_with(Instant::now);
            }
            self.tick(match (aborted, time.is_some_and(|time| self.started.elapsed() >= time)) {
                (Some(_), _) => WorkerCommand::Abort,
                (None, true) => WorkerCommand::Finish,
                (None, false) => WorkerCommand::Run,
            });
            if watch(&self.summary).is_break() {
                aborted.get_or_insert_with(Instant::now);
            }
        }
        self.workers.kill(&self.triage);
        aborted.is_some()
    }

    /// Waits a little, polls each part, and keeps the first error.
    fn tick(&mut self, command: WorkerCommand) {
        thread::sleep(TICK);
        let polled = self.workers.poll(command, &self.triage);
        self.update_summary();
        let synced = self.sync.as_mut().map_or(Ok(()), |it| it.poll(&self.triage, &self.summary));
        let error = self.summary.error.take().or(polled.and(synced).err());
        self.summary.error = error.or_else(|| self.triage.error());
    }

    fn update_summary(&mut self) {
        self.triage.report(&mut self.summary);
        self.workers.report(&mut self.summary);
        self.sync.iter().for_each(|sync| self.summary.counters.merge(&sync.counters));
        self.summary.elapsed = self.started.elapsed();
    }

    fn drain_triage(&mut self, mut cutoff: impl FnMut(&Summary) -> Cutoff) {
        loop {
            let was_idle = !self.triage.is_busy();
            self.triage.raise_cutoff(cutoff(&self.summary));
            self.tick(WorkerCommand::Abort);
            if was_idle && !self.triage.is_busy() || interrupt::caught().is_some() {
                return;
            }
        }
    }

    /// Lets other machines take what is left for them.
    fn drain_sync(&mut self, was_aborted: bool) -> Result<()> {
        let Some(sync) = &mut self.sync else { return Ok(()) };
        sync.scan()?;
        let since = Instant::now();
        self.tick(WorkerCommand::Abort);
        let is_aborted = || was_aborted || interrupt::caught().is_some();
        let limit = || if is_aborted() { ABORTED_SYNC_TIME } else { FINAL_SYNC_TIME };
        while since.elapsed() < limit() && !self.sync.iter().all(MachineSync::has_delivered) {
            self.tick(WorkerCommand::Abort);
        }
        self.drain_triage(|_| Cutoff::Cancelled);
        Ok(())
    }
}
