//! Repeats scripts on clients of its own.

use crate::runner::Runner;
use crate::script::{Script, SealedScript};
use crate::{LANE, Setup, simplify};
use anyhow::Result;
use dissent_chain::format::Format;
use dissent_model::Paths;
use dissent_oracle::{Check, Export, Finding, Judge, Reason, RunReport};

/// A devnet takes long to start, so it stays warm from one refresh to the next.
pub struct BeaconJudge {
    setup: Setup,
    runner: Runner,
}

impl BeaconJudge {
    pub fn new(setup: Setup) -> Self {
        let mut runner = Runner::new(setup.clone());
        runner.is_patient = true;
        Self { setup, runner }
    }

    /// Those of the last script.
    pub fn paths(&self) -> &Paths {
        &self.runner.paths
    }
}

impl Judge for BeaconJudge {
    type Input = Script;
    type Sealed = SealedScript;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-beacon-script", version: 1 };

    fn refresh(&mut self) {
        *self = Self::new(self.setup.clone());
    }

    /// An execution node's finding needs the beacon nodes that drove it.
    fn focus(&mut self, finding: &Finding) {
        if !finding.dissenters.contains(&self.setup.engine.name) {
            self.runner.setup.nodes.retain(|node| finding.dissenters.contains(&node.name));
        }
    }

    fn try_input(&mut self, script: &Script) -> Result<(SealedScript, RunReport)> {
        self.runner.run(&mut script.clone())
    }

    fn replay(&mut self, sequence: &[SealedScript]) -> Result<RunReport> {
        self.replay_while(sequence, &|| true)
    }

    /// It goes on past a finding, so that an earlier script's hides no later one, and tells them all.
    fn replay_while(
        &mut self,
        sequence: &[SealedScript],
        goes_on: &dyn Fn() -> bool,
    ) -> Result<RunReport> {
        let mut report = RunReport::default();
        for (played, script) in (1..).zip(sequence) {
            if !goes_on() {
                for node in &self.runner.setup.nodes {
                    report.note(&node.name, Check::BeaconChain, Reason::Interrupted);
                }
                break;
            }
            report.merge(self.runner.replay(script, played < sequence.len())?);
        }
        Ok(report)
    }

    fn replay_finding(
        &mut self,
        finding: &Finding,
        sequence: &[SealedScript],
    ) -> Result<RunReport> {
        let mut report = self.replay(sequence)?;
        report.findings.sort_by_key(|shown| shown.ids().all(|id| id != finding.id));
        Ok(report)
    }

    fn simplify(&self, script: &Script, nth: usize) -> Option<Script> {
        simplify::simplify(script, nth)
    }

    fn exports(&mut self, _: &Script, _: &Finding) -> Result<Vec<Export>> {
        Ok(Vec::new())
    }
}
