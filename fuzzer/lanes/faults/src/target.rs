//! Seals a fault case, takes its steps on new nodes, and leaves them to heal.

use crate::cluster::checks::CheckLog;
use crate::cluster::config::ClusterConfig;
use crate::cluster::interface::Cluster;
use crate::cluster::network::Network;
use crate::cluster::timeline::{EventLog, Timeline};
use crate::cluster::{beacon, execution};
use crate::nemesis::{Nemesis, NemesisState};
use crate::{FaultCase, FaultSchedule, FaultsSetup, LANE, SealedFaultCase};
use anyhow::Result;
use dissent_clients::{Client, Layer};
use dissent_diff::{ClientHandle, ClientSet, ComparisonSetup};
use dissent_live::{
    Abort, Checked, ClusterLifetime, LiveReproducer, LiveSession, LiveTarget, Needs, Played,
    Prepared, Purpose, Recovery,
};
use dissent_oracle::{
    Check, ClientResult, Fact, InconclusiveReason, Reproducer, RunReport, VoteResult, bare_name,
};
use dissent_process::{Timer, Wait};
use dissent_util::{Counters, Format};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Whether a kill costs a node its state is a matter of timing, as is much else here.
const TRIES: usize = 5;
/// A beacon node lives by the clock, so its start can fail by chance. After these, another ends a campaign.
const FAILED_STARTS_IN_A_ROW: u32 = 2;

pub type FaultsReproducer = LiveReproducer<FaultsTarget>;

pub struct FaultsTarget {
    setup: Arc<FaultsSetup>,
    /// The sealer first.
    libraries: ClientSet,
    /// That of the last fault case, if it had nodes.
    network: Option<Network>,
    pub(crate) nemesis_state: NemesisState,
    /// By a beacon node's name, since its last good start.
    failed_starts: BTreeMap<String, u32>,
}

/// Running nodes, which are gone once a step has ended the fault case.
pub struct FaultRun {
    cluster: Option<Box<dyn Cluster>>,
    config: ClusterConfig,
}

impl FaultsTarget {
    /// Each node goes to the client that last played it, or to another release of that, in whatever
    /// order the clients are named now. Otherwise the clients take turns.
    fn node_clients(&self, input: &SealedFaultCase) -> Vec<Client> {
        let eligible = eligible_clients(&self.setup, input);
        let same_client = |name: &String| {
            let releases = eligible.iter().filter(|it| bare_name(&it.name) == bare_name(name));
            releases.min_by_key(|it| it.name != *name).copied().cloned()
        };
        let recorded: Option<Vec<_>> =
            input.schedule.record.node_clients.iter().map(same_client).collect();
        recorded.filter(|clients| clients.len() == input.node_count()).unwrap_or_else(|| {
            let in_turn = eligible.into_iter().cycle().skip(input.schedule.client_offset.into());
            in_turn.take(input.node_count()).cloned().collect()
        })
    }

    fn without_nodes(&self, input: &SealedFaultCase) -> RunReport {
        let mut report = RunReport::default();
        for client in &self.setup.nodes {
            let why = match input.layer() {
                _ if input.node_count() == 0 => "the fault case has no nodes".into(),
                layer if layer == client.layer => format!("its node does not know {}", input.fork),
                Layer::Execution => "the fault case needs an execution node".into(),
                Layer::Consensus => "the fault case needs a beacon node".into(),
            };
            report.note(&client.name, Check::FaultSteps, ClientResult::out_of_scope(why));
        }
        report
    }

    fn sealer(&self) -> &str {
        &self.setup.comparison.sealer().name
    }
}

impl LiveTarget for FaultsTarget {
    type Setup = FaultsSetup;
    type Input = FaultCase;
    type Sealed = SealedFaultCase;
    type Cluster = FaultRun;
    type Config = ClusterConfig;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-drill", version: 2 };
    const LIFETIME: ClusterLifetime = ClusterLifetime::OneInput;
    const MAX_PENDING: usize = 4;
    const STORED_TRIES: usize = TRIES;

    fn new(setup: &FaultsSetup) -> Self {
        let ComparisonSetup { clients, limits, rules, .. } = &setup.comparison;
        let has_node = |client: &&Client| setup.nodes.iter().any(|node| node.name == client.name);
        let clients = clients[..1].iter().chain(clients[1..].iter().filter(has_node));
        let handles = clients.map(|client| ClientHandle::in_own_process(client, *limits)).collect();
        let libraries = ClientSet::new(handles, rules.clone());
        let setup = Arc::new(setup.clone());
        Self {
            setup,
            libraries,
            network: None,
            nemesis_state: NemesisState::default(),
            failed_starts: BTreeMap::new(),
        }
    }

    fn seal(
        &mut self,
        input: &mut FaultCase,
        _: Option<&FaultRun>,
        session: &mut LiveSession,
    ) -> Result<(SealedFaultCase, Prepared<ClusterConfig>)> {
        (self.nemesis_state, input.summary) = Default::default();
        let schedule = FaultSchedule { record: EventLog::default(), ..input.schedule.clone() };
        let mut sealed =
            SealedFaultCase { fork: input.case.schedule.last(), chain: None, schedule };
        if input.layer == Layer::Execution {
            match input.seal_chain(&mut *self.libraries.handles[0].adapter) {
                Ok(chain) => sealed.chain = Some(chain),
                Err(error) => {
                    let facts = [(Fact::Fork, sealed.fork.into())].into();
                    let mismatch = dissent_clients::failure(error, LANE, self.sealer(), facts)?;
                    let vote = self.setup.comparison.rules.judge(mismatch);
                    let report = RunReport::of(Check::Sealing, None::<&str>, vote);
                    return Ok((sealed, Prepared::without_nodes(report)));
                }
            }
        }
        self.prepare(&mut sealed, None, session).map(|prepared| (sealed, prepared))
    }

    fn prepare(
        &mut self,
        input: &mut SealedFaultCase,
        _: Option<&FaultRun>,
        session: &mut LiveSession,
    ) -> Result<Prepared<ClusterConfig>> {
        let node_clients = self.node_clients(input);
        input.schedule.record = EventLog::default();
        if node_clients.is_empty() {
            return Ok(Prepared::without_nodes(self.without_nodes(input)));
        }
        let checks = CheckLog::new(self.setup.comparison.rules.clone(), input.fork);
        for client in &node_clients {
            checks.plan(&client.name, input.checks(client));
        }
        // If the clients' libraries differ on the chain, no fault is to blame, and their account is sharper.
        if let Some(chain) = &input.chain {
            let vote = self.libraries.compare_all(&chain.without_network())?;
            if vote != VoteResult::Agreed {
                session.counters.add(&["lanes", LANE, "settled_without_nodes"], 1);
                let mut report = checks.report(InconclusiveReason::LibrariesDiffer);
                report.record_vote(Check::Sealing, [self.sealer()], vote);
                return Ok(Prepared::without_nodes(report));
            }
        }
        let network = Network::new(Timeline::new(node_clients.iter().map(|it| it.name.clone())));
        Ok(Prepared::on(Needs::NewNodes(ClusterConfig {
            fork: input.fork,
            node_clients,
            chain: input.chain.clone().map(Arc::new),
            network: self.network.insert(network).clone(),
            checks,
            equivalences: input.schedule.equivalences,
            reads_by_hash: input.schedule.reads_by_hash,
            setup: self.setup.clone(),
            cancel: session.cancel.clone(),
        })))
    }

    fn start(
        &mut self,
        config: ClusterConfig,
        session: &mut LiveSession,
    ) -> Result<Result<FaultRun, RunReport>> {
        let started = match &config.chain {
            Some(chain) => execution::start(&config, chain),
            None => beacon::start(&config),
        };
        let name = config.node_clients[0].name.clone();
        let failed = self.failed_starts.remove(&name).unwrap_or(0);
        let may_fail = config.chain.is_none() && session.purpose == Purpose::Fuzzing;
        match started {
            Ok(cluster) => Ok(Ok(FaultRun { cluster: Some(cluster), config })),
            Err(Abort::Error(error)) if may_fail && failed < FAILED_STARTS_IN_A_ROW => {
                let reason = InconclusiveReason::HarnessError;
                let mut report = RunReport::default();
                report.note(
                    &name,
                    Check::FaultSteps,
                    ClientResult::Inconclusive(reason, Some(format!("{error:#}"))),
                );
                self.failed_starts.insert(name, failed + 1);
                Ok(Err(report))
            }
            Err(abort) => conclude(&config, Err(abort), &mut session.counters).map(Err),
        }
    }

    /// The report comes with the healed phase, unless a step ends the fault case.
    fn play(
        &mut self,
        run: &mut FaultRun,
        input: &mut SealedFaultCase,
        session: &mut LiveSession,
    ) -> Result<Played> {
        let (config, schedule) = (&run.config, &mut input.schedule);
        let cluster = run.cluster.as_deref_mut().expect("it is played once");
        self.nemesis_state = NemesisState::default();
        let taken =
            Nemesis { cluster, config, schedule, session, state: &mut self.nemesis_state }.run();
        if taken.is_ok() {
            for client in &config.node_clients {
                config.checks.note(&client.name, Check::FaultSteps, [Ok(())])?;
            }
            return Ok(Played::default());
        }
        run.cluster.take().into_iter().for_each(|mut it| session.counters.merge(&it.counters()));
        let report = conclude(config, taken, &mut session.counters)?;
        Ok(Played { report, ..Played::default() })
    }

    fn write_back(&self, sealed: &mut SealedFaultCase, input: Option<&mut FaultCase>) {
        self.network.iter().for_each(|it| sealed.schedule.record = it.lock().timeline.record());
        input.into_iter().for_each(|input| input.schedule.clone_from(&sealed.schedule));
    }

    /// A node may take minutes to heal, so the next fault case waits for it only a little.
    fn final_checks(&mut self, FaultRun { cluster, config }: FaultRun) -> Vec<Recovery> {
        let Some(mut cluster) = cluster else { return Vec::new() };
        let checks = config.checks.clone();
        let grace = Timer::new(self.setup.comparison.limits).budget(Wait::Rpc);
        let check = move |counters: &mut Counters| {
            config.network.heal();
            let healed = cluster.recover_and_check();
            counters.merge(&cluster.counters());
            conclude(&config, healed, counters)
        };
        let unfinished = move |counters: &mut Counters| {
            counters.add(&["lanes", LANE, "unchecked"], 1);
            checks.report(InconclusiveReason::Interrupted)
        };

        vec![Recovery { check: Box::new(check), unfinished: Box::new(unfinished), grace }]
    }

    /// A beacon node lives by the clock, so load would only make it fail for other reasons.
    fn may_need_load(input: &SealedFaultCase) -> bool {
        input.chain.is_some()
    }

    fn simplify(input: &FaultCase, nth: usize) -> Option<FaultCase> {
        crate::case::simplify::simplify(input, nth)
    }
}

/// The clients that can play a fault case.
fn eligible_clients<'a>(setup: &'a FaultsSetup, input: &SealedFaultCase) -> Vec<&'a Client> {
    let knows = |client: &&Client| match &input.chain {
        Some(chain) => client.knows_all(&chain.genesis.schedule),
        None => client.knows(input.fork),
    };
    setup.nodes_of(input.layer()).filter(knows).collect()
}

fn conclude(config: &ClusterConfig, end: Checked, counters: &mut Counters) -> Result<RunReport> {
    let mut report = config.checks.report(match end {
        Ok(()) => InconclusiveReason::CutShort,
        Err(Abort::Violation(mismatch) | Abort::Recoverable(_, mismatch)) => {
            config.checks.note_violation(Check::FaultSteps, *mismatch);
            InconclusiveReason::CutShort
        }
        Err(Abort::Inconclusive(reason)) => {
            counters.add(
                &["lanes", LANE, "unchecked"],
                (reason == InconclusiveReason::Interrupted).into(),
            );
            reason
        }
        Err(Abort::Error(error)) => return Err(error),
    });
    if config.chain.is_some() {
        report.note(&config.setup.comparison.sealer().name, Check::Sealing, ClientResult::Passed);
    }
    let has_healed =
        |it: &Client| report.checked(&it.name, Check::Healing) == Some(&ClientResult::Passed);
    counters.add(&["lanes", LANE, "healed"], config.node_clients.iter().all(has_healed).into());
    counters.add(&["lanes", LANE, "messages"], config.network.messages());
    for name in report.clients() {
        let is_decided = !matches!(report.result(name), Some(ClientResult::Inconclusive(..)));
        counters.add(&["clients", name, "cases"], is_decided.into());
    }
    Ok(report)
}

/// Plays a fault case for each way to assign its nodes to the clients, up to the first finding. Gives
/// the last run's timeline too.
pub fn try_each_client(
    setup: &FaultsSetup,
    input: &FaultCase,
) -> Result<(RunReport, FaultsReproducer)> {
    let mut reproducer = FaultsReproducer::new(setup.clone());
    let (mut sealed, mut tried) = reproducer.try_input(input)?;
    let mut report = RunReport::default();
    for nth in 0..eligible_clients(setup, &sealed).len().max(1) {
        if nth > 0 {
            sealed.schedule.client_offset = sealed.schedule.client_offset.wrapping_add(1);
            sealed.schedule.record = EventLog::default();
            tried = reproducer.replay(std::slice::from_ref(&sealed))?;
        }
        report.merge(std::mem::take(&mut tried));
        if report.is_finding() {
            break;
        }
    }
    Ok((report, reproducer))
}
