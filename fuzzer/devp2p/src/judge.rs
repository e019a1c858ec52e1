//! Repeats scripts on nodes of its own.

use crate::runner::Runner;
use crate::script::{Script, SealedScript};
use crate::{LANE, Setup, mutate};
use anyhow::Result;
use dissent_chain::format::Format;
use dissent_evm::{EvmJudge, Member};
use dissent_oracle::{Finding, Judge, Judgement, Tally};

pub struct Devp2pJudge {
    runner: Runner,
}

impl Devp2pJudge {
    pub fn new(mut setup: Setup) -> Self {
        // The campaign's own nodes hold the ports that the user chose.
        setup.ports.clear();
        let (sealer, limits) = (setup.evm.sealer().clone(), setup.evm.limits);
        Self {
            runner: Runner::new(setup, Box::new(move || Member::in_own_process(&sealer, limits))),
        }
    }
}

impl Judge for Devp2pJudge {
    type Input = Script;
    type Sealed = SealedScript;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-script", version: 1 };

    fn refresh(&mut self) {
        self.runner.retire();
    }

    /// Always on new nodes, so that the sealed script stands alone.
    fn try_input(&mut self, script: &Script) -> Result<(SealedScript, Judgement)> {
        self.runner.retire();
        self.runner.history.clear();
        let judgement = self.runner.run(&mut script.clone())?;
        self.runner.retire();
        Ok((self.runner.history.pop().unwrap_or_default(), judgement))
    }

    fn replay(&mut self, sequence: &[SealedScript]) -> Result<Judgement> {
        let mut judgements = sequence.iter().map(|script| self.runner.play(script.clone()));
        let first_trouble =
            judgements.find(|judgement| !matches!(judgement, Ok(Judgement::Agreed)));
        self.runner.retire();
        first_trouble.unwrap_or(Ok(Judgement::Agreed))
    }

    fn simplify(&self, script: &Script, nth: usize) -> Option<Script> {
        mutate::simplify(script, nth)
    }

    /// A fixture, if the case shows the same dissenters with no network at all.
    fn exports(&mut self, script: &Script, finding: &Finding) -> Result<Vec<(String, String)>> {
        let mut judge = EvmJudge::new(self.runner.setup.evm.clone());
        match judge.try_input(&script.case)?.1 {
            Judgement::Found(offline) if offline.dissenters == finding.dissenters => {
                judge.exports(&script.case, &offline)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn tally(&self) -> Tally {
        self.runner.notes.tally.clone()
    }
}
