//! The lane in a worker: one node, on one chain for as long as that lasts.
//!
//! It keeps no corpus, since what a sequence reaches depends on the chain before it.

mod feed;

use crate::budget::{Extra, TimeBudget};
use crate::node::NodeContext;
use crate::sequence::generate::{self, Allowance};
use crate::sequence::{CheckPlan, Step, Work};
use crate::{EngineApiReproducer, EngineApiSetup, LANE, Sequence};
use anyhow::Result;
use dissent_clients::Client;
use dissent_live::Cancel;
use dissent_oracle::{CallTracker, Candidate, Cost, Lane, Results};
use dissent_util::{Counters, Mutator};
use fastrand::Rng;
use feed::{Feed, InputResult};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

/// A chain is replaced when its state would take the worker past a gigabyte, or its blocks fill the disk.
const MOST_STATE_BYTES: usize = 320 << 20;
const MOST_CHAIN_BYTES: u64 = 6 << 30;
const MOST_BLOCKS: usize = 1 << 20;
/// Of the chain, for a node that holds all of it, and every state, in memory.
const MOST_BYTES_IN_MEMORY: u64 = 24 << 20;
/// New cases become rarer as the state grows, and stop at this share of its limit.
const STATE_FOR_NEW_CASES: f64 = 0.8;

pub struct EngineApiLane {
    context: NodeContext,
    campaign: Arc<dyn CallTracker>,
    feed: Option<Feed>,
    results: Results,
    counters: Counters,
    gauges: Counters,
    candidates: Vec<Candidate<EngineApiReproducer>>,
    has_found: bool,
    /// It ends the worker once the candidates that came before it have been taken.
    error: Option<anyhow::Error>,
}

impl EngineApiLane {
    pub(crate) fn new(
        setup: EngineApiSetup,
        is_reproducible: bool,
        campaign: Arc<dyn CallTracker>,
    ) -> Self {
        let context = NodeContext::new(setup.into(), TimeBudget::new(!is_reproducible));
        let (results, counters, gauges, candidates, has_found, error) = Default::default();
        Self {
            context,
            campaign,
            feed: None,
            results,
            counters,
            gauges,
            candidates,
            has_found,
            error,
        }
    }

    fn client(&self) -> &Client {
        &self.context.setup.nodes[0]
    }

    fn tunings(&self) -> Vec<String> {
        if self.context.setup.is_benchmark { Vec::new() } else { self.client().tunings() }
    }

    /// The input seeds what a chain starts with, so that a campaign's seed does.
    fn start(&mut self, input: &Sequence) -> Result<Feed> {
        let mut hasher = DefaultHasher::new();
        input.hash(&mut hasher);
        let rng = &mut Rng::with_seed(hasher.finish());
        let mut start = generate::start(rng);
        start.fill.extend(input.start.fill.iter().cloned());
        self.context.setup.fit_start(&mut start);
        // A node that is never restarted gets its tunings here.
        let has_tuning = self.client().quirks.keeps_chain_in_memory && rng.u8(..4) == 0;
        start.tuning = rng.choice(self.tunings()).filter(|_| has_tuning);
        let cancel = Cancel::with(self.campaign.clone());
        self.counters.add(&["lanes", LANE, "chains"], 1);
        Feed::start(start, NodeContext { cancel, ..self.context.clone() })
    }

    fn is_used_up(&self, feed: &Feed) -> bool {
        let (chain, client) = (feed.chain(), self.client());
        // A finding is confirmed on an attached node only between two chains.
        let is_short =
            client.quirks.keeps_chain_in_memory || client.is_attached() && self.has_found;
        feed.state_bytes() > MOST_STATE_BYTES
            || chain.bytes() > if is_short { MOST_BYTES_IN_MEMORY } else { MOST_CHAIN_BYTES }
            || chain.block_count() > MOST_BLOCKS
    }

    /// Takes in what the node has finished, or else waits for all that it has been sent.
    fn collect(&mut self, ends: bool) -> Result<()> {
        let Some(mut feed) = self.feed.take() else { return Ok(()) };
        let ends = ends || feed.has_stopped();
        let joined = if ends { feed.close() } else { Ok(()) };
        for InputResult { progress, sightings } in feed.results() {
            self.counters.merge(&progress.counters);
            let mut highest = Counters::default();
            highest.add(&["lanes", LANE, "height"], progress.height);
            highest.add(&["lanes", LANE, "deepest_reorg"], progress.deepest_reorg);
            highest.add(&["lanes", LANE, "state_mib"], feed.state_bytes() as u64 >> 20);
            self.gauges.raise_to(&highest);
            let mut showing = progress.showing_steps;
            let findings = self.results.count_and_select(progress.report).into_iter();
            for finding in findings.filter(|_| !self.context.setup.is_benchmark) {
                let end = sightings.get(&finding.id).copied().unwrap_or(usize::MAX);
                let input = feed.window.up_to(end, showing.remove(&finding.id));
                self.candidates.push(Candidate { finding, input, history: Vec::new() });
            }
        }
        self.counters.merge(&feed.take_counters());
        self.feed = Some(feed).filter(|_| !ends);
        if self.candidates.is_empty() {
            return joined;
        }
        (self.has_found, self.error) = (true, joined.err());
        Ok(())
    }

    /// However short it was, the chain is read back in the end.
    fn end_chain(&mut self) -> Result<()> {
        let last = Step::Check(CheckPlan { depth: 2, ..CheckPlan::default() });
        self.feed.iter_mut().try_for_each(|feed| feed.send([last.clone()]))?;
        self.collect(true)
    }
}

impl Lane for EngineApiLane {
    type Reproducer = EngineApiReproducer;
    type Input = Sequence;

    const FRESH_PERCENT: u32 = 100;

    fn features(&self) -> usize {
        0
    }

    fn generate(&self, rng: &mut Rng) -> Sequence {
        let (client, state) = (self.client(), self.feed.as_ref().map_or(0, Feed::state_bytes));
        let can = |extra| match extra {
            Extra::Restarts => !client.is_attached() && !client.quirks.keeps_chain_in_memory,
            Extra::Syncs => !client.is_attached(),
            _ => true,
        };
        let allowance = Allowance {
            allows: &|extra| can(extra) && self.context.budget.allows(extra),
            room: 1.0 - state as f64 / (STATE_FOR_NEW_CASES * MOST_STATE_BYTES as f64),
            tunings: &self.tunings(),
            syncs_by_snap: client.for_snap_sync().is_some(),
        };
        generate::sequence(self.context.setup.comparison.fork, &allowance, rng)
    }

    fn mutators(&self) -> &'static [Mutator<Sequence>] {
        &[]
    }

    fn fit(&self, input: &mut Sequence) {
        let fork = self.context.setup.comparison.fork;
        for work in
            input.steps.iter_mut().filter_map(Step::plan_mut).flat_map(|plan| &mut plan.work)
        {
            if let Work::Case { case, .. } = work
                && case.schedule.last() != fork
            {
                generate::fit_case(Arc::make_mut(case), fork);
            }
        }
        self.context.setup.fit(input);
    }

    fn run(&mut self, input: &Sequence, _: &mut [u8]) -> Result<()> {
        self.error.take().map_or(Ok(()), Err)?;
        let mut feed = match self.feed.take() {
            Some(feed) => feed,
            None => self.start(input)?,
        };
        feed.send(input.steps.iter().cloned())?;
        let is_used_up = self.is_used_up(&feed);
        self.feed = Some(feed);
        if is_used_up { self.end_chain() } else { self.collect(false) }
    }

    fn cost(&self, input: &Sequence) -> Cost {
        Cost(input.steps.len() as u64)
    }

    fn wind_down(&mut self) -> Result<bool> {
        self.end_chain().map(|()| false)
    }

    fn finish(&mut self, _: bool) -> Result<()> {
        self.feed.iter().for_each(Feed::cancel);
        self.collect(true)
    }

    fn candidates(&mut self) -> Vec<Candidate<EngineApiReproducer>> {
        std::mem::take(&mut self.candidates)
    }

    fn results(&mut self) -> Results {
        self.results.clone()
    }

    fn counters(&mut self) -> Counters {
        self.counters.clone()
    }

    fn gauges(&self) -> Counters {
        self.gauges.clone()
    }
}
