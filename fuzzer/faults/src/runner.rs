//! Seals a drill, plays it on new nodes, and judges what came of it.

use crate::director::Director;
use crate::learner::Learner;
use crate::timeline::Timeline;
use crate::{
    Chain, Drill, LANE, Network, Outcome, Record, SealedDrill, Set, Setup, Stages, Trouble,
    UNDECIDED,
};
use anyhow::Result;
use dissent_devnet::{Client, Layer};
use dissent_evm::{Member, Panel};
use dissent_oracle::{Check, Dispute, Fact, Judgement, Reason, RunReport, Tally, bare_name};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

/// An expectation may take this many times the time limit to come true. Geth can wait a minute for a peer.
const PATIENCE: u32 = 9;

pub(crate) struct Runner {
    pub(crate) setup: Setup,
    pub(crate) stages: Stages,
    pub(crate) learner: Arc<Mutex<Learner>>,
    pub(crate) tally: Tally,
    /// Called after the faults. It says whether the healed phase follows.
    pub(crate) goes_on: Box<dyn Fn() -> bool>,
    /// Of the last drill.
    pub(crate) summary: Option<u64>,
    pub(crate) record: Record,
    pub(crate) undecided: Vec<String>,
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
        let (learner, tally, summary, record, undecided) = Default::default();
        Self {
            setup,
            stages,
            learner,
            tally,
            goes_on: Box::new(|| true),
            summary,
            record,
            undecided,
            panel,
        }
    }

    /// Fixes each steered step of the drill to the action that was taken.
    pub(crate) fn run(&mut self, drill: &mut Drill) -> Result<(SealedDrill, RunReport)> {
        let mut sealed =
            SealedDrill { fork: drill.case.schedule.last(), chain: None, plot: drill.plot.clone() };
        if drill.layer == Layer::Execution {
            let sealer = &mut self.panel.members[0];
            match Chain::seal(drill, &mut *sealer.adapter) {
                Ok(chain) => sealed.chain = Some(chain),
                Err(fault) => {
                    let failed = Trouble::failure(&sealer.client.name, fault);
                    return self
                        .judge(Err(failed), &sealed)
                        .map(|judgement| (sealed, self.report(judgement)));
                }
            }
        }
        let judgement = self.play(&mut sealed)?;
        (drill.plot, drill.summary) = (sealed.plot.clone(), self.summary);
        Ok((sealed, judgement))
    }

    // TODO(owner): build the report where the checks are made.
    pub(crate) fn report(&self, judgement: Judgement) -> RunReport {
        let clients = self.record.cast.iter().chain([&self.setup.evm.sealer().name]);
        let mut report = RunReport::of(Check::Healing, clients, judgement);
        self.undecided
            .iter()
            .for_each(|client| report.note(client, Check::Healing, Reason::SnapSync));
        report
    }

    /// The clients that can play a drill.
    pub(crate) fn company(&self, drill: &SealedDrill) -> Vec<&Client> {
        let layer = if drill.chain.is_some() { Layer::Execution } else { Layer::Consensus };
        let knows = |client: &&Client| {
            drill
                .chain
                .as_ref()
                .map_or(client.knows(drill.fork), |chain| client.knows_all(&chain.genesis.schedule))
        };
        self.setup.nodes_of(layer).filter(knows).collect()
    }

    pub(crate) fn play(&mut self, drill: &mut SealedDrill) -> Result<RunReport> {
        let company = self.company(drill).into_iter().cycle().skip(drill.plot.cast.into());
        let cast = company.take(drill.seats()).cloned().collect();
        self.play_with(drill, cast).map(|it| self.report(it))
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
            Some(cast) => self.play_with(drill, cast).map(|it| self.report(it)),
            None => self.play(drill),
        }
    }

    fn play_with(&mut self, drill: &mut SealedDrill, cast: Vec<Client>) -> Result<Judgement> {
        (self.summary, self.record, self.undecided) = Default::default();
        if cast.is_empty() {
            return Ok(Judgement::Agreed);
        }
        // If the clients' libraries differ on the chain, no fault is to blame, and their account is sharper.
        if let Some(chain) = &drill.chain {
            let judgement = self.panel.examine(&chain.without_network())?;
            if judgement != Judgement::Agreed {
                self.tally.add(&["lanes", LANE, "settled_without_nodes"], 1);
                return Ok(judgement);
            }
        }
        let network = Network::new(Timeline::new(cast.iter().map(|client| client.name.clone())));
        let before = self.tally.clone();
        let played = self.stage(drill, &cast, &network);
        let undecided =
            |tally: &Tally, client: &Client| tally.get(&["clients", &client.name, UNDECIDED]);
        let gave_up =
            |client: &&Client| undecided(&self.tally, client) > undecided(&before, client);
        self.undecided = cast.iter().filter(gave_up).map(|client| client.name.clone()).collect();
        self.record = network.lock().timeline.record();
        drill.plot.record = self.record.clone();
        // A drill that one node cuts short says nothing of the others.
        let mut judged: BTreeSet<_> = match &played {
            Err(Trouble::Breach(dispute)) => {
                dispute.sides.iter().flat_map(|side| side.clients.keys()).collect()
            }
            _ => cast.iter().map(|client| &client.name).collect(),
        };
        judged.retain(|name| !self.undecided.contains(name));
        judged.extend(drill.chain.is_some().then_some(&self.setup.evm.sealer().name));
        judged.iter().for_each(|name| self.tally.add(&["clients", name, "cases"], 1));
        self.tally
            .add(&["lanes", LANE, "healed"], (played.is_ok() && self.undecided.is_empty()).into());
        self.tally.add(&["lanes", LANE, "messages"], network.messages());
        self.judge(played, drill)
    }

    fn stage(&mut self, drill: &mut SealedDrill, cast: &[Client], network: &Network) -> Outcome {
        let limits = self.setup.evm.limits;
        let mut stage = (self.stages)(Set {
            fork: drill.fork,
            cast: cast.into(),
            chain: drill.chain.clone().map(Arc::new),
            network: network.clone(),
            equivalences: drill.plot.equivalences,
            reads_by_hash: drill.plot.reads_by_hash,
            limits,
            scratch: &self.setup.scratch,
        })?;
        let mut director = Director {
            stage: &mut *stage,
            cast,
            chain: drill.chain.as_ref(),
            network,
            learner: &self.learner,
            guided: self.setup.guided,
            patience: limits.time * PATIENCE,
            tally: &mut self.tally,
            progress: Default::default(),
        };
        let played = director
            .direct(&mut drill.plot)
            .and_then(|()| if (self.goes_on)() { director.heal() } else { Ok(()) });
        self.summary = director.progress.summary;
        self.tally.merge(&stage.tally());
        played
    }

    fn judge(&self, played: Outcome, drill: &SealedDrill) -> Result<Judgement> {
        match played {
            Ok(()) => Ok(Judgement::Agreed),
            Err(Trouble::Error(error)) => Err(error),
            Err(Trouble::Breach(mut dispute)) => {
                dispute.facts.insert(Fact::Fork, drill.fork.into());
                Ok(self.setup.evm.rules.judge(Dispute { lane: LANE.into(), ..*dispute }))
            }
        }
    }
}
