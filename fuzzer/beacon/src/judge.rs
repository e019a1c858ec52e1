//! Repeats scripts on clients of its own.

use crate::runner::Runner;
use crate::script::{Script, SealedScript};
use crate::{LANE, Setup, simplify};
use anyhow::Result;
use dissent_chain::format::Format;
use dissent_model::Paths;
use dissent_oracle::{Export, Finding, Judge, RunReport};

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

    fn focus(&mut self, finding: &Finding) {
        self.runner.setup.nodes.retain(|node| finding.dissenters.contains(&node.name));
    }

    fn try_input(&mut self, script: &Script) -> Result<(SealedScript, RunReport)> {
        self.runner.run(&mut script.clone())
    }

    fn replay(&mut self, sequence: &[SealedScript]) -> Result<RunReport> {
        self.replay_while(sequence, &|| true)
    }

    fn replay_while(
        &mut self,
        sequence: &[SealedScript],
        goes_on: &dyn Fn() -> bool,
    ) -> Result<RunReport> {
        let mut judgement = RunReport::default();
        for (played, script) in (1..).zip(sequence).take_while(|_| goes_on()) {
            let next = self.runner.replay(script, played < sequence.len())?;
            // An earlier script's slip is a finding of its own, and would hide this one.
            if played == sequence.len() || self.runner.is_due_for_renewal() {
                judgement = judgement.then(|| Ok(next))?;
            }
            if judgement.is_finding() {
                break;
            }
        }
        Ok(judgement)
    }

    fn simplify(&self, script: &Script, nth: usize) -> Option<Script> {
        simplify::simplify(script, nth)
    }

    fn exports(&mut self, _: &Script, _: &Finding) -> Result<Vec<Export>> {
        Ok(Vec::new())
    }
}
