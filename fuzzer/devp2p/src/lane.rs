//! The devp2p lane in a worker.

use crate::runner::Runner;
use crate::script::Script;
use crate::steering::Models;
use crate::{Devp2pJudge, LANE, Setup, mutate};
use anyhow::Result;
use dissent_devnet::Builtin;
use dissent_evm::{Member, Watched, generate};
use dissent_oracle::{Cost, Lane, Mutator, Probe, Suspect, Tally};
use fastrand::Rng;
use std::hash::{BuildHasher, Hash};
use std::path::PathBuf;
use std::rc::Rc;

const FEATURES: usize = 1 << 12;
const SCRIPTS_BETWEEN_SAVES: u64 = 50;

pub struct Devp2pLane {
    runner: Runner,
    models: PathBuf,
    suspects: Vec<Suspect<Devp2pJudge>>,
    scripts: u64,
}

impl Devp2pLane {
    /// `models` is the folder that the nodes' state models are kept in.
    pub fn new(
        setup: Setup,
        models: PathBuf,
        builtins: &[Builtin],
        probe: Rc<dyn Probe>,
    ) -> Result<Self> {
        let (client, limits, builtins) =
            (setup.evm.sealer().clone(), setup.evm.limits, builtins.to_vec());
        let instance = move || match Watched::embed(&client, &builtins, &probe) {
            Some(adapter) => Member { client: client.clone(), adapter },
            None => Member::in_own_process(&client, limits),
        };
        let mut runner = Runner::new(setup, Box::new(instance));
        runner.notes.models =
            Models::load(&models, runner.setup.nodes.iter().map(|node| node.name.as_str()))?;
        Ok(Self { runner, models, suspects: Vec::new(), scripts: 0 })
    }
}

/// What a script is, and not how the nodes took it, which can depend on timing: with `--seed`, the
/// corpus must not.
fn mark_shape(script: &Script, features: &mut [u8]) {
    fn mark(features: &mut [u8], feature: impl Hash) {
        features[alloy_primitives::map::DefaultHashBuilder::default().hash_one(feature) as usize
            % FEATURES] = 1;
    }
    let blocks = &script.case.blocks;
    mark(
        features,
        (blocks.len(), script.builder.is_some(), blocks.iter().any(|block| block.skip > 0)),
    );
    for (index, block) in blocks.iter().enumerate() {
        let extended = blocks.get(index + 1).map(|child| child.extends_invalid);
        if let Some(forge) = &block.forgery {
            mark(features, (&forge.name, index == 0, extended));
        }
        for tx in &block.transactions {
            mark(
                features,
                (std::mem::discriminant(&tx.kind), tx.defect.filter(|_| block.keeps_rejected)),
            );
        }
    }
}

impl Lane for Devp2pLane {
    type Judge = Devp2pJudge;
    type Input = Script;

    const FRESH_PERCENT: u32 = 60;

    fn features(&self) -> usize {
        FEATURES
    }

    fn generate(&self, rng: &mut Rng) -> Script {
        mutate::script(generate::case(self.runner.setup.evm.fork, rng), rng)
    }

    fn mutators(&self) -> &'static [Mutator<Script>] {
        mutate::MUTATORS
    }

    fn fit(&self, script: &mut Script) {
        mutate::fit(script, self.runner.setup.evm.fork);
        if self.runner.setup.honest_only {
            script
                .case
                .blocks
                .iter_mut()
                .for_each(|block| (block.forgery, block.keeps_rejected) = (None, false));
            (script.builder, script.dialogues) = (None, Vec::new());
        }
    }

    fn run(&mut self, script: &Script, features: &mut [u8]) -> Result<()> {
        let mut played = script.clone();
        let judgement = self.runner.run(&mut played)?;
        let tally = &mut self.runner.notes.tally;
        tally.add(&["lanes", LANE, "transactions"], script.case.transactions().count() as u64);
        if let Some(finding) = judgement.count(tally) {
            self.suspects.push(Suspect {
                finding,
                input: played,
                history: self.runner.history.clone(),
            });
        }
        self.scripts += 1;
        if self.scripts.is_multiple_of(SCRIPTS_BETWEEN_SAVES) {
            self.runner.notes.models.save(&self.models)?;
        }
        self.recall(script, features)
    }

    fn recall(&mut self, script: &Script, features: &mut [u8]) -> Result<()> {
        mark_shape(script, features);
        Ok(())
    }

    fn cost(&self, script: &Script) -> Cost {
        let forged = script.case.blocks.iter().any(|block| block.forgery.is_some());
        Cost(if script.own_genesis { 12 } else { 3 + u64::from(forged) })
    }

    fn admitted(&mut self, _: &Script, _: u32) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, _: bool) -> Result<()> {
        self.runner.retire();
        self.runner.notes.models.save(&self.models)
    }

    fn suspects(&mut self) -> Vec<Suspect<Devp2pJudge>> {
        std::mem::take(&mut self.suspects)
    }

    fn tally(&mut self) -> Tally {
        self.runner.notes.tally.clone()
    }

    fn gauges(&self) -> Tally {
        let mut gauges = Tally::default();
        for model in self.runner.notes.models.0.values() {
            gauges.add(&["lanes", LANE, "states"], model.states() as u64);
            gauges.add(&["lanes", LANE, "transitions"], model.transitions().count() as u64);
        }
        gauges
    }
}
