//! The supervisor: starts the workers, keeps them alive, and has their suspects confirmed.

mod court;
mod crew;
mod exchange;

pub use crate::link::{Link, Role, Secret};
pub use crate::protocol::Casualty;
pub use court::{Docket, Found, Hearing, Matter, Session, session};

use crate::OutFolder;
use crate::board::Order;
use crate::keeper::TICK;
use anyhow::Result;
use court::Court;
use crew::Crew;
use dissent_devnet::Limits;
use dissent_oracle::{Results, Tally};
use exchange::Exchange;
use serde_json::value::RawValue;
use signal_hook::consts::{SIGINT, SIGTERM};
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

/// After Ctrl-C, how long a worker gets to save its work.
const HURRY_TIME: Duration = Duration::from_secs(3);
/// After the workers have stopped, how long shrinking may go on.
const LAST_SHRINKING: Duration = Duration::from_secs(45);
/// After that, how long other machines get to take what is left for them.
const LAST_DELIVERY: Duration = Duration::from_secs(30);
/// The same, once the campaign is in a hurry.
const HURRIED_DELIVERY: Duration = Duration::from_secs(1);
/// The shell's status for a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

pub struct Campaign {
    pub out: OutFolder,
    pub seed: u64,
    pub time: Option<Duration>,
    pub limits: Limits,
    /// Runs [`crate::worker::main`].
    pub worker_command: Vec<String>,
    /// Runs [`crate::launcher::main`].
    pub launcher_command: Vec<String>,
    pub link: Option<Link>,
    pub lanes: Vec<LanePlan>,
}

pub struct LanePlan {
    pub name: &'static str,
    /// Each client's version, to be kept with findings.
    pub clients: BTreeMap<String, String>,
    /// One for each of the lane's workers.
    pub setups: Vec<Box<RawValue>>,
    /// Whether they start through LibAFL's launcher, which gives each a core.
    pub launched: bool,
    /// Whether a text is an entry of its corpus.
    pub opens: fn(&str) -> bool,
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
    /// Of all lanes, with the known deviations that turned up while confirming.
    pub results: Results,
    pub results_by_lane: BTreeMap<String, Results>,
    pub findings: Vec<Found>,
    pub hearing: Option<Hearing>,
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
    let mut supervisor = Supervisor::start(&mut campaign)?;
    let started = supervisor.started;

    let mut hurried: Option<Instant> = None;
    while supervisor.crew.is_working() && hurried.is_none_or(|since| since.elapsed() < HURRY_TIME) {
        if interrupted.load(Relaxed) || supervisor.summary.error.is_some() {
            hurried.get_or_insert_with(Instant::now);
        }
        let out_of_time = campaign.time.is_some_and(|time| started.elapsed() >= time);
        supervisor.tick(match (hurried, out_of_time) {
            (Some(_), _) => Order::Hurry,
            (None, true) => Order::Finish,
            (None, false) => Order::Run,
        });
        if watch(&supervisor.summary).is_break() {
            hurried.get_or_insert_with(Instant::now);
        }
    }
    supervisor.crew.stop();

    let stopped = Instant::now();
    let is_hurried = || hurried.is_some() || interrupted.load(Relaxed);
    supervisor.hear_the_rest(|summary| {
        let is_called_off = watch(summary).is_break();
        is_called_off || is_hurried() || stopped.elapsed() > LAST_SHRINKING
    });
    supervisor.take_leave(is_hurried)?;
    let Supervisor { summary, court, .. } = supervisor;
    court.close();
    Ok(Summary { elapsed: stopped - started, interrupted: interrupted.load(Relaxed), ..summary })
}

struct Supervisor {
    started: Instant,
    crew: Crew,
    court: Court,
    exchange: Option<Exchange>,
    summary: Summary,
}

impl Supervisor {
    fn start(campaign: &mut Campaign) -> Result<Self> {
        let exchange =
            campaign.link.clone().map(|link| Exchange::start(campaign, link)).transpose()?;
        let started = Instant::now();
        let crew = Crew::start(campaign)?;
        let court = Court::open(campaign, started)?;
        Ok(Self { started, crew, court, exchange, summary: Summary::default() })
    }

    /// Waits a little, deals with what has happened, and keeps the first error.
    fn tick(&mut self, order: Order) {
        thread::sleep(TICK);
        let error = self.deal(order).err();
        self.summary.error = self.summary.error.take().or(error).or_else(|| self.court.error());
    }

    fn deal(&mut self, order: Order) -> Result<()> {
        let mut dealt = self.crew.tend(order, &self.court);
        let summary = &mut self.summary;
        (summary.findings, summary.results) = self.court.results();
        (summary.tally, summary.results_by_lane) = (self.crew.tally(), self.crew.results_by_lane());
        summary.results_by_lane.values().for_each(|lane| summary.results.merge(lane));
        summary.hearing = self.court.hearing();
        summary.elapsed = self.started.elapsed();
        if let Some(exchange) = &mut self.exchange {
            dealt = dealt.and(exchange.poll(&self.court, summary));
            summary.tally.merge(&exchange.tally());
        }
        dealt
    }

    fn hear_the_rest(&mut self, mut is_late: impl FnMut(&Summary) -> bool) {
        loop {
            let was_idle = !self.court.is_busy();
            if is_late(&self.summary) {
                self.court.stop_shrinking();
            }
            self.tick(Order::Hurry);
            if was_idle && !self.court.is_busy() {
                return;
            }
        }
    }

    /// Lets other machines take what is left for them, and tells them that this one is not lost.
    fn take_leave(&mut self, is_hurried: impl Fn() -> bool) -> Result<()> {
        let Some(exchange) = &mut self.exchange else { return Ok(()) };
        exchange.scan()?;
        let since = Instant::now();
        self.tick(Order::Hurry);
        let patience = || if is_hurried() { HURRIED_DELIVERY } else { LAST_DELIVERY };
        while since.elapsed() < patience() && !self.exchange.iter().all(Exchange::has_delivered) {
            self.tick(Order::Hurry);
        }
        self.hear_the_rest(|_| true);
        self.exchange.take().into_iter().for_each(Exchange::leave);
        Ok(())
    }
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
