//! Repeats scripts on nodes of its own.

use crate::properties::{NO_RECOVERY, NO_SYNC, STOPS_FOLLOWING};
use crate::runner::{Runner, Stalls};
use crate::script::{Script, SealedScript};
use crate::{LANE, Setup, simplify};
use anyhow::Result;
use dissent_chain::format::Format;
use dissent_devnet::Client;
use dissent_evm::{EvmJudge, Member};
use dissent_model::Paths;
use dissent_oracle::{Check, Export, Finding, Judge, Reason, RunReport};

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

    /// Each run is on new nodes, which have to follow an honest chain at its end.
    fn on_new_nodes(
        &mut self,
        run: impl FnOnce(&mut Runner) -> Result<RunReport>,
    ) -> Result<RunReport> {
        let mut report = RunReport::default();
        self.runner.history.clear();
        // Nothing repeats once a finding has taken an attached node down.
        if self.nodes.iter().any(Client::is_down) {
            self.nodes
                .iter()
                .for_each(|it| report.note(&it.name, Check::Liveness, Reason::HarnessError));
            return Ok(report);
        }
        report = run(&mut self.runner).inspect_err(|_| self.runner.stop())?;
        self.runner.retire();
        for (later, _) in self.runner.ward.discharge(&mut self.runner.notes.tally)? {
            report.merge(later);
        }
        Ok(report)
    }
}

impl Judge for Devp2pJudge {
    type Input = Script;
    type Sealed = SealedScript;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-script", version: 1 };

    fn refresh(&mut self) {
        (self.runner.setup.nodes, self.runner.stalls) = (self.nodes.clone(), Stalls::Awaited);
    }

    /// A node that breaks a rule needs no other to show it.
    fn focus(&mut self, finding: &Finding) {
        if finding.dispute.sides.iter().any(|side| side.breaks_rule) {
            self.runner.setup.nodes.retain(|node| finding.dissenters.contains(&node.name));
        }
        let needs_an_honest_peer = [NO_SYNC, NO_RECOVERY, STOPS_FOLLOWING];
        if !needs_an_honest_peer.iter().any(|property| finding.dispute.cause.is(property)) {
            self.runner.stalls = Stalls::Ignored;
        }
    }

    /// Always on new nodes, so that the sealed script stands alone.
    fn try_input(&mut self, script: &Script) -> Result<(SealedScript, RunReport)> {
        let report = self.on_new_nodes(|runner| runner.run(&mut script.clone()))?;
        Ok((self.runner.history.pop().unwrap_or_default(), report))
    }

    fn replay(&mut self, sequence: &[SealedScript]) -> Result<RunReport> {
        self.replay_while(sequence, &|| true)
    }

    fn replay_while(
        &mut self,
        sequence: &[SealedScript],
        goes_on: &dyn Fn() -> bool,
    ) -> Result<RunReport> {
        self.on_new_nodes(|runner| {
            let mut scripts = sequence.iter().take_while(|_| goes_on());
            scripts.try_fold(RunReport::default(), |report, script| {
                report.then(|| runner.play(script.clone()))
            })
        })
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
