//! Seals a drill, plays it on new nodes, and reports what came of it.

use crate::director::Director;
use crate::learner::Learner;
use crate::timeline::Timeline;
use crate::{
    Chain, Checks, Drill, Hurry, LANE, Network, Outcome, Plot, Record, SealedDrill, Set, Setup,
    Stage, Stages, Trouble,
};
use anyhow::Result;
use dissent_devnet::{Client, Layer};
use dissent_evm::{Member, Panel};
use dissent_oracle::{Check, ClientResult, Facts, Judgement, Reason, RunReport, Tally, bare_name};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// Called after the faults, with the steps that were taken. It says whether the healed phase follows.
type GoesOn = Box<dyn Fn(&Plot, &Checks) -> bool>;

pub(crate) struct Runner {
    pub(crate) setup: Setup,
    pub(crate) stages: Stages,
    pub(crate) learner: Arc<Mutex<Learner>>,
    pub(crate) tally: Tally,
    pub(crate) goes_on: GoesOn,
    pub(crate) hurry: Hurry,
    /// Of the last drill.
    pub(crate) summary: Option<u64>,
    pub(crate) record: Record,
    pub(crate) steps_taken: usize,
    /// The sealer first.
    panel: Panel,
}

impl Runner {
    pub(crate) fn new(setup: Setup, stages: Stages) -> Self {
        let evm = &setup.evm;
        let has_node = |client: &&Client| setup.nodes.iter().any(|node| node.name == client.name);
        let clients = [evm.sealer()].into_iter().chain(evm.clients[1..].iter().filter(has_node));
        let members = clients.map(|client| Member::in_own_process(client, evm.limits)).collect();
        let panel = Panel::new(members, evm.rules.clone());
        let (learner, tally, hurry, summary, record, steps_taken) = Default::default();
        let goes_on = Box::new(|_: &Plot, _: &Checks| true);
        Self { setup, stages, learner, tally, goes_on, hurry, summary, record, steps_taken, panel }
    }

    /// Fixes each steered step of the drill to the action that was taken.
    pub(crate) fn run(&mut self, drill: &mut Drill) -> Result<(SealedDrill, RunReport)> {
        (self.summary, self.record, self.steps_taken) = Default::default();
        let mut sealed =
            SealedDrill { fork: drill.case.schedule.last(), chain: None, plot: drill.plot.clone() };
        if drill.layer == Layer::Execution {
            let sealer = &mut self.panel.members[0];
            match Chain::seal(drill, &mut *sealer.adapter) {
                Ok(chain) => sealed.chain = Some(chain),
                Err(fault) => {
                    let name = &sealer.client.name;
                    let checks = Checks::new(self.setup.evm.rules.clone(), sealed.fork);
                    checks.note_breach(
                        Check::Sealing,
                        dissent_devnet::failure(fault, LANE, name, Facts::new())?,
                    );
                    return Ok((sealed, checks.report(Reason::CutShort)));
                }
            }
        }
        let report = self.play(&mut sealed)?;
        (drill.plot, drill.summary) = (sealed.plot.clone(), self.summary);
        Ok((sealed, report))
    }

    /// The clients that can play a drill.
    pub(crate) fn company(&self, drill: &SealedDrill) -> Vec<&Client> {
        let knows = |client: &&Client| {
            drill
                .chain
                .as_ref()
                .map_or(client.knows(drill.fork), |chain| client.knows_all(&chain.genesis.schedule))
        };
        self.setup.nodes_of(drill.layer()).filter(knows).collect()
    }

    pub(crate) fn play(&mut self, drill: &mut SealedDrill) -> Result<RunReport> {
        let company = self.company(drill).into_iter().cycle().skip(drill.plot.cast.into());
        let cast = company.take(drill.seats()).cloned().collect();
        self.play_with(drill, cast)
    }

    /// Each node goes to the client that played it, or to another release of that, in whatever order
    /// the clients are named now.
    pub(crate) fn play_again(&mut self, drill: &mut SealedDrill) -> Result<RunReport> {
        let company = self.company(drill);
        let stand_in = |name: &String| {
            let is_kin = |client: &&&Client| bare_name(&client.name) == bare_name(name);
            let mut kin = company.iter().filter(is_kin);
            kin.clone().find(|client| client.name == *name).or(kin.next()).copied().cloned()
        };
        let cast: Option<Vec<_>> = drill.plot.record.cast.iter().map(stand_in).collect();
        match cast.filter(|cast| cast.len() == drill.seats()) {
            Some(cast) => self.play_with(drill, cast),
            None => self.play(drill),
        }
    }

    fn play_with(&mut self, drill: &mut SealedDrill, cast: Vec<Client>) -> Result<RunReport> {
        (self.summary, self.record, self.steps_taken) = Default::default();
        if cast.is_empty() {
            return Ok(self.without_nodes(drill));
        }
        let clients: BTreeMap<_, _> = cast.iter().map(|client| (&client.name, client)).collect();
        let checks = Checks::new(self.setup.evm.rules.clone(), drill.fork);
        for (name, client) in &clients {
            checks.plan(name, [Check::FaultSteps]);
            checks.plan(name, drill.healed_checks(client));
        }
        // If the clients' libraries differ on the chain, no fault is to blame, and their account is sharper.
        if let Some(chain) = &drill.chain {
            let judgement = self.panel.examine(&chain.without_network())?;
            if judgement != Judgement::Agreed {
                self.tally.add(&["lanes", LANE, "settled_without_nodes"], 1);
                let mut report = checks.report(Reason::LibrariesDiffer);
                report.judge(Check::Sealing, [&self.setup.evm.sealer().name], judgement);
                return Ok(report);
            }
        }
        let network = Network::new(Timeline::new(cast.iter().map(|client| client.name.clone())));
        let played = self.stage(drill, &cast, &network, &checks);
        self.record = network.lock().timeline.record();
        drill.plot.record = self.record.clone();
        let reason = match played {
            Ok(()) => Reason::CutShort,
            Err(Trouble::Breach(dispute)) => {
                checks.note_breach(Check::FaultSteps, *dispute);
                Reason::CutShort
            }
            Err(Trouble::Inconclusive(reason)) => reason,
            Err(Trouble::Error(error)) => return Err(error),
        };
        let mut report = checks.report(reason);
        if drill.chain.is_some() {
            report.note(&self.setup.evm.sealer().name, Check::Sealing, ClientResult::Passed);
        }
        let has_healed =
            |name: &&String| report.checked(name, Check::Healing) == Some(&ClientResult::Passed);
        self.tally.add(&["lanes", LANE, "healed"], clients.keys().all(has_healed).into());
        self.tally.add(&["lanes", LANE, "messages"], network.messages());
        for name in report.clients() {
            let is_decided = !matches!(report.result(name), Some(ClientResult::Inconclusive(..)));
            self.tally.add(&["clients", name, "cases"], is_decided.into());
        }
        Ok(report)
    }

    fn without_nodes(&self, drill: &SealedDrill) -> RunReport {
        let mut report = RunReport::default();
        for client in &self.setup.nodes {
            let why = match drill.layer() {
                _ if drill.seats() == 0 => "the drill has no nodes".into(),
                layer if layer == client.layer => format!("its node does not know {}", drill.fork),
                Layer::Execution => "the drill needs an execution node".into(),
                Layer::Consensus => "the drill needs a beacon node".into(),
            };
            report.note(&client.name, Check::FaultSteps, ClientResult::out_of_scope(why));
        }
        report
    }

    fn stage(
        &mut self,
        drill: &mut SealedDrill,
        cast: &[Client],
        network: &Network,
        checks: &Checks,
    ) -> Outcome {
        let mut stage = (self.stages)(Set {
            fork: drill.fork,
            cast: cast.into(),
            chain: drill.chain.clone().map(Arc::new),
            network: network.clone(),
            equivalences: drill.plot.equivalences,
            reads_by_hash: drill.plot.reads_by_hash,
            limits: self.setup.evm.limits,
            hurry: self.hurry.clone(),
            scratch: &self.setup.scratch,
        })?;
        let played = self.direct(&mut *stage, drill, cast, network).and_then(|()| {
            for client in cast {
                checks.note(&client.name, Check::FaultSteps, [Ok(())])?;
            }
            drill.plot.record = network.lock().timeline.record();
            if !(self.goes_on)(&drill.plot, checks) {
                return Err(Reason::Interrupted.into());
            }
            network.mend();
            stage.heal(checks)
        });
        self.tally.merge(&stage.tally());
        played
    }

    fn direct(
        &mut self,
        stage: &mut dyn Stage,
        drill: &mut SealedDrill,
        cast: &[Client],
        network: &Network,
    ) -> Outcome {
        let mut director = Director {
            stage,
            cast,
            chain: drill.chain.as_ref(),
            network,
            learner: &self.learner,
            guided: self.setup.guided,
            hurry: &self.hurry,
            tally: &mut self.tally,
            progress: Default::default(),
        };
        let directed = director.direct(&mut drill.plot);
        (self.summary, self.steps_taken) = (director.progress.summary, director.progress.steps);
        directed
    }
}
