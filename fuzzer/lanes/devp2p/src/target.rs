//! Seals scripts for the running nodes, and plays them.

use crate::devnet::Devnet;
use crate::node::recovery::{NO_RECOVERY, STOPS_FOLLOWING};
use crate::replacement::follow_up_stalls;
use crate::script::SealedScript;
use crate::script::seal::ScriptSealer;
use crate::{Devp2pSetup, LANE, Script, early_end, rounds};
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_chain::Genesis;
use dissent_clients::Client;
use dissent_diff::{CaseReproducer, ClientFailure, ClientHandle};
use dissent_eth_node::properties::NO_SYNC;
use dissent_eth_node::{NodeUnderTest, chain_facts};
use dissent_live::{
    ClusterLifetime, LiveReproducer, LiveSession, LiveTarget, Needs, Played, Prepared, Purpose,
    Recovery, RecoveryPolicy,
};
use dissent_oracle::{
    Check, ClientResult, Export, Finding, InconclusiveReason, Reproducer, RunReport, VoteResult,
};
use dissent_util::{Counters, Format};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Nodes are replaced after this many scripts, which bounds what a finding can depend on.
const SCRIPTS_PER_DEVNET: usize = 256;
/// A chain of this many blocks gets nodes of its own, since each block costs more as the state grows.
const LONG_CHAIN: usize = 256;

pub type Devp2pReproducer = LiveReproducer<Devp2pTarget>;

/// Makes an instance of the sealing client.
type NewSealer = Box<dyn Fn() -> ClientHandle>;

pub struct Devp2pTarget {
    pub(crate) setup: Devp2pSetup,

    new_sealer: NewSealer,
    sealer: ClientHandle,
    /// The chain of the running nodes, if the next script may go on with it.
    script_sealer: Option<ScriptSealer>,
}

impl Devp2pTarget {
    pub(crate) fn with_sealer(setup: Devp2pSetup, new_sealer: NewSealer) -> Self {
        Self { setup, sealer: new_sealer(), new_sealer, script_sealer: None }
    }

    fn sealer_failed(&self, error: ClientError, genesis: &Genesis) -> Result<RunReport> {
        let mismatch = self.sealer.failure(error).mismatch_in(LANE, chain_facts(genesis))?;
        let vote = self.setup.comparison.rules.judge(mismatch);
        Ok(RunReport::of(Check::Liveness, [&self.sealer.client.name], vote))
    }

    /// Nothing repeats once a finding has taken an attached node down.
    fn with_a_node_down(&self, session: &LiveSession) -> Option<Prepared<Arc<Genesis>>> {
        let (nodes, mut report) = (&self.setup.nodes, RunReport::default());
        nodes.iter().for_each(|it| {
            report.note(&it.name, Check::Liveness, InconclusiveReason::HarnessError)
        });
        let is_down = session.purpose != Purpose::Fuzzing && nodes.iter().any(Client::is_down);
        is_down.then(|| Prepared::without_nodes(report))
    }
}

impl LiveTarget for Devp2pTarget {
    type Setup = Devp2pSetup;
    type Input = Script;
    type Sealed = SealedScript;
    type Cluster = Devnet;
    type Config = Arc<Genesis>;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-script", version: 2 };
    const LIFETIME: ClusterLifetime = ClusterLifetime::ManyInputs;
    /// A node may wait a minute for a peer that it has dropped over a forgery.
    const MAX_PENDING: usize = 12;

    fn new(setup: &Devp2pSetup) -> Self {
        let (sealer, limits) = (setup.comparison.sealer().clone(), setup.comparison.limits);
        // The campaign's own nodes hold the ports that the user chose.
        let setup = Devp2pSetup { ports: BTreeMap::new(), ..setup.clone() };
        Self::with_sealer(setup, Box::new(move || ClientHandle::in_own_process(&sealer, limits)))
    }

    fn seal(
        &mut self,
        script: &mut Script,
        devnet: Option<&Devnet>,
        session: &mut LiveSession,
    ) -> Result<(SealedScript, Prepared<Self::Config>)> {
        self.setup.fit(script);
        session.steering.models.uniform = !self.setup.steered;
        let stands_alone = script.own_genesis || script.padding.blocks() >= LONG_CHAIN;
        let running = self.script_sealer.take().filter(|_| devnet.is_some() && !stands_alone);
        let salt = if self.setup.has_attached() { fastrand::u64(..) } else { 0 };
        let mut script_sealer = running.unwrap_or_else(|| ScriptSealer::start(script, salt));
        match script_sealer.seal(script, &mut *self.sealer.adapter) {
            Ok(mut sealed) => {
                self.script_sealer = Some(script_sealer)
                    .filter(|it| !stands_alone && it.scripts < SCRIPTS_PER_DEVNET);
                self.prepare(&mut sealed, devnet, session).map(|prepared| (sealed, prepared))
            }
            Err(error) => {
                let so_far = script_sealer.so_far();
                let prepared = Prepared::without_nodes(self.sealer_failed(error, &so_far.genesis)?);
                Ok((SealedScript { interrupted: Some(so_far), ..Default::default() }, prepared))
            }
        }
    }

    fn prepare(
        &mut self,
        script: &mut SealedScript,
        _: Option<&Devnet>,
        session: &mut LiveSession,
    ) -> Result<Prepared<Self::Config>> {
        let Some(case) = &script.interrupted else {
            let needs = script.genesis.clone().map_or(Needs::RunningNodes, Needs::NewNodes);
            return Ok(self.with_a_node_down(session).unwrap_or(Prepared::on(needs)));
        };
        Ok(Prepared::without_nodes(match self.sealer.run(case) {
            Ok(_) => RunReport::of(Check::Liveness, [&self.sealer.client.name], VoteResult::Agreed),
            Err(ClientFailure { error, .. }) => self.sealer_failed(error, &case.genesis)?,
        }))
    }

    fn start(
        &mut self,
        genesis: Arc<Genesis>,
        session: &mut LiveSession,
    ) -> Result<Result<Devnet, RunReport>> {
        session.counters.add(&["lanes", LANE, "devnets"], 1);
        match Devnet::start(&self.setup, &genesis, (self.new_sealer)())? {
            Ok(devnet) => Ok(Ok(devnet)),
            Err(error) => self.sealer_failed(error, &genesis).map(Err),
        }
    }

    fn play(
        &mut self,
        devnet: &mut Devnet,
        script: &mut SealedScript,
        session: &mut LiveSession,
    ) -> Result<Played> {
        let LiveSession { purpose, recoveries: policy, steering, counters, .. } = session;
        let is_replay = matches!(purpose, Purpose::Replaying { .. });
        let names: Vec<_> = devnet.nodes.iter().map(|node| node.name.clone()).collect();
        let (setup, is_plain, mut recoveries) =
            (&self.setup, script.is_valid_without_dialogue(), Vec::new());
        let played = rounds::play(devnet, script, steering)
            .and_then(|()| follow_up_stalls(devnet, setup, *policy, is_plain, &mut recoveries));
        let is_whole = played.is_ok();
        played.or_else(|end| early_end::record(end, devnet, &setup.comparison, !is_replay))?;
        let report = std::mem::take(&mut devnet.report);
        counters.merge(&std::mem::take(&mut devnet.counters));
        counters.add(&["clients", &devnet.sealer, "cases"], 1);
        count(counters, &report, &names, is_whole && script.blocks.iter().all(|it| it.valid));
        let is_fit = is_whole
            && self.script_sealer.is_some()
            && devnet.stalls.is_empty()
            && !devnet.nodes.iter().any(NodeUnderTest::is_retry_looping);
        // A replay goes on with the nodes that a known deviation has left.
        let is_reusable = !report.is_finding() && (is_fit || is_replay);
        Ok(Played { report, recoveries, is_reusable })
    }

    fn write_back(&self, sealed: &mut SealedScript, script: Option<&mut Script>) {
        if let Some(script) = script {
            script.dialogues = sealed.dialogues().cloned().collect();
        }
    }

    fn final_checks(&mut self, devnet: Devnet) -> Vec<Recovery> {
        let Some(chain) = devnet.recovery_chain() else { return Vec::new() };
        let recovery = |node: NodeUnderTest| {
            let has_stalled = devnet.unrecovered.contains(&node.name);
            chain.recovery(node, has_stalled)
        };
        devnet.nodes.into_iter().map(recovery).collect()
    }

    /// A node that breaks a rule needs no other to show it.
    fn focus(&mut self, finding: &Finding, session: &mut LiveSession) {
        if finding.mismatch.sides.iter().any(|side| side.breaks_rule) {
            self.setup.nodes.retain(|node| finding.dissenters.contains(&node.name));
        }
        if ![NO_SYNC, NO_RECOVERY, STOPS_FOLLOWING].iter().any(|it| finding.mismatch.cause.is(it)) {
            session.recoveries = RecoveryPolicy::Skipped;
        }
    }

    fn simplify(script: &Script, nth: usize) -> Option<Script> {
        crate::script::simplify::simplify(script, nth)
    }

    /// A fixture, if the case shows the same dissenters with no network at all.
    fn exports(&self, script: &Script, finding: &Finding) -> Result<Vec<Export>> {
        if script.padding.blocks() > 0 {
            return Ok(Vec::new());
        }
        let mut libraries = CaseReproducer::new(self.setup.comparison.clone());
        match libraries.try_input(&script.case)?.1.finding() {
            Some(offline) if offline.dissenters == finding.dissenters => {
                libraries.exports(&script.case, offline)
            }
            _ => Ok(Vec::new()),
        }
    }
}

fn count(counters: &mut Counters, report: &RunReport, nodes: &[String], is_valid: bool) {
    let is_decided = |node: &String| {
        let checks = [Check::ValidChains, Check::InvalidChains, Check::Liveness];
        let mut results = checks.into_iter().filter_map(|check| report.checked(node, check));
        !results.any(|result| matches!(result, ClientResult::Inconclusive(..)))
    };
    for node in nodes {
        counters.add(&["clients", node, "scripts"], 1);
        let counter = if is_decided(node) { "cases" } else { "undecided_scripts" };
        counters.add(&["clients", node, counter], 1);
    }
    let all_took_it = is_valid && nodes.iter().all(is_decided);
    counters.add(&["lanes", LANE, "valid_scripts"], all_took_it.into());
}
