//! Plays a sequence on new nodes, from genesis.

use crate::budget::TimeBudget;
use crate::chain::Chain;
use crate::node::{ChainNode, NodeContext};
use crate::sequence::{SealedSequence, SealedStep, simplify};
use crate::{EngineApiSetup, LANE, Sequence, export};
use anyhow::{Context, Result};
use dissent_chain::ServedBlock;
use dissent_clients::Client;
use dissent_eth_peer::Executor;
use dissent_oracle::{
    Check, ClientResult, Export, Finding, InconclusiveReason, Reproducer, RunReport,
};
use dissent_util::{Format, in_parallel};
use std::sync::Arc;
use std::time::Duration;

pub struct EngineApiReproducer {
    all: EngineApiSetup,
    /// With only the nodes that a finding is about.
    setup: Arc<EngineApiSetup>,
    /// The id of that finding. A run ends once it has shown.
    wanted: Option<String>,
    /// It has shown with all the time that a node is owed, so further runs may hurry.
    has_shown: bool,
}

impl EngineApiReproducer {
    pub(crate) fn new(setup: &EngineApiSetup) -> Self {
        let all = EngineApiSetup { call_log: None, ..setup.clone() };
        Self { setup: all.clone().into(), all, wanted: None, has_shown: false }
    }

    fn seal(&self, input: &Sequence) -> Result<SealedSequence> {
        let mut input = input.clone();
        self.setup.fit(&mut input);
        let (mut sealer, mut steps) = (self.setup.sealer(&input.start)?, Vec::new());
        sealer.begin(&input.start, &mut |step| steps.push(step))?;
        for step in &mut input.steps {
            sealer.seal(step, &mut |step| steps.push(step))?;
        }
        Ok(SealedSequence { genesis: sealer.chain.genesis.clone(), steps })
    }

    /// Each node has the chain to itself, since it may build blocks of its own.
    fn play(&self, client: &Client, sealed: &SealedSequence) -> Result<RunReport> {
        if !client.knows_all(&sealed.genesis.schedule) || client.is_down() {
            let mut report = RunReport::default();
            let reason = if client.is_down() {
                InconclusiveReason::HarnessError
            } else {
                InconclusiveReason::OutOfScope
            };
            report.note(&client.name, Check::Liveness, reason);
            return Ok(report);
        }
        let chain = Chain::new((*sealed.genesis).clone(), &self.setup.scratch)?;
        let context = NodeContext::new(self.setup.clone(), TimeBudget::new(false));
        let context = NodeContext { is_thorough: true, is_hurried: self.has_shown, ..context };
        let (mut node, mut executor) =
            (ChainNode::start(client, &chain, &context)?, Executor::new(&chain.genesis));
        for step in &sealed.steps {
            if let SealedStep::Payload(block @ ServedBlock { valid: true, .. }) = step {
                add(&chain, block, &mut executor)?;
            }
            if let Err(stop) = node.play(step) {
                stop.into_error()?;
                node.note(Check::ValidChains, InconclusiveReason::CutShort);
                break;
            }
            if node.findings().any(|id| Some(id) == self.wanted.as_ref()) {
                break;
            }
        }
        let mut report = node.take_progress().report;
        report.note(Executor::NAME, Check::ValidChains, ClientResult::Passed);
        Ok(report)
    }
}

fn add(chain: &Chain, block: &ServedBlock, executor: &mut Executor) -> Result<()> {
    let parent =
        chain.find(block.parent).context("a block has no parent; replay the whole finding")?;
    let decoded = chain.decode(&block.raw, parent).context("a valid block does not decode")?;
    let state = chain.recover_state(parent, executor)?;
    chain.add_and_keep(block, executor.run(&state, &decoded)?.1).map(drop)
}

impl Reproducer for EngineApiReproducer {
    type Input = Sequence;
    type Sealed = SealedSequence;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-sequence", version: 1 };
    /// What a node has stored by a given step depends on timing.
    const TRIES: usize = 3;
    /// Each try starts a node.
    const SHRINK_TIME: Duration = Duration::from_secs(180);

    fn refresh(&mut self) {
        *self = Self::new(&self.all);
    }

    /// No node votes on another's blocks.
    fn focus(&mut self, finding: &Finding) {
        self.wanted = Some(finding.id.clone());
        Arc::make_mut(&mut self.setup).nodes.retain(|node| finding.dissenters.contains(&node.name));
    }

    fn try_input(&mut self, input: &Sequence) -> Result<(SealedSequence, RunReport)> {
        let sealed = self.seal(input)?;
        self.replay(std::slice::from_ref(&sealed)).map(|report| (sealed, report))
    }

    fn replay(&mut self, sequence: &[SealedSequence]) -> Result<RunReport> {
        let mut report = RunReport::default();
        for sealed in sequence {
            for own in in_parallel(&self.setup.nodes, |client| self.play(client, sealed)) {
                report.merge(own?);
            }
        }
        self.has_shown |= report.findings.iter().any(|it| Some(&it.id) == self.wanted.as_ref());
        Ok(report)
    }

    fn replay_finding(
        &mut self,
        finding: &Finding,
        sequence: &[SealedSequence],
    ) -> Result<RunReport> {
        let mut report = RunReport::default();
        for _ in 0..Self::TRIES {
            if report.findings.iter().all(|shown| shown.mismatch.cause != finding.mismatch.cause) {
                report.merge(self.replay(sequence)?);
            }
        }
        report.findings.sort_by_key(|shown| shown.mismatch.cause != finding.mismatch.cause);
        Ok(report)
    }

    fn simplify(&self, input: &Sequence, nth: usize) -> Option<Sequence> {
        simplify::simplify(input, nth)
    }

    fn suffixes(&self, input: &Sequence) -> Vec<Sequence> {
        simplify::suffixes(input)
    }

    fn exports(&mut self, input: &Sequence, _: &Finding) -> Result<Vec<Export>> {
        export::files(&self.seal(input)?)
    }
}
