//! The supervisor: starts the workers, keeps them alive, and has their suspects confirmed.

mod court;
mod crew;

pub use court::{Casualty, Docket, Found, Matter, Session, session};

use crate::OutFolder;
use crate::board::Order;
use anyhow::Result;
use court::Court;
use crew::Worker;
use dissent_devnet::Limits;
use dissent_oracle::Tally;
use serde_json::value::RawValue;
use signal_hook::consts::{SIGINT, SIGTERM};
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(25);
/// After Ctrl-C, how long a worker gets to save its work.
const HURRY_TIME: Duration = Duration::from_secs(3);
/// After the workers have stopped, how long shrinking may go on.
const LAST_SHRINKING: Duration = Duration::from_secs(45);
/// The shell's status for a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

pub struct Campaign {
    pub out: OutFolder,
    pub seed: u64,
    pub time: Option<Duration>,
    pub limits: Limits,
    /// Runs [`crate::worker::main`].
    pub worker_command: Vec<String>,
    pub lanes: Vec<LanePlan>,
}

pub struct LanePlan {
    pub name: &'static str,
    /// Each client's version, to be kept with findings.
    pub clients: BTreeMap<String, String>,
    /// One for each of the lane's workers.
    pub setups: Vec<Box<RawValue>>,
    /// For all its workers together.
    pub cases: Option<u64>,
    /// Called on the thread that confirms findings.
    pub judge: Box<dyn FnOnce() -> Box<dyn Session> + Send>,
}

/// How a campaign stands, or how it ended.
#[derive(Debug, Default)]
pub struct Summary {
    pub elapsed: Duration,
    pub tally: Tally,
    pub findings: Vec<Found>,
    /// What stopped the campaign early.
    pub error: Option<anyhow::Error>,
    /// By Ctrl-C.
    pub interrupted: bool,
}

/// Calls `watch` many times a second, which may end the campaign at once. An error here means that
/// the campaign never began.
pub fn run(
    mut campaign: Campaign,
    mut watch: impl FnMut(&Summary) -> ControlFlow<()>,
) -> Result<Summary> {
    let _claim = campaign.out.claim()?;
    let interrupted = catch_interrupts()?;
    let started = Instant::now();
    let mut workers = crew::start(&campaign)?;
    let court = Court::open(&mut campaign, started)?;

    let mut summary = Summary::default();
    let mut hurried: Option<Instant> = None;
    while workers.iter().any(Worker::is_running)
        && hurried.is_none_or(|since| since.elapsed() < HURRY_TIME)
    {
        thread::sleep(TICK);
        if interrupted.load(Relaxed) || summary.error.is_some() {
            hurried.get_or_insert_with(Instant::now);
        }
        let out_of_time = campaign.time.is_some_and(|time| started.elapsed() >= time);
        let order = if hurried.is_some() {
            Order::Hurry
        } else if out_of_time {
            Order::Finish
        } else {
            Order::Run
        };
        let tended =
            workers.iter_mut().map(|worker| worker.tend(order, &court)).fold(Ok(()), Result::and);
        summary.error = summary.error.take().or(tended.err()).or_else(|| court.error());
        update(&mut summary, &workers, &court, started);
        if watch(&summary).is_break() {
            hurried.get_or_insert_with(Instant::now);
        }
    }
    workers.iter_mut().for_each(Worker::stop);

    let stopped = Instant::now();
    while court.is_busy() {
        if hurried.is_some() || interrupted.load(Relaxed) || stopped.elapsed() > LAST_SHRINKING {
            court.stop_shrinking();
        }
        thread::sleep(TICK);
    }
    summary.error = summary.error.take().or_else(|| court.error());
    update(&mut summary, &workers, &court, started);
    (summary.elapsed, summary.interrupted) = (stopped - started, interrupted.load(Relaxed));
    court.close();
    Ok(summary)
}

fn update(summary: &mut Summary, workers: &[Worker], court: &Court, started: Instant) {
    (summary.findings, summary.tally) = court.results();
    summary.tally.merge(&crew::tally(workers));
    summary.elapsed = started.elapsed();
}

/// The first signal ends the campaign in good order. A second one ends it at once, and the children
/// die with it.
fn catch_interrupts() -> Result<Arc<AtomicBool>> {
    static INTERRUPTION: OnceLock<Arc<AtomicBool>> = OnceLock::new();
    if let Some(caught) = INTERRUPTION.get() {
        return Ok(caught.clone());
    }
    let interrupted = INTERRUPTION.get_or_init(Arc::default).clone();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, INTERRUPTED, interrupted.clone())?;
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}
