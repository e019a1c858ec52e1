//! The hot path: seal a case, run it on the embedded clients, and queue it for the others.

use crate::bare_loop::BareLoop;
use crate::queue::Queue;
use crate::runner::{DiffRunner, EvmJob};
use crate::{EvmSetup, cost};
use anyhow::Result;
use dissent_adapter::{coverage, semantics};
use dissent_chain::{Case, Depth, TxOutcome};
use dissent_clients::Builtin;
use dissent_diff::{CaseReproducer, ClientHandle, LANE, TrackedAdapter};
use dissent_generate::{MUTATORS, fit, generator};
use dissent_oracle::{CallTracker, Candidate, Cost, Lane, Results};
use dissent_process::ThreadPinner;
use dissent_util::{Counters, Mutator, Phases};
use fastrand::Rng;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Besides new corpus entries and forgeries, one case in this many runs at `import` depth.
const IMPORT_SHARE: u64 = 500;
/// Where the embedded clients differ, others may too. The nth such case has an nth of this novelty.
const DIVERGED_NOVELTY: u32 = 512;
/// How long the queued clients get to catch up at the end.
const DRAIN_TIME: Duration = Duration::from_secs(3);

pub struct EvmLane {
    setup: EvmSetup,
    /// The sealer and the embedded clients.
    runner: DiffRunner,
    queues: Vec<Queue>,
    /// The case that just ran, until it is known how novel it is.
    unqueued: Option<Arc<EvmJob>>,
    /// Whether that case has run at `import` depth.
    imported: bool,
    cases: u64,
    diverged: u32,
    /// How many edges the last case took.
    edges: u64,
    phases: Phases,
    pinner: ThreadPinner,
    bare: Option<BareLoop>,
    /// The cases that the bare loop has yet to be given.
    unnoted: Vec<Arc<EvmJob>>,
}

impl EvmLane {
    pub fn new(setup: EvmSetup, builtins: &[Builtin], tracker: Arc<dyn CallTracker>) -> Self {
        let (mut handles, mut queues) = (Vec::new(), Vec::new());
        for (index, client) in setup.comparison.clients.iter().enumerate() {
            match TrackedAdapter::embed(client, builtins, &tracker) {
                Some(adapter) => handles.push(ClientHandle { client: client.clone(), adapter }),
                None if index == 0 => {
                    handles.push(ClientHandle::in_own_process(client, setup.comparison.limits))
                }
                None => queues.push(Queue::start(client, &setup.comparison)),
            }
        }
        let runner = DiffRunner::new(&setup.comparison, handles, Vec::new());
        Self {
            bare: setup.measured.then(BareLoop::default),
            phases: Phases::default(),
            pinner: ThreadPinner::default(),
            setup,
            runner,
            queues,
            unnoted: Vec::new(),
            unqueued: None,
            imported: false,
            cases: 0,
            diverged: 0,
            edges: 0,
        }
    }

    fn timed<T>(&mut self, phase: &'static str, work: impl FnOnce(&mut Self) -> T) -> T {
        let started = Instant::now();
        let result = work(self);
        self.phases.add(phase, started.elapsed());
        result
    }

    fn seal(&mut self, input: &Case, depth: Depth) -> Result<Option<Arc<EvmJob>>> {
        let sealed = self.runner.seal(input, depth)?;
        if self.bare.is_some() {
            self.unnoted.extend(sealed.clone());
        }
        Ok(sealed)
    }

    /// Hands the last cases to the bare loop, and runs that if it is due or this is the `last` time.
    fn feed_bare(&mut self, last: bool) -> Result<()> {
        let Some(bare) = &mut self.bare else { return Ok(()) };
        let started = Instant::now();
        if bare.is_cold() {
            bare.warm_up(&mut self.runner.client_set.handles, &self.setup.comparison)?;
        }
        self.unnoted.drain(..).try_for_each(|job| bare.note(job.case()))?;
        if last || bare.is_due() {
            self.runner.counters.merge(&bare.run(&self.setup.comparison.clients)?);
        }
        self.phases.add("measuring", started.elapsed());
        Ok(())
    }

    fn enqueue(&self, job: &Arc<EvmJob>, novelty: u32) -> Result<()> {
        let case = job.case();
        let is_able = |queue: &&Queue| queue.client.offers(case.depth(), &case.genesis.schedule);
        self.queues.iter().filter(is_able).try_for_each(|queue| queue.push(job, novelty))
    }

    fn enqueue_last(&mut self, novelty: u32) -> Result<()> {
        self.unqueued.take().map_or(Ok(()), |job| self.enqueue(&job, novelty))
    }

    fn import(&mut self, input: &Case, novelty: u32) -> Result<()> {
        let clients = &self.setup.comparison.clients;
        let wanted = clients.iter().any(|client| client.offers(Depth::Import, &input.schedule));
        if std::mem::replace(&mut self.imported, true) || !wanted || !input.is_importable() {
            return Ok(());
        }
        let Some(job) = self.seal(input, Depth::Import)? else { return Ok(()) };
        let counters = &mut self.runner.counters;
        counters.add(&["lanes", LANE, "imported"], 1);
        let valid = &job.sealed.valid;
        counters.add(
            &["lanes", LANE, "invalid_blocks"],
            valid.iter().filter(|&&it| !it).count() as u64,
        );
        if let Some(mismatch) = self.pinner.run_pinned(|| self.runner.run(&job)) {
            self.runner.diagnose(&job, mismatch)?;
        }
        // Only an invalid block, and what follows it, shows more than `execute` depth did.
        let invalid = valid.iter().position(|&valid| !valid);
        let with_invalid = invalid.map(|first| 2 + u32::from(valid[first..].contains(&true)));
        self.enqueue(&job, with_invalid.unwrap_or(novelty.min(1)))
    }

    /// Seals a case and runs it on the other embedded clients. Says whether they all agreed.
    fn execute(&mut self, input: &Case) -> Result<bool> {
        // A case that has a finding goes no deeper.
        self.imported = true;
        let sealed = self.timed("sealing", |lane| lane.seal(input, Depth::Execute))?;
        let Some(job) = sealed else { return Ok(false) };
        self.count(&job);
        let Some(mismatch) = self.timed("other clients", |lane| lane.runner.run(&job)) else {
            (self.unqueued, self.imported) = (Some(job), false);
            return Ok(true);
        };
        self.imported = self.timed("explaining", |lane| lane.runner.diagnose(&job, mismatch))?;
        job.diverged.store(true, Relaxed);
        self.diverged += 1;
        self.enqueue(&job, DIVERGED_NOVELTY / self.diverged).map(|()| false)
    }

    fn count(&mut self, job: &EvmJob) {
        let transactions =
            || job.sealed.outcome.blocks.iter().flat_map(|block| &block.transactions);
        let gas_used = || transactions().filter_map(TxOutcome::gas_used);
        let counters = &mut self.runner.counters;
        counters.add(&["clients", &self.setup.comparison.sealer().name, "cases"], 1);
        counters.add(&["lanes", LANE, "transactions"], transactions().count() as u64);
        counters.add(&["lanes", LANE, "valid_transactions"], gas_used().count() as u64);
        counters.add(&["lanes", LANE, "gas"], gas_used().sum());
    }
}

impl Lane for EvmLane {
    type Reproducer = CaseReproducer;
    type Input = Case;

    const FRESH_PERCENT: u32 = 30;

    fn features(&self) -> usize {
        semantics::FEATURES + coverage::len()
    }

    fn generate(&self, rng: &mut Rng) -> Case {
        generator::case(self.setup.comparison.fork, rng)
    }

    fn mutators(&self) -> &'static [Mutator<Case>] {
        MUTATORS
    }

    fn fit(&self, case: &mut Case) {
        fit::fit(case, self.setup.comparison.fork);
        fit::isolate_forgeries(case);
        if let Some(count) = self.setup.transactions {
            fit::set_transaction_count(case, count);
        }
    }

    fn run(&mut self, input: &Case, features: &mut [u8]) -> Result<()> {
        self.enqueue_last(0)?;
        self.cases += 1;
        self.feed_bare(false)?;
        self.timed("feedback", |_| coverage::reset());
        let (meanings, edges) = features.split_at_mut(semantics::FEATURES);
        let agreed = semantics::record(meanings, || self.execute(input))?;
        self.edges = self.timed("feedback", |_| coverage::drain_into(edges));
        // Most of a differing case's offspring would only show the same difference again.
        if !agreed || !self.setup.feedback {
            features.fill(0);
        }
        let forged = input.blocks.iter().any(|block| block.forgery.is_some());
        if forged || self.cases.is_multiple_of(IMPORT_SHARE) {
            self.timed("importing", |lane| lane.import(input, 0))?;
        }
        Ok(())
    }

    fn on_resumed_entry(&mut self, novelty: u32) -> Result<()> {
        self.enqueue_last(novelty)
    }

    fn cost(&self, input: &Case) -> Cost {
        cost::estimate(input, self.edges)
    }

    fn on_added_to_corpus(&mut self, input: &Case, novelty: u32) -> Result<()> {
        self.enqueue_last(novelty)?;
        self.timed("importing", |lane| lane.import(input, novelty))
    }

    fn finish(&mut self, hurry: bool) -> Result<()> {
        self.enqueue_last(0)?;
        self.feed_bare(true)?;
        let patience = if hurry { Duration::ZERO } else { DRAIN_TIME };
        let longest = dissent_process::Timer::new(self.setup.comparison.limits)
            .budget(dissent_process::Wait::Stop);
        self.queues.iter().try_for_each(|queue| queue.finish(patience, longest))
    }

    fn candidates(&mut self) -> Vec<Candidate<CaseReproducer>> {
        let queued = self.queues.iter().flat_map(Queue::candidates);
        self.runner.candidates.drain(..).chain(queued).collect()
    }

    fn results(&mut self) -> Results {
        let mut results = self.runner.results.clone();
        self.queues.iter().for_each(|queue| results.merge(&queue.results()));
        results
    }

    fn counters(&mut self) -> Counters {
        let mut counters = self.runner.counters.clone();
        self.phases.count_into(&mut counters, LANE);
        self.queues.iter().for_each(|queue| counters.merge(&queue.counters()));
        counters
    }
}
