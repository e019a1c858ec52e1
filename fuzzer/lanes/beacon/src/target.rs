//! Compares the state transitions on a script's chain while it is sealed, since that takes no node.
//! Its dialogue is then played on each node's devnet, which starts on first use.

use crate::dialogue::{self, DEVNET_LIFETIME, vote_and_record};
use crate::script::SealedBeaconScript;
use crate::setup::LANE;
use crate::transition::Transitions;
use crate::{BeaconScript, BeaconSetup};
use anyhow::Result;
use dissent_beacon_node::honest::{self, InitialSyncForgery};
use dissent_beacon_node::{BeaconDevnet, ConsensusSpec, failure};
use dissent_chain::Fork;
use dissent_clients::Client;
use dissent_live::{
    Abort, Checked, ClusterLifetime, LiveReproducer, LiveSession, LiveTarget, Needs, Played,
    Prepared, Purpose, Recovery,
};
use dissent_oracle::{Check, ClientResult, Finding, InconclusiveReason, RunReport};
use dissent_util::Format;
use std::collections::{BTreeMap, BTreeSet};

/// After these, another error of a devnet ends the run.
const ERRORS_IN_A_ROW: u32 = 2;

/// By the name of its node. Each starts when it is first needed, and one that fails is left out.
type Devnets = BTreeMap<String, BeaconDevnet>;

pub type BeaconReproducer = LiveReproducer<BeaconTarget>;

pub struct BeaconTarget {
    pub(crate) setup: BeaconSetup,
    /// What the last chain reached in the specification.
    pub(crate) chain_features: Vec<u32>,
    /// The next script is a campaign's last. It starts no node, and its result is the final chain's.
    pub(crate) is_closing: bool,
    transitions: Transitions,
    /// Those of retired devnets, which take seconds to start.
    idle_specs: Vec<ConsensusSpec>,
    errors_in_a_row: BTreeMap<String, u32>,
    /// The nodes that have synced from the fake peer.
    can_sync: BTreeSet<String>,
}

impl BeaconTarget {
    /// Whether the next script starts new nodes anyway. A repeat keeps them however long it takes.
    pub(crate) fn is_due_for_renewal(
        &self,
        devnets: Option<&Devnets>,
        session: &LiveSession,
    ) -> bool {
        let is_old = |it: &BeaconDevnet| {
            session.purpose == Purpose::Fuzzing && it.started.elapsed() > DEVNET_LIFETIME
        };
        devnets.is_none_or(|all| all.len() < self.setup.nodes.len() || all.values().any(is_old))
    }

    fn needs(
        &self,
        script: &SealedBeaconScript,
        devnets: Option<&Devnets>,
        session: &mut LiveSession,
    ) -> Needs<()> {
        let SealedBeaconScript { fork, live, .. } = script;
        let spec = &self.setup.devnet.spec.name;
        session.counters.add(&["clients", spec, "cases"], (!self.is_closing).into());
        let is_on_fork = devnets.is_some_and(|all| all.values().all(|it| it.fork == *fork));
        let is_fit = live.opening.is_none() && !self.is_due_for_renewal(devnets, session);
        match self.setup.nodes.iter().any(|node| node.knows(*fork)) && !live.is_empty() {
            false => Needs::NoNodes,
            true if is_on_fork && (is_fit || self.is_closing) => Needs::RunningNodes,
            true => Needs::NewNodes(()),
        }
    }

    fn play_to(
        &mut self,
        devnets: &mut Devnets,
        node: &Client,
        script: &mut SealedBeaconScript,
        session: &mut LiveSession,
    ) -> Result<RunReport> {
        let (mut devnet, opened) = match devnets.remove(&node.name) {
            Some(devnet) => (devnet, Ok(())),
            None => self.open(node, script.fork, script.live.opening.as_ref())?,
        };
        let rules = &self.setup.rules;
        let played =
            opened.and_then(|()| dialogue::play(&mut devnet, &mut script.live, rules, session));
        let played = played.map_err(|abort| failure::diagnose(&mut devnet, abort));
        let is_fit = matches!(played, Ok(()) | Err(Abort::Recoverable(..)));
        let errors_before = self.errors_in_a_row.remove(&node.name).unwrap_or(0);
        match played {
            Ok(()) => {
                devnet.note(Check::BeaconChain, ClientResult::Passed);
                devnet.report.note(&devnet.engine_name, Check::Payloads, ClientResult::Passed);
            }
            Err(Abort::Recoverable(check, it)) => {
                _ = vote_and_record(&mut devnet, check, *it, rules)
            }
            Err(Abort::Violation(it)) => {
                _ = vote_and_record(&mut devnet, Check::BeaconChain, *it, rules)
            }
            Err(Abort::Inconclusive(reason)) => devnet.note(Check::BeaconChain, reason),
            Err(Abort::Error(error)) if errors_before >= ERRORS_IN_A_ROW => return Err(error),
            Err(Abort::Error(error)) => {
                self.errors_in_a_row.insert(node.name.clone(), errors_before + 1);
                let result = ClientResult::Inconclusive(
                    InconclusiveReason::HarnessError,
                    Some(format!("{error:#}")),
                );
                devnet.note(Check::BeaconChain, result);
            }
        }
        let (report, counters) = (std::mem::take(&mut devnet.report), &mut session.counters);
        counters.merge(&std::mem::take(&mut devnet.counters));
        for (name, count) in std::mem::take(&mut devnet.traffic).children(&[]) {
            counters.add(&["lanes", LANE, name], count.get(&[]));
        }
        let is_undecided =
            matches!(report.result(&node.name), Some(ClientResult::Inconclusive(..)));
        for counter in ["scripts", if is_undecided { "undecided_scripts" } else { "cases" }] {
            counters.add(&["clients", &node.name, counter], 1);
        }
        if is_fit {
            devnets.insert(node.name.clone(), devnet);
        } else {
            self.idle_specs.push(devnet.spec);
        }
        Ok(report)
    }

    /// Starts a devnet, and brings its node to the head. Failing that is the forgery's doing only if
    /// the node syncs without one.
    fn open(
        &mut self,
        node: &Client,
        fork: Fork,
        forgery: Option<&InitialSyncForgery>,
    ) -> Result<(BeaconDevnet, Checked)> {
        let setup = &self.setup.devnet;
        let spec = self.idle_specs.pop().unwrap_or_else(|| ConsensusSpec::new(setup));
        let mut devnet = BeaconDevnet::start(setup, node, fork, spec)?;
        let opened = honest::open(&mut devnet, forgery);
        match &opened {
            Ok(()) => drop(self.can_sync.insert(node.name.clone())),
            Err(Abort::Violation(it))
                if it.cause.is(&honest::NO_RECOVERY) && !self.can_sync.contains(&node.name) =>
            {
                if let unable @ (_, Err(_)) = self.open(node, fork, None)? {
                    return Ok(unable);
                }
            }
            Err(_) => {}
        }
        Ok((devnet, opened))
    }
}

impl LiveTarget for BeaconTarget {
    type Setup = BeaconSetup;
    type Input = BeaconScript;
    type Sealed = SealedBeaconScript;
    type Cluster = Devnets;
    type Config = ();

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-beacon-script", version: 1 };
    const LIFETIME: ClusterLifetime = ClusterLifetime::ManyRepeats;

    fn new(setup: &BeaconSetup) -> Self {
        Self {
            setup: setup.clone(),
            chain_features: Vec::new(),
            is_closing: false,
            transitions: Transitions::new(setup),
            idle_specs: Vec::new(),
            errors_in_a_row: BTreeMap::new(),
            can_sync: BTreeSet::new(),
        }
    }

    fn seal(
        &mut self,
        script: &mut BeaconScript,
        devnets: Option<&Devnets>,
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
        let needs = self.needs(&sealed, devnets, session);
        Ok((sealed, Prepared { report, needs }))
    }

    fn prepare(
        &mut self,
        script: &mut Self::Sealed,
        devnets: Option<&Devnets>,
        session: &mut LiveSession,
    ) -> Result<Prepared<()>> {
        let report = self.transitions.compare(script, None, &mut session.counters)?;
        Ok(Prepared { report, needs: self.needs(script, devnets, session) })
    }

    fn start(&mut self, (): (), _: &mut LiveSession) -> Result<Result<Devnets, RunReport>> {
        Ok(Ok(Devnets::new()))
    }

    fn play(
        &mut self,
        devnets: &mut Devnets,
        script: &mut Self::Sealed,
        session: &mut LiveSession,
    ) -> Result<Played> {
        let (fork, mut report) = (script.fork, RunReport::default());
        for node in self.setup.nodes.clone().iter().filter(|node| node.knows(fork)) {
            let skipped = match devnets.contains_key(&node.name) {
                _ if !self.is_closing => None,
                false if self.errors_in_a_row.contains_key(&node.name) => {
                    Some(InconclusiveReason::HarnessError)
                }
                // A finding or a timeout has ended its last devnet.
                false => Some(InconclusiveReason::CutShort),
                true => session.cancel.is_set().then_some(InconclusiveReason::Interrupted),
            };
            if skipped.is_none() {
                report.merge(self.play_to(devnets, node, script, session)?);
            }
            if self.is_closing {
                let result = report.checked(&node.name, Check::BeaconChain).cloned();
                let result =
                    result.unwrap_or(skipped.unwrap_or(InconclusiveReason::CutShort).into());
                report.note(&node.name, Check::FinalBeaconChain, result);
            }
        }
        Ok(Played { report, recoveries: Vec::new(), is_reusable: true })
    }

    fn write_back(&self, sealed: &mut Self::Sealed, script: Option<&mut BeaconScript>) {
        script.into_iter().for_each(|script| script.live.clone_from(&sealed.live));
    }

    /// Every script ends in a check of the node's chain, so none is left to make.
    fn final_checks(&mut self, devnets: Devnets) -> Vec<Recovery> {
        self.idle_specs.extend(devnets.into_values().map(|devnet| devnet.spec));
        Vec::new()
    }

    /// An execution node's finding needs the beacon nodes that drove it.
    fn focus(&mut self, finding: &Finding, _: &mut LiveSession) {
        if !finding.dissenters.contains(&self.setup.devnet.engine.name) {
            self.setup.nodes.retain(|node| finding.dissenters.contains(&node.name));
        }
    }

    fn simplify(script: &BeaconScript, nth: usize) -> Option<BeaconScript> {
        crate::simplify::simplify(script, nth)
    }
}
