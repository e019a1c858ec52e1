//! The hot path: seal a case, run it on the embedded clients, and queue it for the others.

use crate::bare_loop::BareLoop;
use crate::panel::Member;
use crate::queue::Queue;
use crate::trial::{Bench, Trial};
use crate::{EvmJudge, LANE, MUTATORS, Setup, Watched, cost, fit, generate};
use anyhow::Result;
use dissent_adapter::{coverage, semantics};
use dissent_chain::{Case, Depth, TxOutcome};
use dissent_devnet::{Builtin, Huddle};
use dissent_oracle::{Cost, Lane, Mutator, Phases, Probe, Results, Suspect, Tally};
use fastrand::Rng;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{rc::Rc, sync::Arc};

/// Besides new corpus entries and forgeries, one case in this many runs at `import` depth.
const IMPORT_SHARE: u64 = 500;
/// Where the embedded clients differ, others may too. The nth such case has an nth of this novelty.
const CONTESTED_NOVELTY: u32 = 512;
/// How long the queued clients get to catch up at the end.
const DRAIN_TIME: Duration = Duration::from_secs(3);

pub struct EvmLane {
    setup: Setup,
    /// The sealer and the embedded clients.
    bench: Bench,
    queues: Vec<Queue>,
    /// The case that just ran, until it is known how novel it is.
    unqueued: Option<Arc<Trial>>,
    /// Whether that case has run at `import` depth.
    imported: bool,
    cases: u64,
    contested: u32,
    /// How many edges the last case took.
    edges: u64,
    phases: Phases,
    huddle: Huddle,
    bare: Option<BareLoop>,
    /// The trials that the bare loop has yet to be given.
    unnoted: Vec<Arc<Trial>>,
}

impl EvmLane {
    pub fn new(setup: Setup, builtins: &[Builtin], probe: Rc<dyn Probe>) -> Self {
        let (mut members, mut queues) = (Vec::new(), Vec::new());
        for (index, client) in setup.clients.iter().enumerate() {
            match Watched::embed(client, builtins, &probe) {
                Some(adapter) => members.push(Member { client: client.clone(), adapter }),
                None if index == 0 => members.push(Member::in_own_process(client, setup.limits)),
                None => queues.push(Queue::start(client, &setup)),
            }
        }
        let bench = Bench::new(&setup, members, Vec::new());
        Self {
            bare: setup.measured.then(BareLoop::default),
            phases: Phases::default(),
            huddle: Huddle::default(),
            setup,
            bench,
            queues,
            unnoted: Vec::new(),
            unqueued: None,
            imported: false,
            cases: 0,
            contested: 0,
            edges: 0,
        }
    }

    fn timed<T>(&mut self, phase: &'static str, work: impl FnOnce(&mut Self) -> T) -> T {
        let started = Instant::now();
        let result = work(self);
        self.phases.add(phase, started.elapsed());
        result
    }

    fn seal(&mut self, input: &Case, depth: Depth) -> Result<Option<Arc<Trial>>> {
        let sealed = self.bench.seal(input, depth)?;
        if self.bare.is_some() {
            self.unnoted.extend(sealed.clone());
        }
        Ok(sealed)
    }

    /// Hands the last trials to the bare loop, and runs that if it is due or this is the `last` time.
    fn feed_bare(&mut self, last: bool) -> Result<()> {
        let Some(bare) = &mut self.bare else { return Ok(()) };
        let started = Instant::now();
        if bare.is_cold() {
            bare.warm_up(&mut self.bench.panel.members, &self.setup)?;
        }
        self.unnoted.drain(..).try_for_each(|trial| bare.note(trial.case()))?;
        if last || bare.is_due() {
            self.bench.tally.merge(&bare.run(&self.setup.clients)?);
        }
        self.phases.add("measuring", started.elapsed());
        Ok(())
    }

    fn enqueue(&self, trial: &Arc<Trial>, novelty: u32) -> Result<()> {
        let case = trial.case();
        let mut able = self
            .queues
            .iter()
            .filter(|queue| queue.client.offers(case.depth(), &case.genesis.schedule));
        able.try_for_each(|queue| queue.push(trial, novelty))
    }

    fn enqueue_last(&mut self, novelty: u32) -> Result<()> {
        self.unqueued.take().map_or(Ok(()), |trial| self.enqueue(&trial, novelty))
    }

    fn import(&mut self, input: &Case, novelty: u32) -> Result<()> {
        let wanted =
            self.setup.clients.iter().any(|client| client.offers(Depth::Import, &input.schedule));
        if std::mem::replace(&mut self.imported, true) || !wanted || !input.is_importable() {
            return Ok(());
        }
        let Some(trial) = self.seal(input, Depth::Import)? else { return Ok(()) };
        let tally = &mut self.bench.tally;
        tally.add(&["lanes", LANE, "imported"], 1);
        tally.add(
            &["lanes", LANE, "invalid_blocks"],
            trial.sealed.valid.iter().filter(|&&valid| !valid).count() as u64,
        );
        if let Some(mismatch) = self.huddle.around(|| self.bench.run(&trial)) {
            self.bench.follow_up(&trial, mismatch)?;
        }
        // Only an invalid block, and what follows it, shows more than `execute` depth did.
        let invalid = trial.sealed.valid.iter().position(|&valid| !valid);
        self.enqueue(
            &trial,
            invalid.map_or(novelty.min(1), |first| {
                2 + u32::from(trial.sealed.valid[first..].contains(&true))
            }),
        )
    }

    /// Seals a case and runs it on the other embedded clients. Says whether they all agreed.
    fn execute(&mut self, input: &Case) -> Result<bool> {
        // A case that has a finding goes no deeper.
        self.imported = true;
        let sealed = self.timed("sealing", |lane| lane.seal(input, Depth::Execute))?;
        let Some(trial) = sealed else { return Ok(false) };
        self.count(&trial);
        let Some(mismatch) = self.timed("other clients", |lane| lane.bench.run(&trial)) else {
            (self.unqueued, self.imported) = (Some(trial), false);
            return Ok(true);
        };
        self.imported = self.timed("explaining", |lane| lane.bench.follow_up(&trial, mismatch))?;
        trial.contested.store(true, Relaxed);
        self.contested += 1;
        self.enqueue(&trial, CONTESTED_NOVELTY / self.contested).map(|()| false)
    }

    fn count(&mut self, trial: &Trial) {
        let transactions =
            || trial.sealed.outcome.blocks.iter().flat_map(|block| &block.transactions);
        let gas: u64 = transactions().filter_map(TxOutcome::gas_used).sum();
        let tally = &mut self.bench.tally;
        tally.add(&["clients", &self.setup.sealer().name, "cases"], 1);
        tally.add(&["lanes", LANE, "transactions"], transactions().count() as u64);
        tally.add(
            &["lanes", LANE, "valid_transactions"],
            transactions().filter_map(TxOutcome::gas_used).count() as u64,
        );
        tally.add(&["lanes", LANE, "gas"], gas);
    }
}

impl Lane for EvmLane {
    type Judge = EvmJudge;
    type Input = Case;

    const FRESH_PERCENT: u32 = 30;

    fn features(&self) -> usize {
        semantics::FEATURES + coverage::len()
    }

    fn generate(&self, rng: &mut Rng) -> Case {
        generate::case(self.setup.fork, rng)
    }

    fn mutators(&self) -> &'static [Mutator<Case>] {
        MUTATORS
    }

    fn fit(&self, case: &mut Case) {
        fit::fit(case, self.setup.fork);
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

    fn inherited(&mut self, novelty: u32) -> Result<()> {
        self.enqueue_last(novelty)
    }

    fn cost(&self, input: &Case) -> Cost {
        cost::estimate(input, self.edges)
    }

    fn admitted(&mut self, input: &Case, novelty: u32) -> Result<()> {
        self.enqueue_last(novelty)?;
        self.timed("importing", |lane| lane.import(input, novelty))
    }

    fn finish(&mut self, hurry: bool) -> Result<()> {
        self.enqueue_last(0)?;
        self.feed_bare(true)?;
        let patience = if hurry { Duration::ZERO } else { DRAIN_TIME };
        let longest =
            dissent_devnet::Timer::new(self.setup.limits).budget(dissent_devnet::Wait::Stop);
        self.queues.iter().try_for_each(|queue| queue.finish(patience, longest))
    }

    fn suspects(&mut self) -> Vec<Suspect<EvmJudge>> {
        self.bench.suspects.drain(..).chain(self.queues.iter().flat_map(Queue::suspects)).collect()
    }

    fn results(&mut self) -> Results {
        let mut results = self.bench.results.clone();
        self.queues.iter().for_each(|queue| results.merge(&queue.results()));
        results
    }

    fn tally(&mut self) -> Tally {
        let mut tally = self.bench.tally.clone();
        self.phases.count_into(&mut tally, LANE);
        self.queues.iter().for_each(|queue| tally.merge(&queue.tally()));
        tally
    }
}
