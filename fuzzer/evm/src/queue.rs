//! A client in another process works from a queue, on a thread of its own, so that it never sets
//! the campaign's pace.

use crate::panel::{Member, Panel};
use crate::trial::{Bench, Trial};
use crate::{EvmJudge, Setup};
use anyhow::{Result, anyhow};
use dissent_devnet::Client;
use dissent_oracle::{Suspect, Tally};
use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// Past this many, the least novel trial is dropped, and counted.
const CAPACITY: usize = 2_048;
/// Trials that reached nothing new are only there to keep the client busy.
const ORDINARY_CAPACITY: usize = 64;

pub(crate) struct Queue {
    pub(crate) client: Client,
    shared: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Default)]
struct State {
    /// By novelty, and then newest last.
    waiting: BTreeMap<(u32, u64), Arc<Trial>>,
    arrivals: u64,
    dropped: u64,
    busy: bool,
    closed: bool,
    tally: Tally,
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
        thread::spawn(move || {
            // The sealer gets a process too: on this thread it would disturb the edge counters.
            let members = [setup.sealer(), &client]
                .map(|client| Member::in_own_process(client, setup.limits));
            let error = work(&shared, Bench::new(Panel::new(members.into(), setup.rules))).err();
            let mut state = lock(&shared);
            (state.error, state.busy, state.closed) = (error, false, true);
            shared.1.notify_all();
        });
        queue
    }

    pub(crate) fn push(&self, trial: &Arc<Trial>, novelty: u32) -> Result<()> {
        let mut state = lock(&self.shared);
        state.arrivals += 1;
        let key = (novelty, state.arrivals);
        state.waiting.insert(key, trial.clone());
        if state.waiting.len() > if novelty == 0 { ORDINARY_CAPACITY } else { CAPACITY }
            && state.waiting.first_key_value().is_some_and(|(&(least, _), _)| least <= novelty)
        {
            state.waiting.pop_first();
            state.dropped += 1;
        }
        self.shared.1.notify_all();
        state.error.take().map_or(Ok(()), Err)
    }

    /// Waits until the queue is empty or `patience` runs out, and then for the trial in hand.
    pub(crate) fn finish(&self, patience: Duration) -> Result<()> {
        let has_work = |state: &mut State| !state.closed && !state.waiting.is_empty();
        let poisoned = |_| anyhow!("the queue of {} panicked", self.client.name);
        let (mut state, _) = self
            .shared
            .1
            .wait_timeout_while(lock(&self.shared), patience, has_work)
            .map_err(|_| poisoned(()))?;
        state.closed = true;
        self.shared.1.notify_all();
        let mut state =
            self.shared.1.wait_while(state, |state| state.busy).map_err(|_| poisoned(()))?;
        state.error.take().map_or(Ok(()), Err)
    }

    pub(crate) fn suspects(&self) -> Vec<Suspect<EvmJudge>> {
        std::mem::take(&mut lock(&self.shared).suspects)
    }

    pub(crate) fn tally(&self) -> Tally {
        let state = lock(&self.shared);
        let mut tally = state.tally.clone();
        tally.add(&["clients", &self.client.name, "backlog"], state.waiting.len() as u64);
        tally.add(&["clients", &self.client.name, "dropped"], state.dropped);
        tally
    }
}

fn work(shared: &(Mutex<State>, Condvar), mut bench: Bench) -> Result<()> {
    loop {
        let mut state = lock(shared);
        state.busy = false;
        state.tally.clone_from(&bench.panel.tally);
        state.suspects.append(&mut bench.suspects);
        shared.1.notify_all();
        let idle = |state: &mut State| !state.closed && state.waiting.is_empty();
        let mut state = shared.1.wait_while(state, idle).unwrap_or_else(PoisonError::into_inner);
        let next = if state.closed { None } else { state.waiting.pop_last() };
        let Some((_, trial)) = next else { return Ok(()) };
        state.busy = true;
        drop(state);
        if let Some(difference) = bench.run(&trial)? {
            bench.follow_up(&trial, difference)?;
        }
    }
}
