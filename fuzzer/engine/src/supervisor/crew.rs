//! Worker processes, as the supervisor sees them.

use super::Campaign;
use super::court::{Casualty, Court, Matter};
use crate::board::Order;
use crate::protocol::Event;
use crate::{Board, Orders};
use alloy_primitives::keccak256;
use anyhow::{Result, anyhow, bail};
use dissent_adapter::Fault;
use dissent_devnet::process::{Process, Spawn};
use dissent_devnet::{Limits, Stopwatch};
use dissent_oracle::{Kind, Probe, Tally, bad_input};
use std::io::{self, BufRead, BufReader};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::Duration;

/// How long a process that closed its output gets to finish dying.
const DYING_TIME: Duration = Duration::from_secs(5);

/// One place in the crew. Its process is replaced whenever a client takes it down.
pub(super) struct Worker {
    command: Vec<String>,
    orders: Orders,
    limits: Limits,
    board: Board,
    life: Option<Life>,
    /// What its earlier processes counted.
    past: Tally,
    tally: Tally,
    gauges: Tally,
}

struct Life {
    process: Process,
    events: Receiver<Event>,
    /// The call into an embedded client that was last seen, and since when.
    call: Option<((String, u64), Stopwatch)>,
}

pub(super) fn start(campaign: &Campaign) -> Result<Vec<Worker>> {
    let mut workers = Vec::new();
    let places = campaign
        .lanes
        .iter()
        .flat_map(|lane| (0..).zip(&lane.setups).map(move |place| (lane, place)));
    for (lane, (index, setup)) in places {
        let name = format!("{}-{index}", lane.name);
        let orders = Orders {
            lane: lane.name.into(),
            setup: setup.clone(),
            out: campaign.out.clone(),
            seed: u64::from_le_bytes(
                *keccak256(format!("{} {name}", campaign.seed))
                    .first_chunk()
                    .expect("a hash is longer"),
            ),
            board: campaign.out.scratch().join(name),
            cases: lane.cases.map(|cases| (cases + index) / lane.setups.len() as u64),
            shared: lane.setups.len() > 1,
            deadly: Vec::new(),
        };
        let (command, limits, board) =
            (campaign.worker_command.clone(), campaign.limits, Board::open(&orders.board)?);
        let (past, tally, gauges) = Default::default();
        let mut worker = Worker { command, orders, limits, board, life: None, past, tally, gauges };
        worker.spawn()?;
        workers.push(worker);
    }
    Ok(workers)
}

/// Counters add up. Gauges describe what a lane's workers share, so the first worker's stand for all.
pub(super) fn tally(workers: &[Worker]) -> Tally {
    let mut sum = Tally::default();
    for lane in workers.chunk_by(|first, second| first.orders.lane == second.orders.lane) {
        sum.merge(&lane[0].gauges);
        lane.iter()
            .flat_map(|worker| [&worker.past, &worker.tally])
            .for_each(|tally| sum.merge(tally));
    }
    sum
}

impl Worker {
    pub(super) fn is_running(&self) -> bool {
        self.life.is_some()
    }

    pub(super) fn stop(&mut self) {
        self.life = None;
    }

    fn spawn(&mut self) -> Result<()> {
        let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
        let process = Spawn::new(&self.command)?
            .memory(self.limits.memory)
            .talking(their_input, their_output)
            .start()?;
        serde_json::to_writer(io::BufWriter::new(input), &self.orders)?;
        let (sender, events) = mpsc::channel();
        // Any other line is something that a client printed.
        let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
        thread::spawn(move || {
            lines
                .filter_map(|line| serde_json::from_slice(&line).ok())
                .try_for_each(|event| sender.send(event))
        });
        self.life = Some(Life { process, events, call: None });
        Ok(())
    }

    /// Passes the order on, takes in what the worker has said, and deals with its death or silence.
    pub(super) fn tend(&mut self, order: Order, court: &Court) -> Result<()> {
        self.board.give(order);
        let Some(mut life) = self.life.take() else { return Ok(()) };
        loop {
            match life.events.try_recv() {
                Ok(Event::Report { tally, gauges }) => (self.tally, self.gauges) = (tally, gauges),
                Ok(Event::Suspect(suspect)) => {
                    court.submit(&self.orders.lane, Matter::Suspect(suspect))
                }
                Ok(Event::Failed { message, bad_input: true }) => return Err(bad_input(message)),
                Ok(Event::Failed { message, .. }) => return Err(anyhow!(message)),
                Ok(Event::Finished) => return Ok(()),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => {
                    let words = life
                        .process
                        .death(DYING_TIME)
                        .map(|death| death.to_string())
                        .unwrap_or_default();
                    return self.replace(life, Kind::Crash, words, court);
                }
            }
        }
        let (call, last) = (self.board.call(), life.call.take());
        life.call = last.filter(|(last, _)| Some(last) == call.as_ref());
        let is_late =
            life.call.as_mut().is_some_and(|(_, since)| since.elapsed() > self.limits.time);
        life.call = life.call.or(call.map(|call| (call, life.process.stopwatch())));
        if is_late {
            return self.replace(life, Kind::Hang, Fault::Hung.to_string(), court);
        }
        self.life = Some(life);
        Ok(())
    }

    /// Blames the client that was running, and starts another process.
    fn replace(&mut self, life: Life, kind: Kind, words: String, court: &Court) -> Result<()> {
        drop(life);
        let (lane, input) = (&self.orders.lane, self.board.input());
        if let Some((client, _)) = self.board.call() {
            self.board.leave();
            self.orders.deadly.push(keccak256(&input));
            court.submit(lane, Matter::Casualty(Casualty { kind, client, words, input }));
        } else if !words.contains("allocat") {
            bail!("the {lane} worker died outside any client, which is a bug in dissent:\n{words}");
        } else if self.board.cases() == self.past.get(&["lanes", lane, "cases"]) {
            // Otherwise its clients have used its memory up little by little, and no case is to blame.
            bail!("the {lane} worker ran out of memory before its first case; raise memory_mib");
        }
        self.past.merge(&std::mem::take(&mut self.tally));
        self.past.add(&["lanes", lane, "restarts"], 1);
        // The cases since its last report were run too.
        self.past.set(&["lanes", lane, "cases"], self.board.cases());
        if self.board.order() == Order::Run { self.spawn() } else { Ok(()) }
    }
}
