//! Compares the state transitions on a script's chain while it is sealed, since that takes no node.
//! Its dialogue is then played on a devnet of all the nodes, which starts on first use.

use crate::dialogue::{self, DEVNET_LIFETIME, vote_and_record};
use crate::script::SealedBeaconScript;
use crate::setup::LANE;
use crate::transition::Transitions;
use crate::{BeaconScript, BeaconSetup};
use anyhow::Result;
use dissent_beacon_node::honest::{self, InitialSyncForgery};
use dissent_beacon_node::{BeaconDevnet, ConsensusSpec, DevnetPlan, failure};
use dissent_chain::Fork;
use dissent_clients::Client;
use dissent_live::{
    Abort, Checked, ClusterLifetime, LiveReproducer, LiveSession, LiveTarget, Needs, Played,
    Prepared, Purpose, Recovery,
};
use dissent_oracle::{Check, ClientResult, Export, Finding, InconclusiveReason, RunReport};
use dissent_util::{Counters, Format};

/// After these, another error of a devnet ends the run.
const ERRORS_IN_A_ROW: u32 = 2;

/// It starts when it is first needed, and is gone once it has failed.
type Devnet = Option<BeaconDevnet>;

pub type BeaconReproducer = LiveReproducer<BeaconTarget>;

pub struct BeaconTarget {
    pub(crate) setup: BeaconSetup,
    /// What the last chain reached in the specification.
    pub(crate) chain_features: Vec<u32>,
    /// The next script is a campaign's last. It starts no node, and its result is the final chain's.
    pub(crate) is_closing: bool,
    transitions: Transitions,
    /// That of a retired devnet, which takes seconds to start.
    idle_spec: Option<ConsensusSpec>,
    errors_in_a_row: u32,
    /// Of the last devnet that an execution node ended so.
    rejected_payloads: Option<String>,
    /// Whether the nodes have synced from the fake peer.
    can_sync: bool,
}

/// Whether the next script starts new nodes anyway. A repeat keeps them however long it takes.
pub(crate) fn is_due_for_renewal(devnet: &BeaconDevnet, session: &LiveSession) -> bool {
    session.purpose == Purpose::Fuzzing && devnet.started.elapsed() > DEVNET_LIFETIME
}

impl BeaconTarget {
    fn nodes_at(&self, fork: Fork) -> Vec<Client> {
        self.setup.nodes.iter().filter(|node| node.node_knows(fork)).cloned().collect()
    }

    fn needs(
        &self,
        script: &SealedBeaconScript,
        devnet: Option<&Devnet>,
        session: &mut LiveSession,
    ) -> Needs<()> {
        let SealedBeaconScript { fork, live, .. } = script;
        let spec = &self.setup.devnet.spec.name;
        session.counters.add(&["clients", spec, "cases"], (!self.is_closing).into());
        let is_fit = |it: &BeaconDevnet| {
            (it.fork, &it.plan) == (*fork, &live.devnet)
                && live.opening.is_none()
                && !is_due_for_renewal(it, session)
        };
        match devnet {
            _ if live.is_empty() || self.nodes_at(*fork).is_empty() => Needs::NoNodes,
            Some(devnet) if self.is_closing || devnet.as_ref().is_some_and(is_fit) => {
                Needs::RunningNodes
            }
            _ => Needs::NewNodes(()),
        }
    }

    fn play_on(
        &mut self,
        running: &mut Devnet,
        script: &mut SealedBeaconScript,
        session: &mut LiveSession,
    ) -> Result<RunReport> {
        let (mut devnet, opened) = match running.take() {
            Some(devnet) => (devnet, Ok(())),
            None => self.open(script.fork, &script.live.devnet, script.live.opening.as_ref())?,
        };
        devnet.is_patient = session.purpose != Purpose::Fuzzing;
        let rules = &self.setup.rules;
        let played =
            opened.and_then(|()| dialogue::play(&mut devnet, &mut script.live, rules, session));
        let played = played.map_err(|abort| failure::diagnose(&mut devnet, abort));
        let (is_fit, errors_before) = (played.is_ok(), std::mem::take(&mut self.errors_in_a_row));
        let result = match played {
            Ok(()) => ClientResult::Passed,
            Err(Abort::Recoverable(_, mismatch) | Abort::Violation(mismatch)) => {
                vote_and_record(&mut devnet, Check::BeaconChain, *mismatch, rules);
                InconclusiveReason::CutShort.into()
            }
            Err(Abort::Inconclusive(reason)) => reason.into(),
            Err(Abort::Error(error)) if errors_before >= ERRORS_IN_A_ROW => return Err(error),
            Err(Abort::Error(error)) => {
                self.errors_in_a_row = errors_before + 1;
                ClientResult::Inconclusive(
                    InconclusiveReason::HarnessError,
                    Some(format!("{error:#}")),
                )
            }
        };
        for node in devnet.indices() {
            devnet.note(node, Check::BeaconChain, result.clone());
            if is_fit {
                devnet.report.note(
                    &devnet.nodes[node].engine_name,
                    Check::Payloads,
                    ClientResult::Passed,
                );
            }
        }
        self.rejected_payloads = devnet.rejected_payloads.take().or(self.rejected_payloads.take());
        let report = take_results(&mut devnet, &mut session.counters);
        if is_fit {
            *running = Some(devnet)
        } else {
            self.idle_spec = Some(devnet.spec)
        }
        Ok(report)
    }

    /// Starts a devnet, and brings its nodes to the head. Failing that is the forgery's doing only if
    /// they sync without one.
    fn open(
        &mut self,
        fork: Fork,
        plan: &DevnetPlan,
        forgery: Option<&InitialSyncForgery>,
    ) -> Result<(BeaconDevnet, Checked)> {
        let setup = &self.setup.devnet;
        let spec = self.idle_spec.take().unwrap_or_else(|| ConsensusSpec::new(setup));
        let mut devnet = BeaconDevnet::start(setup, &self.nodes_at(fork), (fork, plan), spec)?;
        let opened = honest::open(&mut devnet, forgery);
        match &opened {
            Ok(()) => self.can_sync = true,
            Err(Abort::Violation(it)) if it.cause.is(&honest::NO_RECOVERY) && !self.can_sync => {
                if let unable @ (_, Err(_)) = self.open(fork, plan, None)? {
                    return Ok(unable);
                }
            }
            Err(_) => {}
        }
        Ok((devnet, opened))
    }
}

/// Of the script that has just been played.
fn take_results(devnet: &mut BeaconDevnet, counters: &mut Counters) -> RunReport {
    let report = std::mem::take(&mut devnet.report);
    counters.merge(&std::mem::take(&mut devnet.counters));
    for (name, count) in std::mem::take(&mut devnet.traffic).children(&[]) {
        counters.add(&["lanes", LANE, name], count.get(&[]));
    }
    for node in &devnet.nodes {
        let is_undecided =
            matches!(report.result(&node.name), Some(ClientResult::Inconclusive(..)));
        for counter in ["scripts", if is_undecided { "undecided_scripts" } else { "cases" }] {
            counters.add(&["clients", &node.name, counter], 1);
        }
        counters.add(&["clients", &node.engine_name, "cases"], 1);
    }
    report
}

impl LiveTarget for BeaconTarget {
    type Setup = BeaconSetup;
    type Input = BeaconScript;
    type Sealed = SealedBeaconScript;
    type Cluster = Devnet;
    type Config = ();

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-beacon-script", version: 2 };
    const LIFETIME: ClusterLifetime = ClusterLifetime::ManyRepeats;

    fn new(setup: &BeaconSetup) -> Self {
        Self {
            setup: setup.clone(),
            chain_features: Vec::new(),
            is_closing: false,
            transitions: Transitions::new(setup),
            idle_spec: None,
            errors_in_a_row: 0,
            rejected_payloads: None,
            can_sync: false,
        }
    }

    fn seal(
        &mut self,
        script: &mut BeaconScript,
        devnet: Option<&Devnet>,
        session: &mut LiveSession,
    ) -> Result<(Self::Sealed, Prepared<()>)> {
        let (fork, mut verdicts) = (script.fork, None);
        let mut sealed = SealedBeaconScript { fork, chain: None, live: script.live.clone() };
        if !script.chain.blocks.is_empty() && !self.setup.transitions.is_empty() {
            let reply = self.transitions.seal(fork, &script.chain)?;
            (sealed.chain, verdicts) = (Some(reply.chain), Some(reply.verdicts));
            self.chain_features = reply.features;
        }
        let report = self.transitions.compare(&sealed, verdicts, &mut session.counters)?;
        let needs = self.needs(&sealed, devnet, session);
        Ok((sealed, Prepared { report, needs }))
    }

    fn prepare(
        &mut self,
        script: &mut Self::Sealed,
        devnet: Option<&Devnet>,
        session: &mut LiveSession,
    ) -> Result<Prepared<()>> {
        let report = self.transitions.compare(script, None, &mut session.counters)?;
        Ok(Prepared { report, needs: self.needs(script, devnet, session) })
    }

    fn start(&mut self, (): (), _: &mut LiveSession) -> Result<Result<Devnet, RunReport>> {
        Ok(Ok(None))
    }

    fn play(
        &mut self,
        devnet: &mut Devnet,
        script: &mut Self::Sealed,
        session: &mut LiveSession,
    ) -> Result<Played> {
        let skipped = match devnet {
            _ if !self.is_closing => None,
            None if self.errors_in_a_row > 0 => Some(InconclusiveReason::HarnessError),
            // A finding or a timeout has ended the last devnet.
            None => Some(InconclusiveReason::CutShort),
            Some(_) => session.cancel.is_set().then_some(InconclusiveReason::Interrupted),
        };
        let mut report = if skipped.is_none() {
            self.play_on(devnet, script, session)?
        } else {
            RunReport::default()
        };
        for node in self.nodes_at(script.fork).iter().filter(|_| self.is_closing) {
            let result = report.checked(&node.name, Check::BeaconChain).cloned();
            let result = result.unwrap_or(skipped.unwrap_or(InconclusiveReason::CutShort).into());
            report.note(&node.name, Check::FinalBeaconChain, result);
        }
        Ok(Played { report, recoveries: Vec::new(), is_reusable: true })
    }

    fn write_back(&self, sealed: &mut Self::Sealed, script: Option<&mut BeaconScript>) {
        script.into_iter().for_each(|script| script.live.clone_from(&sealed.live));
    }

    /// Every script ends in a check of the node's chain, so none is left to make.
    fn final_checks(&mut self, devnet: Devnet) -> Vec<Recovery> {
        self.idle_spec = devnet.map(|it| it.spec).or(self.idle_spec.take());
        Vec::new()
    }

    /// An execution node's finding needs the beacon nodes that drove it.
    fn focus(&mut self, finding: &Finding, _: &mut LiveSession) {
        let BeaconSetup { nodes, devnet, .. } = &mut self.setup;
        let is_blamed = |client: &Client| finding.dissenters.contains(&client.name);
        nodes.retain(|node| {
            is_blamed(node) || devnet.engines.get(&node.name).is_some_and(is_blamed)
        });
    }

    fn exports(&self, _: &BeaconScript, finding: &Finding) -> Result<Vec<Export>> {
        let is_of_payload = finding.mismatch.cause.is(&failure::VALID_PAYLOAD_REJECTED);
        let export = |content| Export {
            name: "payloads.json".into(),
            content,
            about: "The payloads up to the rejected one, as a blockchain test".into(),
            command: "dissent explain payloads.json".into(),
        };
        Ok(self
            .rejected_payloads
            .clone()
            .filter(|_| is_of_payload)
            .map(export)
            .into_iter()
            .collect())
    }

    fn simplify(script: &BeaconScript, nth: usize) -> Option<BeaconScript> {
        crate::simplify::simplify(script, nth)
    }
}
