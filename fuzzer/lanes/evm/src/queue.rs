//! A client in another process works from a queue, on a thread of its own, so that it never sets
//! the campaign's pace.

use crate::backlog::Backlog;
use crate::remote_feedback::{RemoteFeedback, Suggestion};
use crate::runner::{DiffRunner, EvmJob};
use crate::{CaseLog, EvmSetup};
use anyhow::Result;
use dissent_chain::Depth;
use dissent_clients::Client;
use dissent_diff::{CaseReproducer, ClientHandle};
use dissent_oracle::{Candidate, Results};
use dissent_process::ThreadPinner;
use dissent_util::Counters;
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(crate) struct Queue {
    pub(crate) client: Client,
    shared: Arc<(Mutex<QueueState>, Condvar)>,
}

struct QueueState {
    waiting: Backlog,
    suggestions: VecDeque<Suggestion>,
    busy: bool,
    closed: bool,
    counters: Counters,
    results: Results,
    candidates: Vec<Candidate<CaseReproducer>>,
    error: Option<anyhow::Error>,
}

impl Queue {
    /// What a queued client has reached depends on timing, so a campaign that must repeat does not `learn` from it.
    pub(crate) fn start(client: &Client, setup: &EvmSetup, learns: bool) -> Self {
        let state = QueueState {
            waiting: Backlog::new(client.slowness),
            suggestions: VecDeque::new(),
            busy: false,
            closed: false,
            counters: Counters::default(),
            results: Results::default(),
            candidates: Vec::new(),
            error: None,
        };
        let queue =
            Self { client: client.clone(), shared: Arc::new((Mutex::new(state), Condvar::new())) };
        let EvmSetup { comparison: setup, record, .. } = setup.clone();
        let (shared, client) = (queue.shared.clone(), client.clone());
        ThreadPinner::spawn_unpinned(move || {
            // The sealer gets a process too: on this thread it would disturb the edge counters.
            let start = |client| ClientHandle::in_own_process(client, setup.limits);
            let ([sealer, mut own], feedback) =
                ([setup.sealer(), &client].map(start), RemoteFeedback::new());
            // A stock tool has no such request.
            if learns && client.can_seal() {
                own.adapter = feedback.watch(own.adapter);
            }
            let embedded = setup.clients.iter().skip(1).filter(|client| client.embedded.is_some());
            let extra_voters = embedded.map(start).collect();
            let runner = DiffRunner::new(&setup, vec![sealer, own], extra_voters);
            let error = work(&shared, runner, feedback, record.as_deref()).err();
            let mut state = shared.0.lock();
            (state.error, state.busy, state.closed) = (error, false, true);
            shared.1.notify_all();
        });
        queue
    }

    pub(crate) fn push(&self, job: &Arc<EvmJob>, novelty: u32) -> Result<()> {
        let mut state = self.shared.0.lock();
        state.waiting.push(job.clone(), novelty);
        if !state.busy {
            self.shared.1.notify_all();
        }
        state.error.take().map_or(Ok(()), Err)
    }

    /// Waits until the queue is empty or `patience` runs out, and then for the case in hand. A slow
    /// client's own time limit is minutes, so that wait ends at `longest`.
    pub(crate) fn finish(&self, patience: Duration, longest: Duration) -> Result<()> {
        let has_work = |state: &mut QueueState| !state.closed && state.waiting.len() > 0;
        let (mut state, changed) = (self.shared.0.lock(), &self.shared.1);
        changed.wait_while_for(&mut state, has_work, patience);
        state.closed = true;
        changed.notify_all();
        changed.wait_while_for(&mut state, |state| state.busy, longest);
        state.error.take().map_or(Ok(()), Err)
    }

    pub(crate) fn suggestion(&self) -> Option<Suggestion> {
        self.shared.0.lock().suggestions.pop_front()
    }

    pub(crate) fn candidates(&self) -> Vec<Candidate<CaseReproducer>> {
        std::mem::take(&mut self.shared.0.lock().candidates)
    }

    pub(crate) fn results(&self) -> Results {
        self.shared.0.lock().results.clone()
    }

    pub(crate) fn counters(&self) -> Counters {
        let state = self.shared.0.lock();
        let mut counters = state.counters.clone();
        let backlog = state.waiting.len() as u64 + u64::from(state.busy);
        counters.add(&["clients", &self.client.name, "backlog"], backlog);
        counters.add(&["clients", &self.client.name, "dropped"], state.waiting.dropped);
        counters
    }
}

fn work(
    shared: &(Mutex<QueueState>, Condvar),
    mut runner: DiffRunner,
    mut feedback: RemoteFeedback,
    record: Option<&Path>,
) -> Result<()> {
    let mut log = record.map(CaseLog::open).transpose()?;
    loop {
        let mut state = shared.0.lock();
        state.busy = false;
        state.counters.clone_from(&runner.counters);
        state.results.clone_from(&runner.results);
        state.candidates.append(&mut runner.candidates);
        if state.suggestions.is_empty() {
            std::mem::swap(&mut state.suggestions, &mut feedback.suggestions);
        }
        shared.1.notify_all();
        let idle = |state: &mut QueueState| !state.closed && state.waiting.len() == 0;
        shared.1.wait_while(&mut state, idle);
        let next = if state.closed { None } else { state.waiting.pop() };
        let Some(job) = next else { return Ok(()) };
        state.busy = true;
        drop(state);
        let started = Instant::now();
        if runner.client_set.handles[1].client.runs_only_state_tests() {
            run_as_state_tests(&mut runner, &job)?;
        } else if job.diverged.load(Relaxed) {
            runner.run_with_voters(&job)?;
        } else if runner.run_and_diagnose(&job)? {
            log.as_mut().map_or(Ok(()), |log| log.append(job.sealed.case()))?;
            feedback.learn(&job);
        }
        shared.0.lock().waiting.charge(&job, started.elapsed());
    }
}

/// Each transaction alone, on the case's pre-state.
fn run_as_state_tests(runner: &mut DiffRunner, job: &EvmJob) -> Result<()> {
    for input in (0..).map_while(|nth| job.input.state_test(nth)) {
        if let Some(alone) = runner.seal(&input, Depth::Execute)? {
            runner.run_and_diagnose(&alone)?;
        }
    }
    Ok(())
}
