//! Which scripts a campaign plays, and which of them it keeps.

use crate::script::mutate;
use crate::target::Devp2pTarget;
use crate::time_budget::TimeBudget;
use crate::{Devp2pSetup, LANE, PeerRole, Script};
use dissent_chain::Fork;
use dissent_clients::Client;
use dissent_live::{LiveRun, Runner, Strategy};
use dissent_oracle::Cost;
use dissent_seal::forgery::{FORGERIES, Forgery};
use dissent_util::{Counters, Mutator};
use fastrand::Rng;
use std::hash::{BuildHasher, Hash};
use std::ops::RangeInclusive;
use std::time::Instant;

const FEATURES: usize = 1 << 18;
/// A long chain can take a minute, so a campaign has to earn its blocks, and a short one has none.
const PADDING_AT_START: usize = 200;
const PADDING_PER_SCRIPT: usize = 12;

pub struct Devp2pStrategy {
    fork: Fork,
    role: PeerRole,
    /// Absent where the corpus has to repeat, and so may depend on no timing.
    time_budget: Option<TimeBudget>,
    padding_left: usize,
    last: Option<StartedScript>,
    /// The nodes that have yet to build the block of a closing script, by number.
    closing_builders: RangeInclusive<u8>,
}

/// A script before it was played.
struct StartedScript {
    script: Script,
    at: Instant,
    had_nodes: bool,
}

impl Devp2pStrategy {
    pub(crate) fn new(setup: &Devp2pSetup, is_reproducible: bool) -> Self {
        Self {
            fork: setup.comparison.fork,
            role: setup.role,
            time_budget: (!is_reproducible).then(|| TimeBudget::new(setup.role)),
            padding_left: PADDING_AT_START,
            last: None,
            closing_builders: 0..=u8::MAX,
        }
    }

    /// A forged chain takes about a second, so each forgery is sent once before any is sent again.
    fn prefer_unsent_forgery(&self, script: &mut Script, counters: &Counters) {
        let sent = |name| counters.get(&["forgeries", name, "sent"]);
        let is_unsent = |it: &&Forgery| it.since <= self.fork && sent(it.name) == 0;
        let unsent: Vec<_> = FORGERIES.iter().filter(is_unsent).collect();
        let forge = script.case.blocks.iter_mut().find_map(|block| block.forgery.as_mut());
        if let Some(forge) = forge.filter(|_| !unsent.is_empty() && script.padding.blocks() == 0) {
            forge.name = unsent[usize::from(forge.variant.swap_bytes()) % unsent.len()].name.into();
        }
    }
}

impl Strategy for Devp2pStrategy {
    type Target = Devp2pTarget;

    const FRESH_PERCENT: u32 = 60;
    const FEATURES: usize = FEATURES;
    const MUTATORS: &'static [Mutator<Script>] = mutate::MUTATORS;

    fn generate(&self, rng: &mut Rng) -> Script {
        loop {
            let script =
                mutate::script(dissent_generate::generator::case_for_nodes(self.fork, rng), rng);
            if self.role != PeerRole::Forger || script.has_invalid_block() {
                return script;
            }
        }
    }

    fn fit(&self, script: &mut Script, runner: &Runner<Devp2pTarget>) {
        runner.target.setup.fit(script);
        if script.padding.blocks() > self.padding_left {
            script.padding = Default::default();
        }
        self.time_budget.iter().for_each(|budget| budget.downgrade(script));
        mutate::fit(script, self.fork);
    }

    fn cost(script: &Script) -> Cost {
        let forged = script.case.blocks.iter().any(|block| block.forgery.is_some());
        let is_slow = script.own_genesis || script.padding.blocks() > 0;
        Cost(if is_slow {
            150
        } else {
            9 + 8 * (u64::from(forged) + u64::from(script.peer.may_stall))
        })
    }

    fn mark_features(&mut self, script: &Script, features: &mut [u8]) {
        mark_shape(script, features);
    }

    fn before_run(&mut self, script: &mut Script, runner: &Runner<Devp2pTarget>) {
        self.padding_left =
            self.padding_left.saturating_sub(script.padding.blocks()) + PADDING_PER_SCRIPT;
        let had_nodes = runner.cluster().is_some();
        self.last = Some(StartedScript { script: script.clone(), at: Instant::now(), had_nodes });
        if self.time_budget.is_some() {
            self.prefer_unsent_forgery(script, &runner.session.counters);
        }
    }

    fn after_run(
        &mut self,
        played: &mut Script,
        _: &LiveRun<Devp2pTarget>,
        runner: &mut Runner<Devp2pTarget>,
        features: &mut [u8],
    ) {
        let Some(StartedScript { script, at, had_nodes }) = &self.last else { return };
        let transactions = script.case.transactions().count() as u64;
        runner.session.counters.add(&["lanes", LANE, "transactions"], transactions);
        let Some(budget) = &mut self.time_budget else { return played.clone_from(script) };
        // A script is charged for the restart that it causes, and not for one that it has to wait for.
        let restart = |happens: bool| runner.start_time * u32::from(happens);
        let playing = at.elapsed().saturating_sub(restart(!had_nodes));
        budget.charge(script, playing + restart(runner.cluster().is_none()));
        for novelty in
            runner.session.steering.novelties.iter().filter(|_| runner.target.setup.steered)
        {
            mark_feature(features, novelty);
        }
    }

    /// Each node has then built a block, rejected one and answered requests, after all else that it was sent.
    fn closing_input(&mut self, runner: &mut Runner<Devp2pTarget>) -> Option<Script> {
        let nodes = &runner.target.setup.nodes;
        let is_due = self.role.holds_dialogues()
            && self.last.is_some()
            && !runner.session.cancel.is_set()
            && !nodes.iter().any(Client::is_down);
        let builder =
            self.closing_builders.next().filter(|&it| is_due && usize::from(it) < nodes.len())?;
        Some(mutate::closing(self.fork, builder))
    }
}

fn mark_feature(features: &mut [u8], feature: impl Hash) {
    features[alloy_primitives::map::DefaultHashBuilder::default().hash_one(feature) as usize
        % FEATURES] = 1;
}

/// What a script is, whatever the nodes made of it.
fn mark_shape(script: &Script, features: &mut [u8]) {
    let (before, after) =
        (script.padding.before.checked_ilog2(), script.padding.after.checked_ilog2());
    mark_feature(features, (before, after, script.has_invalid_block()));
    mark_feature(features, (script.peer, script.queries.is_some()));
    let blocks = &script.case.blocks;
    let has_side_chain = blocks.iter().any(|block| block.skip > 0);
    mark_feature(features, (blocks.len(), script.builder.is_some(), has_side_chain));
    for (index, block) in blocks.iter().enumerate() {
        let extended = blocks.get(index + 1).map(|child| child.extends_invalid);
        if let Some(forge) = &block.forgery {
            mark_feature(features, (&forge.name, index == 0, extended));
        }
        for tx in &block.transactions {
            let defect = tx.defect.filter(|_| block.keeps_rejected);
            mark_feature(features, (std::mem::discriminant(&tx.kind), defect));
        }
    }
}
