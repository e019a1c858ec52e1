//! The supervisor: starts the workers, keeps them alive, and has their suspects confirmed.

mod court;
mod crew;
mod docket;
mod exchange;
mod outcome;
mod sitting;
mod suspects;

pub use crate::link::{Link, Role, Secret};
pub use docket::{Docket, Job};
pub use outcome::{Accounts, Death, Found, Hearing, Stored, StoredStatus, Unconfirmed};
pub use sitting::{Session, session};

use crate::OutFolder;
use crate::board::Order;
use crate::interrupt::{self, Signal};
use crate::keeper::TICK;
use anyhow::Result;
use court::Court;
use crew::Crew;
use dissent_devnet::Limits;
use dissent_oracle::{Results, Rules, Tally};
use docket::Urgency;
use exchange::Exchange;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::thread;
use std::time::{Duration, Instant};

/// After a signal or an error, how long a worker gets to save its work.
const HURRY_TIME: Duration = Duration::from_secs(3);
/// After that, how long other machines get.
const HURRIED_DELIVERY: Duration = Duration::from_secs(1);
/// After the workers have stopped, how long shrinking may go on.
const LAST_SHRINKING: Duration = Duration::from_secs(45);
/// After that, how long other machines get to take what is left for them.
const LAST_DELIVERY: Duration = Duration::from_secs(30);

pub struct Campaign {
    pub out: OutFolder,
    pub seed: u64,
    pub time: Option<Duration>,
    pub limits: Limits,
    pub rules: Rules,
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
    /// Reads an input that a dead worker left on its board.
    pub input_as_json: fn(&[u8]) -> Result<Box<RawValue>>,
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
    pub accounts: Accounts,
    pub hearing: Option<Hearing>,
    /// What stopped the campaign early.
    pub error: Option<anyhow::Error>,
    pub interrupted: Option<Signal>,
}

/// Calls `watch` many times a second, which may end the campaign at once. An error here means that
/// the campaign never began.
pub fn run(
    mut campaign: Campaign,
    mut watch: impl FnMut(&Summary) -> ControlFlow<()>,
) -> Result<Summary> {
    interrupt::catch()?;
    let _claim = campaign.out.claim()?;
    let mut supervisor = Supervisor::start(&mut campaign)?;
    let started = supervisor.started;

    let mut hurried: Option<Instant> = None;
    while supervisor.crew.is_working() && hurried.is_none_or(|since| since.elapsed() < HURRY_TIME) {
        if interrupt::caught().is_some() || supervisor.summary.error.is_some() {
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
    supervisor.crew.stop(&supervisor.court);

    let stopped = Instant::now();
    supervisor.hear_the_rest(|summary| match watch(summary).is_break() || hurried.is_some() {
        true => Urgency::CalledOff,
        false if stopped.elapsed() > LAST_SHRINKING => Urgency::Late,
        false => Urgency::None,
    });
    let delivered = supervisor.deliver(|| hurried.is_some() || interrupt::caught().is_some());
    // Nothing is concluded after a signal, so the summary that follows it is final.
    let interrupted = interrupt::caught();
    supervisor.update_summary();
    let Supervisor { summary, court, exchange, .. } = supervisor;
    exchange.into_iter().for_each(Exchange::leave);
    court.close();
    let error = summary.error.or(delivered.err());
    Ok(Summary { elapsed: stopped - started, interrupted, error, ..summary })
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
        self.update_summary();
        if let Some(exchange) = &mut self.exchange {
            dealt = dealt.and(exchange.poll(&self.court, &self.summary));
        }
        dealt
    }

    fn update_summary(&mut self) {
        let summary = &mut self.summary;
        self.court.report(summary);
        (summary.tally, summary.results_by_lane) = (self.crew.tally(), self.crew.results_by_lane());
        summary.results_by_lane.values().for_each(|lane| summary.results.merge(lane));
        self.exchange.iter().for_each(|exchange| summary.tally.merge(&exchange.tally()));
        summary.elapsed = self.started.elapsed();
    }

    fn hear_the_rest(&mut self, mut urgency: impl FnMut(&Summary) -> Urgency) {
        loop {
            let was_idle = !self.court.is_busy();
            self.court.urge(urgency(&self.summary));
            self.tick(Order::Hurry);
            if was_idle && !self.court.is_busy() || interrupt::caught().is_some() {
                return;
            }
        }
    }

    /// Lets other machines take what is left for them.
    fn deliver(&mut self, is_hurried: impl Fn() -> bool) -> Result<()> {
        let Some(exchange) = &mut self.exchange else { return Ok(()) };
        exchange.scan()?;
        let since = Instant::now();
        self.tick(Order::Hurry);
        let patience = || if is_hurried() { HURRIED_DELIVERY } else { LAST_DELIVERY };
        while since.elapsed() < patience() && !self.exchange.iter().all(Exchange::has_delivered) {
            self.tick(Order::Hurry);
        }
        self.hear_the_rest(|_| Urgency::CalledOff);
        Ok(())
    }
}
