//! A client in another process works from a queue, on a thread of its own, so that it never sets
//! the campaign's pace.

use crate::backlog::Backlog;
use crate::panel::Member;
use crate::trial::{Bench, Trial};
use crate::{EvmJudge, Setup};
use anyhow::{Result, anyhow};
use dissent_chain::Depth;
use dissent_devnet::{Client, Huddle};
use dissent_oracle::{Results, Suspect, Tally};

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub(crate) struct Queue {
    pub(crate) client: Client,
    shared: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Default)]
struct State {
    waiting: Backlog,
    busy: bool,
    closed: bool,
    tally: Tally,
    results: Results,
    suspects: Vec<Suspect<EvmJudge>>,
    error: Option<anyhow::Error>,
}

fn lock(shared: &(Mutex<State>, Condvar)) -> MutexGuard<'_, State> {
    shared.0.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queue {
    pub(crate) fn start(client: &Client, setup: &Setup) -> Self {
        let queue = Self { client: client.clone(), shared: Arc::default() };
        let (shared, client, setup) = (queue.shared.clone(), client.clone(), setup.clone());
        Huddle::spawn_apart(move || {
            // The sealer gets a process too: on this thread it would disturb the edge counters.
            let start = |client| Member::in_own_process(client, setup.limits);
            let members = [setup.sealer(), &client].map(start);
            let embedded = setup.clients.iter().skip(1).filter(|client| client.embedded.is_some());
            let referees = embedded.map(start).collect();
            let error = work(&shared, Bench::new(&setup, members.into(), referees)).err();
            let mut state = lock(&shared);
            (state.error, state.busy, state.closed) = (error, false, true);
            shared.1.notify_all();
        });
        queue
    }

    pub(crate) fn push(&self, trial: &Arc<Trial>, novelty: u32) -> Result<()> {
        let mut state = lock(&self.shared);
        state.waiting.push(trial.clone(), novelty);
        if !state.busy {
            self.shared.1.notify_all();
        }
        state.error.take().map_or(Ok(()), Err)
    }

    /// Waits until the queue is empty or `patience` runs out, and then for the trial in hand. A slow
    /// client's own time limit is minutes, so that wait ends at `longest`.
    pub(crate) fn finish(&self, patience: Duration, longest: Duration) -> Result<()> {
        let has_work = |state: &mut State| !state.closed && state.waiting.len() > 0;
        let poisoned = |_| anyhow!("the queue of {} panicked", self.client.name);
        let changed = &self.shared.1;
        let (mut state, _) =
            changed.wait_timeout_while(lock(&self.shared), patience, has_work).map_err(poisoned)?;
        state.closed = true;
        changed.notify_all();
        let (mut state, _) =
            changed.wait_timeout_while(state, longest, |state| state.busy).map_err(poisoned)?;
        state.error.take().map_or(Ok(()), Err)
    }

    pub(crate) fn suspects(&self) -> Vec<Suspect<EvmJudge>> {
        std::mem::take(&mut lock(&self.shared).suspects)
    }

    pub(crate) fn results(&self) -> Results {
        lock(&self.shared).results.clone()
    }

    pub(crate) fn tally(&self) -> Tally {
        let state = lock(&self.shared);
        let mut tally = state.tally.clone();
        let backlog = state.waiting.len() as u64 + u64::from(state.busy);
        tally.add(&["clients", &self.client.name, "backlog"], backlog);
        tally.add(&["clients", &self.client.name, "dropped"], state.waiting.dropped);
        tally
    }
}

fn work(shared: &(Mutex<State>, Condvar), mut bench: Bench) -> Result<()> {
    loop {
        let mut state = lock(shared);
        state.busy = false;
        state.tally.clone_from(&bench.tally);
        state.results.clone_from(&bench.results);
        state.suspects.append(&mut bench.suspects);
        shared.1.notify_all();
        let idle = |state: &mut State| !state.closed && state.waiting.len() == 0;
        let mut state = shared.1.wait_while(state, idle).unwrap_or_else(PoisonError::into_inner);
        let next = if state.closed { None } else { state.waiting.pop() };
        let Some(trial) = next else { return Ok(()) };
        state.busy = true;
        drop(state);
        let started = Instant::now();
        if bench.panel.members[1].client.runs_only_state_tests() {
            run_as_state_tests(&mut bench, &trial)?;
        } else if trial.is_contested() {
            bench.review(&trial)?;
        } else {
            bench.run_and_follow_up(&trial)?;
        }
        lock(shared).waiting.charge(&trial, started.elapsed());
    }
}

/// Each transaction alone, on the case's pre-state.
fn run_as_state_tests(bench: &mut Bench, trial: &Trial) -> Result<()> {
    for input in (0..).map_while(|nth| trial.input.state_test(nth)) {
        if let Some(alone) = bench.seal(&input, Depth::Execute)? {
            bench.run_and_follow_up(&alone)?;
        }
    }
    Ok(())
}
