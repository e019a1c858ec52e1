//! Repeats scripts on nodes of its own.

use crate::runner::{Runner, Stalls};
use crate::script::{Script, SealedScript};
use crate::settle::FELL_SILENT;
use crate::{LANE, Setup, simplify};
use anyhow::Result;
use dissent_chain::format::Format;
use dissent_devnet::{Client, cores};
use dissent_evm::{EvmJudge, Member};
use dissent_model::Paths;
use dissent_oracle::{Export, Finding, Judge, Judgement, Kind, RunReport};

pub struct Devp2pJudge {
    runner: Runner,
    /// All of them. The runner may have fewer.
    nodes: Vec<Client>,
}

impl Devp2pJudge {
    pub fn new(mut setup: Setup) -> Self {
        // The campaign's own nodes hold the ports that the user chose.
        setup.ports.clear();
        let (sealer, limits) = (setup.evm.sealer().clone(), setup.evm.limits);
        Self {
            nodes: setup.nodes.clone(),
            runner: Runner::new(setup, Box::new(move || Member::in_own_process(&sealer, limits))),
        }
    }

    /// Those of the last script.
    pub fn paths(&self) -> &Paths {
        &self.runner.notes.paths
    }

    /// Runs on new nodes. On a crowded machine a node may only have been kept from its core, so a hang
    /// or a silence has to show again with as many times the time limit.
    fn allowing_for_load(
        &mut self,
        run: impl Fn(&mut Runner) -> Result<Judgement>,
    ) -> Result<Judgement> {
        let usual = self.runner.setup.evm.limits.time;
        let mut attempt = |time| {
            self.runner.retire();
            self.runner.setup.evm.limits.time = time;
            let judgement = run(&mut self.runner);
            self.runner.retire();
            self.runner.setup.evm.limits.time = usual;
            judgement
        };
        match (attempt(usual)?, cores::crowding()) {
            (Judgement::Found(finding), crowding @ 2..) if ran_out_of_time(&finding) => {
                attempt(usual.saturating_mul(crowding))
            }
            (judgement, _) => Ok(judgement),
        }
    }

    /// Nothing repeats once a finding has taken an attached node down, and it is then kept as flaky.
    fn is_down(&self) -> bool {
        self.nodes.iter().any(Client::is_down)
    }
}

fn ran_out_of_time(finding: &Finding) -> bool {
    finding.dispute.kind == Kind::Hang || finding.dispute.cause.text.ends_with(FELL_SILENT)
}

impl Judge for Devp2pJudge {
    type Input = Script;
    type Sealed = SealedScript;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-script", version: 1 };

    fn refresh(&mut self) {
        self.runner.retire();
        (self.runner.setup.nodes, self.runner.stalls) = (self.nodes.clone(), Stalls::Awaited);
    }

    /// A node that breaks a rule needs no other to show it.
    fn focus(&mut self, finding: &Finding) {
        if finding.dispute.sides.iter().any(|side| side.breaks_rule) {
            self.runner.setup.nodes.retain(|node| finding.dissenters.contains(&node.name));
        }
        if finding.dispute.kind == Kind::Hang || !finding.dispute.cause.is_timeout {
            self.runner.stalls = Stalls::Ignored;
        }
    }

    /// Always on new nodes, so that the sealed script stands alone.
    fn try_input(&mut self, script: &Script) -> Result<(SealedScript, RunReport)> {
        if self.is_down() {
            return Ok((SealedScript::default(), RunReport::default()));
        }
        let judgement = self.allowing_for_load(|runner| {
            runner.history.clear();
            runner.run(&mut script.clone())
        })?;
        Ok((self.runner.history.pop().unwrap_or_default(), self.runner.report(judgement)))
    }

    fn replay(&mut self, sequence: &[SealedScript]) -> Result<RunReport> {
        self.replay_while(sequence, &|| true)
    }

    fn replay_while(
        &mut self,
        sequence: &[SealedScript],
        goes_on: &dyn Fn() -> bool,
    ) -> Result<RunReport> {
        if self.is_down() {
            return Ok(RunReport::default());
        }
        self.allowing_for_load(|runner| {
            let scripts = sequence.iter().take_while(|_| goes_on());
            scripts
                .map(|script| runner.play(script.clone()))
                .find(|judgement| !matches!(judgement, Ok(Judgement::Agreed)))
                .unwrap_or(Ok(Judgement::Agreed))
        })
        .map(|judgement| self.runner.report(judgement))
    }

    fn simplify(&self, script: &Script, nth: usize) -> Option<Script> {
        simplify::simplify(script, nth)
    }

    /// A fixture, if the case shows the same dissenters with no network at all.
    fn exports(&mut self, script: &Script, finding: &Finding) -> Result<Vec<Export>> {
        if script.padding.blocks() > 0 {
            return Ok(Vec::new());
        }
        let mut judge = EvmJudge::new(self.runner.setup.evm.clone());
        match judge.try_input(&script.case)?.1.finding() {
            Some(offline) if offline.dissenters == finding.dissenters => {
                judge.exports(&script.case, offline)
            }
            _ => Ok(Vec::new()),
        }
    }
}
