//! The workers, as the supervisor sees them.

use super::Campaign;
use super::court::{Court, Matter};
use crate::board::Order;
use crate::broker::Broker;
use crate::keeper::{Duty, Keeper};
use crate::launcher;
use crate::protocol::Event;
use crate::{Board, Orders};
use alloy_primitives::keccak256;
use anyhow::{Result, anyhow, bail};
use dissent_devnet::process::Process;
use dissent_oracle::{Reason, Results, Tally, bad_input};
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Default)]
pub(super) struct Crew {
    places: Vec<Place>,
    /// Holds the keepers that are not in this process.
    launcher: Option<Process>,
    launcher_has_ended: bool,
    broker: Option<Broker>,
}

/// It outlasts the processes that work in it.
struct Place {
    lane: &'static str,
    board: Board,
    keeper: Option<Keeper>,
    is_finished: bool,
    tally: Tally,
    gauges: Tally,
    results: Results,
}

impl Crew {
    pub(super) fn start(campaign: &Campaign) -> Result<Self> {
        let (mut crew, mut launched) = (Self::default(), Vec::new());
        for lane in &campaign.lanes {
            for index in 0..lane.setups.len() {
                let duty = duty(campaign, lane, index);
                let board = Board::open(&duty.orders.board)?;
                let keeper = if lane.launched {
                    launched.push((crew.places.len(), duty));
                    None
                } else {
                    Some(Keeper::start(duty)?)
                };
                let (is_finished, tally, gauges, results) = Default::default();
                crew.places.push(Place {
                    lane: lane.name,
                    board,
                    keeper,
                    is_finished,
                    tally,
                    gauges,
                    results,
                });
            }
        }
        if !launched.is_empty() {
            let broker = crew.broker.insert(Broker::start()?);
            crew.launcher = Some(launcher::start(&campaign.launcher_command, broker, launched)?);
        }
        Ok(crew)
    }

    pub(super) fn is_working(&self) -> bool {
        self.places.iter().any(|place| !place.is_finished)
    }

    /// What the workers have said by now is still taken in.
    pub(super) fn stop(&mut self, court: &Court) {
        self.launcher = None;
        for place in &mut self.places {
            for event in place.keeper.take().into_iter().flat_map(Keeper::stop) {
                place.hear(event, court).ok();
            }
        }
    }

    /// Passes the order on, and takes in what the keepers have said, here and through the broker.
    pub(super) fn tend(&mut self, order: Order, court: &Court) -> Result<()> {
        let mut notices = self.broker.as_mut().map_or(Ok(Vec::new()), Broker::receive)?;
        for (index, place) in self.places.iter_mut().enumerate() {
            place.board.give(order);
            let events = place.keeper.iter_mut().flat_map(Keeper::tend);
            notices.extend(events.map(|event| (index, event)));
        }
        let mut heard = Ok(());
        for (index, event) in notices {
            heard = heard
                .and(self.places.get_mut(index).map_or(Ok(()), |place| place.hear(event, court)));
        }
        heard.and(self.mind_launcher(court))
    }

    /// A keeper that was killed never says that it has finished. The others go on without it.
    fn mind_launcher(&mut self, court: &Court) -> Result<()> {
        let Some(launcher) = &mut self.launcher else { return Ok(()) };
        // Its keepers' last words are read one round after it has ended.
        if !self.launcher_has_ended {
            self.launcher_has_ended = launcher.death(Duration::ZERO).is_some();
            return Ok(());
        }
        let (words, mut anyone_finished) = (launcher.last_lines(), false);
        self.launcher = None;
        for place in self.places.iter_mut().filter(|place| place.keeper.is_none()) {
            if std::mem::replace(&mut place.is_finished, true) {
                anyone_finished = true;
            } else {
                place.tally.add(&["lanes", place.lane, "lost_workers"], 1);
                court.submit(place.lane, Matter::WorkerDeath(Reason::Killed));
            }
        }
        if !anyone_finished {
            bail!("the launcher lost all its workers; run again to resume\n{words}");
        }
        Ok(())
    }

    pub(super) fn results_by_lane(&self) -> BTreeMap<String, Results> {
        let mut lanes = BTreeMap::<_, Results>::new();
        self.places
            .iter()
            .for_each(|place| lanes.entry(place.lane.into()).or_default().merge(&place.results));
        lanes
    }

    /// Counters add up. Gauges describe what a lane's workers share, so the highest stands for all.
    pub(super) fn tally(&self) -> Tally {
        let mut sum = Tally::default();
        self.places.iter().for_each(|place| sum.raise_to(&place.gauges));
        for Place { lane, tally, .. } in &self.places {
            sum.merge(tally);
            for (name, client) in tally.children(&["clients"]) {
                sum.add(&["lanes", lane, "clients", name], client.get(&["cases"]));
            }
        }
        sum
    }
}

fn duty(campaign: &Campaign, lane: &super::LanePlan, index: usize) -> Duty {
    let (name, workers) = (format!("{}-{index}", lane.name), lane.setups.len() as u64);
    let hash = keccak256(format!("{} {name}", campaign.seed));
    let orders = Orders {
        lane: lane.name.into(),
        setup: lane.setups[index].clone(),
        out: campaign.out.clone(),
        seed: u64::from_le_bytes(*hash.first_chunk().expect("a hash is longer")),
        board: campaign.out.scratch().join(name),
        cases: lane.cases.map(|cases| (cases + index as u64) / workers),
        shared: workers > 1 || campaign.link.is_some(),
        deadly: Vec::new(),
    };
    Duty { command: campaign.worker_command.clone(), orders, limits: campaign.limits }
}

impl Place {
    fn hear(&mut self, event: Event, court: &Court) -> Result<()> {
        match event {
            Event::Report { tally, gauges, results } => {
                (self.tally, self.gauges, self.results) = (tally, gauges, results)
            }
            Event::Suspect(suspect) => court.submit(self.lane, Matter::Suspect(suspect)),
            Event::Casualty(casualty) => court.submit(self.lane, Matter::Casualty(casualty)),
            Event::Death(reason) => court.submit(self.lane, Matter::WorkerDeath(reason)),
            Event::Skipped(file) => court.submit(self.lane, Matter::Skipped(file)),
            Event::Failed { message, bad_input: true } => return Err(bad_input(message)),
            Event::Failed { message, .. } => return Err(anyhow!(message)),
            Event::Finished => self.is_finished = true,
        }
        Ok(())
    }
}
