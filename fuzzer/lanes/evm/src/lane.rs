//! The hot path: seal a case, run it on the embedded clients, and queue it for the others.

use crate::EvmSetup;
use crate::bare_loop::BareLoop;
use crate::queue::Queue;
use crate::rarity::Rarity;
use crate::remote_feedback::Suggestion;
use crate::runner::{DiffRunner, EvmJob};
use anyhow::Result;
use dissent_adapter::semantics::FeatureRecorder;
use dissent_adapter::{coverage, semantics};
use dissent_chain::case::AccountRef;
use dissent_chain::{Case, ChainRules, Depth, TxOutcome};
use dissent_diff::{CaseReproducer, ClientHandle, LANE, TrackedAdapter};
use dissent_generate::{MUTATORS, fit, generator};
use dissent_oracle::{Candidate, Cost, Lane, Results};
use dissent_process::ThreadPinner;
use dissent_registration::WorkerContext;
use dissent_util::{Counters, Mutator, Phases};
use fastrand::Rng;
use std::mem::discriminant;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Besides new corpus entries and forgeries, one case in this many runs at `import` depth.
const IMPORT_SHARE: u64 = 200;
/// At most one case in this many is one that a queued client's feedback suggests.
const SUGGESTED_SHARE: u64 = 4;
/// The room in the map for what queued clients reach, and the most of it that one case takes.
const REMOTE_FEATURES: usize = 1 << 14;
const MOST_REMOTE_NOVELTY: usize = 4;
const IMPORT_COST: u64 = 8_000;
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
    /// Of the last case.
    cost: Cost,
    /// Where the map has room for the next features of a queued client, and how many the next case brings.
    remote_features: usize,
    remote_novelty: usize,
    rarity: Rarity,
    phases: Phases,
    pinner: ThreadPinner,
    bare: Option<BareLoop>,
    /// The cases that the bare loop has yet to be given.
    unnoted: Vec<Arc<EvmJob>>,
}

impl EvmLane {
    pub fn new(setup: EvmSetup, worker: &WorkerContext) -> Self {
        let learns = setup.feedback && !worker.is_reproducible;
        let (mut handles, mut queues) = (Vec::new(), Vec::new());
        for (index, client) in setup.comparison.clients.iter().enumerate() {
            match TrackedAdapter::embed(client, worker.builtins, &worker.tracker) {
                Some(adapter) => handles.push(ClientHandle { client: client.clone(), adapter }),
                None if index == 0 => {
                    handles.push(ClientHandle::in_own_process(client, setup.comparison.limits))
                }
                None => queues.push(Queue::start(client, &setup, learns)),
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
            cost: Cost(0),
            remote_features: 0,
            remote_novelty: 0,
            rarity: Rarity::new(),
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
        self.unnoted.drain(..).try_for_each(|job| bare.note(job.sealed.case()))?;
        if last || bare.is_due() {
            self.runner.counters.merge(&bare.run(&self.setup.comparison.clients)?);
        }
        self.phases.add("measuring", started.elapsed());
        Ok(())
    }

    fn enqueue(&self, job: &Arc<EvmJob>, novelty: u32, is_in_corpus: bool) -> Result<()> {
        let case = job.sealed.case();
        let is_able = |queue: &&Queue| queue.client.offers(case.depth(), &case.genesis.schedule);
        job.is_in_corpus.store(is_in_corpus, Relaxed);
        self.queues.iter().filter(is_able).try_for_each(|queue| queue.push(job, novelty))
    }

    fn enqueue_last(&mut self, novelty: u32) -> Result<()> {
        self.unqueued.take().map_or(Ok(()), |job| self.enqueue(&job, novelty, novelty > 0))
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
        let invalid = valid.iter().filter(|&&valid| !valid).count() as u32;
        self.enqueue(&job, 4 * invalid + novelty.min(1), novelty > 0)
    }

    /// Seals a case and runs it on the other embedded clients. Says whether they all agreed.
    fn execute(&mut self, input: &Case) -> Result<bool> {
        // A case that has a finding goes no deeper.
        self.imported = true;
        let sealed = self.timed("sealing", |lane| lane.seal(input, Depth::Execute))?;
        let Some(job) = sealed else { return Ok(false) };
        self.count(&job);
        self.cost = Cost(job.cost);
        semantics::report(|recorder| mark_intent(&job, recorder));
        let Some(mismatch) = self.timed("other clients", |lane| lane.runner.run(&job)) else {
            (self.unqueued, self.imported) = (Some(job), false);
            return Ok(true);
        };
        self.imported = self.timed("explaining", |lane| lane.runner.diagnose(&job, mismatch))?;
        job.diverged.store(true, Relaxed);
        self.diverged += 1;
        self.enqueue(&job, DIVERGED_NOVELTY / self.diverged, false).map(|()| false)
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

    const FRESH_PERCENT: u32 = 50;

    fn features(&self) -> usize {
        semantics::FEATURES + REMOTE_FEATURES + coverage::len()
    }

    fn generate(&self, rng: &mut Rng) -> Case {
        generator::case(self.setup.comparison.fork, rng)
    }

    fn mutators(&self) -> &'static [Mutator<Case>] {
        MUTATORS
    }

    fn suggested(&mut self) -> Option<Case> {
        let mut queues = self.queues.iter().filter(|_| self.cases.is_multiple_of(SUGGESTED_SHARE));
        let Suggestion { case, novelty } = queues.find_map(Queue::suggestion)?;
        self.remote_novelty = novelty.min(MOST_REMOTE_NOVELTY);
        self.runner.counters.add(&["lanes", LANE, "suggested"], 1);
        Some(case)
    }

    fn fit(&self, case: &mut Case) {
        let sealer = self.setup.comparison.sealer();
        if !sealer.any_deposit_contract {
            case.rules.deposit_contract = ChainRules::MAINNET.deposit_contract;
        }
        if sealer.writes_system_storage {
            let opening = dissent_seal::system::OPENING.map(AccountRef::System);
            case.accounts.retain(|account| !opening.contains(&account.at));
        }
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
        let (meanings, rest) = features.split_at_mut(semantics::FEATURES);
        let (remote, edges) = rest.split_at_mut(REMOTE_FEATURES);
        let novelty = std::mem::take(&mut self.remote_novelty);
        remote.iter_mut().skip(self.remote_features).take(novelty).for_each(|mark| *mark = 1);
        self.remote_features += novelty;
        let agreed = semantics::record(meanings, || self.execute(input))?;
        self.timed("feedback", |_| coverage::drain_into(edges));
        // Most of a differing case's offspring would only show the same difference again.
        if !agreed || !self.setup.feedback {
            features.fill(0);
        } else if let Some(job) = self.unqueued.as_ref().filter(|_| !self.queues.is_empty()) {
            // The bits of positive floats are in their order.
            job.rank.store(self.rarity.rank(features).to_bits(), Relaxed);
        }
        if needs_import(input) || self.cases.is_multiple_of(IMPORT_SHARE) {
            self.timed("importing", |lane| lane.import(input, 0))?;
        }
        Ok(())
    }

    fn on_resumed_entry(&mut self, novelty: u32) -> Result<()> {
        self.enqueue_last(novelty)
    }

    fn cost(&self, input: &Case) -> Cost {
        Cost(self.cost.0 + if needs_import(input) { IMPORT_COST } else { 0 })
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

fn needs_import(case: &Case) -> bool {
    case.blocks.iter().any(|block| block.forgery.is_some() || block.fill.is_some())
}

/// A case's sizes, and the rules that it sets out to meet or break. Counters show few of these.
fn mark_intent(job: &EvmJob, recorder: &mut FeatureRecorder) {
    let (alloc, blocks) = (&job.sealed.case().genesis.alloc, &job.sealed.outcome.blocks);
    let slots = alloc.values().map(|account| account.storage.len()).max();
    let transactions = blocks.iter().map(|block| block.transactions.len()).max();
    let sizes = [alloc.len(), slots.unwrap_or(0), blocks.len(), transactions.unwrap_or(0)];
    sizes
        .into_iter()
        .enumerate()
        .for_each(|(nth, size)| recorder.mark((nth, size.checked_ilog2())));
    let outcomes = job.sealed.outcome.blocks.iter().skip(job.input.history.into());
    for (block, outcome) in job.input.blocks.iter().zip(outcomes) {
        let mut index = 0;
        for tx in &block.transactions {
            let (kind, included) =
                (discriminant(&tx.kind), outcome.transactions[index].gas_used().is_some());
            recorder.mark((kind, tx.defect, tx.aim.filter(|_| tx.defect.is_none()), included));
            index += usize::from(tx.copies.count) + 1;
        }
    }
}
