//! The devp2p lane in a worker.

use crate::governor::Governor;
use crate::runner::{Runner, Stalls};
use crate::script::{Script, SealedScript};
use crate::{Devp2pJudge, LANE, Role, Setup, mutate};
use anyhow::Result;
use dissent_devnet::{Builtin, Client};
use dissent_evm::{Member, Watched, generate};
use dissent_oracle::{Cost, Lane, Mutator, Probe, Results, RunReport, Suspect, Tally};
use dissent_seal::forgery::{FORGERIES, Forgery};
use fastrand::Rng;
use std::hash::{BuildHasher, Hash};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

const FEATURES: usize = 1 << 18;
const SAVING_INTERVAL: Duration = Duration::from_secs(15);

/// A long chain can take a minute, so a campaign has to earn its blocks, and a short one has none.
const PADDING_AT_START: usize = 200;
const PADDING_PER_SCRIPT: usize = 12;

pub struct Devp2pLane {
    runner: Runner,
    models: PathBuf,
    suspects: Vec<Suspect<Devp2pJudge>>,
    saved: Instant,
    has_run: bool,
    /// The nodes that have yet to build the block of a closing script, by number.
    closers: RangeInclusive<u8>,
    results: Results,
    /// Absent where the corpus has to repeat, and so may depend on no timing.
    governor: Option<Governor>,
    /// The last script, with the messages that were sent.
    played: Option<Script>,
    padding_left: usize,
}

impl Devp2pLane {
    /// `models` is the folder that the nodes' state models are kept in.
    pub fn new(
        setup: Setup,
        models: PathBuf,
        reproducible: bool,
        builtins: &[Builtin],
        probe: Rc<dyn Probe>,
    ) -> Result<Self> {
        let (client, limits, builtins) =
            (setup.evm.sealer().clone(), setup.evm.limits, builtins.to_vec());
        let campaign = probe.clone();
        let instance = move || match Watched::embed(&client, &builtins, &probe) {
            Some(adapter) => Member { client: client.clone(), adapter },
            None => Member::in_own_process(&client, limits),
        };
        let mut runner = Runner::new(setup, Box::new(instance));
        runner.ward.probe = Some(campaign);
        // A peer that holds no dialogues learns nothing, and must not save over what another does.
        let learns = matches!(runner.setup.role, Role::Both | Role::Hostile);
        let learners = runner.setup.nodes.iter().filter(|_| learns);
        runner.notes.models.load(&models, learners.map(|node| node.name.as_str()))?;
        if runner.setup.can_start_more() {
            runner.stalls = Stalls::HandedOver;
        }
        let governor = (!reproducible).then(|| Governor::new(runner.setup.role));
        Ok(Self {
            runner,
            models,
            suspects: Vec::new(),
            saved: Instant::now(),
            has_run: false,
            closers: 0..=u8::MAX,
            results: Results::default(),
            governor,
            played: None,
            padding_left: PADDING_AT_START,
        })
    }

    /// Counts what came of one script, or of one node's last check.
    fn count(&mut self, report: RunReport, input: &Script, history: &[SealedScript]) {
        let suspect = |finding| Suspect { finding, input: input.clone(), history: history.into() };
        self.suspects.extend(self.results.count(report).into_iter().map(suspect));
    }

    fn play(&mut self, script: &mut Script) -> Result<()> {
        let report = self.runner.run(script)?;
        let history = std::mem::take(&mut self.runner.history);
        self.count(report, script, &history);
        self.runner.history = history;
        self.discharge()
    }

    fn discharge(&mut self) -> Result<()> {
        for (report, past) in self.runner.ward.discharge(&mut self.runner.notes.tally)? {
            past.input.iter().for_each(|input| self.count(report.clone(), input, &past.history));
        }
        Ok(())
    }

    /// A forged chain takes about a second, so each forgery is sent once before any is sent again.
    fn sweep(&self, script: &mut Script) {
        let (sent, fork) = (&self.runner.notes.sent_forgeries, self.runner.setup.evm.fork);
        let is_unsent = |forgery: &&Forgery| forgery.since <= fork && !sent.contains(forgery.name);
        let unsent: Vec<_> = FORGERIES.iter().filter(is_unsent).collect();
        let forge = script.case.blocks.iter_mut().find_map(|block| block.forgery.as_mut());
        if let Some(forge) = forge.filter(|_| !unsent.is_empty() && script.padding.blocks() == 0) {
            forge.name = unsent[usize::from(forge.variant.swap_bytes()) % unsent.len()].name.into();
        }
    }
}

fn mark(features: &mut [u8], feature: impl Hash) {
    features[alloy_primitives::map::DefaultHashBuilder::default().hash_one(feature) as usize
        % FEATURES] = 1;
}

/// What a script is, whatever the nodes made of it.
fn mark_shape(script: &Script, features: &mut [u8]) {
    let (before, after) =
        (script.padding.before.checked_ilog2(), script.padding.after.checked_ilog2());
    mark(features, (before, after, script.has_invalid_block()));
    mark(features, (script.manner, script.questions.is_some()));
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
        loop {
            let script = mutate::script(generate::case(self.runner.setup.evm.fork, rng), rng);
            if self.runner.setup.role != Role::Forger || script.has_invalid_block() {
                return script;
            }
        }
    }

    fn mutators(&self) -> &'static [Mutator<Script>] {
        mutate::MUTATORS
    }

    fn fit(&self, script: &mut Script) {
        self.runner.setup.fit(script);
        if script.padding.blocks() > self.padding_left {
            script.padding = Default::default();
        }
        self.governor.iter().for_each(|governor| governor.tame(script));
        mutate::fit(script, self.runner.setup.evm.fork);
    }

    fn run(&mut self, script: &Script, features: &mut [u8]) -> Result<()> {
        let (mut played, started, was_warm) =
            (script.clone(), Instant::now(), self.runner.is_warm());
        self.padding_left =
            self.padding_left.saturating_sub(script.padding.blocks()) + PADDING_PER_SCRIPT;
        if self.governor.is_some() {
            self.sweep(&mut played);
        }
        self.has_run = true;
        self.play(&mut played)?;
        // A script pays for the nodes that it wears out, and not for those that it finds missing.
        let restart = |happens: bool| self.runner.start_time * u32::from(happens);
        let time =
            started.elapsed().saturating_sub(restart(!was_warm)) + restart(!self.runner.is_warm());
        self.governor.iter_mut().for_each(|governor| governor.charge(script, time));

        let Runner { notes, setup, .. } = &mut self.runner;
        notes
            .tally
            .add(&["lanes", LANE, "transactions"], script.case.transactions().count() as u64);
        if self.saved.elapsed() > SAVING_INTERVAL {
            notes.models.save(&self.models)?;
            self.saved = Instant::now();
        }
        if self.governor.is_some() {
            notes
                .novelties
                .iter()
                .filter(|_| setup.steered)
                .for_each(|novelty| mark(features, novelty));
            mark_shape(&played, features);
            self.played = Some(played);
            return Ok(());
        }
        self.recall(script, features)
    }

    fn as_run(&self, script: &Script) -> Script {
        self.played.as_ref().unwrap_or(script).clone()
    }

    fn recall(&mut self, script: &Script, features: &mut [u8]) -> Result<()> {
        mark_shape(script, features);
        Ok(())
    }

    fn cost(&self, script: &Script) -> Cost {
        let forged = script.case.blocks.iter().any(|block| block.forgery.is_some());
        let is_slow = script.own_genesis || script.padding.blocks() > 0;
        Cost(if is_slow { 12 } else { 3 + u64::from(forged) + u64::from(script.manner.rough) })
    }

    fn admitted(&mut self, _: &Script, _: u32) -> Result<()> {
        Ok(())
    }

    /// However short the campaign, each node has then built a block, rejected one, answered requests
    /// and followed an honest chain, after all else that it was sent.
    fn wind_down(&mut self) -> Result<bool> {
        let Setup { role, nodes, evm, .. } = &self.runner.setup;
        let is_due = matches!(role, Role::Both | Role::Hostile)
            && self.has_run
            && !nodes.iter().any(Client::is_down);
        let (fork, builders) = (evm.fork, if is_due { nodes.len() } else { 0 });
        if let Some(builder) = self.closers.next().filter(|&it| usize::from(it) < builders) {
            return self.play(&mut mutate::closing(fork, builder)).map(|()| true);
        }
        self.runner.retire();
        self.discharge()?;
        Ok(!self.runner.ward.is_empty())
    }

    fn finish(&mut self, _: bool) -> Result<()> {
        self.runner.notes.models.save(&self.models)?;
        self.runner.stop();
        let discharged = self.discharge();
        for report in self.runner.ward.abandon() {
            drop(self.results.count(report));
        }
        discharged
    }

    fn suspects(&mut self) -> Vec<Suspect<Devp2pJudge>> {
        std::mem::take(&mut self.suspects)
    }

    fn results(&mut self) -> Results {
        self.results.clone()
    }

    fn tally(&mut self) -> Tally {
        self.runner.notes.tally.clone()
    }

    fn gauges(&self) -> Tally {
        self.runner.notes.models.gauges(LANE)
    }
}
