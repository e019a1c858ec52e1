//! Keeps one worker going: replaces its process whenever a client takes it down, and lays the blame.

use crate::board::Order;
use crate::protocol::{Casualty, Event};
use crate::{Board, Orders};
use alloy_primitives::keccak256;
use anyhow::{Result, bail};
use dissent_adapter::Fault;
use dissent_devnet::process::{Death, Process, Spawn};
use dissent_devnet::{Deadline, Limits, Timer, Wait};
use dissent_oracle::{Kind, OUTSIDE_SIGNALS, Probe, Reason, Results, Source, Tally};
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::Duration;

/// How often a keeper, and the supervisor, look at what has happened.
pub(crate) const TICK: Duration = Duration::from_millis(25);
/// How long the rest of a killed worker's output may take to be read.
const LAST_WORDS_TIME: Duration = Duration::from_millis(200);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Duty {
    pub(crate) command: Vec<String>,
    pub(crate) orders: Orders,
    pub(crate) limits: Limits,
}

pub(crate) struct Keeper {
    duty: Duty,
    board: Board,
    life: Option<Life>,
    /// What its earlier processes counted.
    past: Tally,
    past_results: Results,
    results: Results,
    tally: Tally,
    gauges: Tally,
    news: Vec<Event>,
}

struct Life {
    process: Process,
    timer: Timer,
    events: Receiver<Event>,
    /// How many cases the workers before it had begun.
    earlier_cases: u64,
    /// The call into an embedded client that was last seen, and its deadline.
    call: Option<((String, u64), Deadline)>,
}

impl Keeper {
    pub(crate) fn start(duty: Duty) -> Result<Self> {
        let board = Board::open(&duty.orders.board)?;
        let (life, past, past_results, results, tally, gauges, news) = Default::default();
        let mut keeper =
            Self { duty, board, life, past, past_results, results, tally, gauges, news };
        keeper.spawn().map(|()| keeper)
    }

    /// What has happened since the last call. The last event of all is `Finished`.
    pub(crate) fn tend(&mut self) -> Vec<Event> {
        if let Some(life) = self.life.take() {
            let failure = self.watch(life).err();
            self.news.extend(failure.as_ref().map(Event::failed));
            self.news.extend(self.life.is_none().then_some(Event::Finished));
        }
        std::mem::take(&mut self.news)
    }

    /// Kills the worker, and gives the suspects that it had sent.
    pub(crate) fn stop(self) -> Vec<Event> {
        let Some(Life { process, events, .. }) = self.life else { return Vec::new() };
        drop(process);
        let unread = std::iter::from_fn(|| events.recv_timeout(LAST_WORDS_TIME).ok());
        unread.filter(|event| matches!(event, Event::Suspect(_) | Event::Skipped(_))).collect()
    }

    fn spawn(&mut self) -> Result<()> {
        let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
        let earlier_cases = self.board.cases();
        let process = Spawn::new(&self.duty.command)?
            .memory(self.duty.limits.memory)
            .talking(their_input, their_output)
            .start()?;
        serde_json::to_writer(io::BufWriter::new(input), &self.duty.orders)?;
        let (sender, events) = mpsc::channel();
        // Any other line is something that a client printed.
        let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
        thread::spawn(move || {
            lines
                .filter_map(|line| serde_json::from_slice(&line).ok())
                .try_for_each(|event| sender.send(event).ok())
        });
        let timer = Timer::new(self.duty.limits);
        timer.watch(&process);
        self.life = Some(Life { process, timer, events, earlier_cases, call: None });
        Ok(())
    }

    /// Takes in what the worker has said, and deals with its death or silence.
    fn watch(&mut self, mut life: Life) -> Result<()> {
        loop {
            match life.events.try_recv() {
                Ok(Event::Report { tally, gauges, results }) => {
                    (self.tally, self.gauges, self.results) = (tally, gauges, results);
                    self.report();
                }
                Ok(Event::Finished) => return Ok(()),
                Ok(failed @ Event::Failed { .. }) => {
                    self.news.push(failed);
                    return Ok(());
                }
                Ok(event) => self.news.push(event),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return self.bury(life),
            }
        }
        let (call, last) = (self.board.call(), life.call.take());
        life.call = last.filter(|(last, _)| Some(last) == call.as_ref());
        let is_late = life.call.as_ref().is_some_and(|(_, deadline)| deadline.has_passed());
        life.call =
            life.call.or(call.map(|call| (call, life.timer.deadline(Wait::Case { blocks: 1 }))));
        if is_late {
            drop(life);
            self.blame(Kind::Hang, Source::WorkerDeath, Fault::Hung.to_string());
            return self.replace();
        }
        self.life = Some(life);
        Ok(())
    }

    fn bury(&mut self, mut life: Life) -> Result<()> {
        let death = life.process.death_by(&life.timer.deadline(Wait::Exit));
        let earlier_cases = life.earlier_cases;
        drop(life);
        let signal = death.as_ref().and_then(|death| death.status.signal());
        let was_killed = signal.is_some_and(|signal| OUTSIDE_SIGNALS.contains(&signal));
        let is_out_of_memory = death.as_ref().is_some_and(Death::is_out_of_memory);
        // What a killed worker's log holds is from earlier cases.
        let words = death
            .map(|death| if was_killed { death.status.to_string() } else { death.to_string() });
        let (words, lane) = (words.unwrap_or_default(), &self.duty.orders.lane);
        if self.board.call().is_some() {
            let is_starved = is_out_of_memory && !was_killed;
            let source = if is_starved { Source::WorkerOutOfMemory } else { Source::WorkerDeath };
            self.blame(Kind::Crash, source, words);
        } else if was_killed {
            self.news.push(Event::Death(Reason::Killed));
        } else if !is_out_of_memory {
            bail!("the {lane} worker died outside any client, which is a bug in dissent:\n{words}");
        } else if self.board.cases() == earlier_cases {
            bail!("the {lane} worker ran out of memory before its first case; raise memory_mib");
        } else {
            // Its clients have used its memory up little by little, and no case is to blame.
            self.news.push(Event::Death(Reason::OutOfMemory));
        }
        self.replace()
    }

    /// Suspects the client that was running.
    fn blame(&mut self, kind: Kind, source: Source, words: String) {
        if let Some((client, _)) = self.board.call() {
            let input = self.board.input();
            self.duty.orders.deadly.push(keccak256(&input));
            self.news.push(Event::Casualty(Casualty { kind, source, client, words, input }));
        }
    }

    fn replace(&mut self) -> Result<()> {
        let lane = &self.duty.orders.lane;
        self.board.leave();
        self.past.merge(&std::mem::take(&mut self.tally));
        self.past_results.merge(&std::mem::take(&mut self.results));
        self.past.add(&["lanes", lane, "restarts"], 1);
        // The cases since its last report were run too.
        self.past.set(&["lanes", lane, "cases"], self.board.cases());
        self.report();
        if self.board.order() == Order::Run { self.spawn() } else { Ok(()) }
    }

    fn report(&mut self) {
        let mut tally = self.past.clone();
        tally.merge(&self.tally);
        let mut results = self.past_results.clone();
        results.merge(&self.results);
        self.news.push(Event::Report { tally, gauges: self.gauges.clone(), results });
    }
}
