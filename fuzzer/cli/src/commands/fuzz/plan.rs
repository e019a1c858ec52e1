//! Works out which lanes run, on which clients and fork, and refuses a plan that compares nothing.

use super::options::{LaneName, NO_SEEDS, Options};
use crate::faults::FaultsSetup;
use crate::roster::Roster;
use crate::seeds::Seeds;
use crate::unchecked::{self, Unchecked};
use anyhow::{Result, bail};
use dissent_beacon::BeaconJudge;
use dissent_chain::Fork;
use dissent_devnet::{Client, Layer};
use dissent_devp2p::Devp2pJudge;
use dissent_engine::supervisor::{Campaign, LanePlan, Summary, session};
use dissent_engine::{OutFolder, Shelf};
use dissent_evm::EvmJudge;
use dissent_faults::FaultJudge;
use dissent_oracle::bad_input;
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

const DEFAULT_TIME: Duration = Duration::from_secs(600);
/// About how many evm cases run in the time of one script.
const CASES_PER_SCRIPT: u64 = 100;
const CASES_PER_BEACON_SCRIPT: u64 = 1_000;
const CASES_PER_DRILL: u64 = 10_000;

#[derive(Serialize, Deserialize)]
pub(crate) enum WorkerSetup {
    Evm(Box<dissent_evm::Setup>, Seeds),
    Devp2p(Box<dissent_devp2p::Setup>, Seeds),
    Beacon(Box<dissent_beacon::Setup>, Seeds),
    Faults(Box<FaultsSetup>, Seeds),
}

pub(crate) struct Plan {
    pub(crate) options: Options,
    pub(crate) roster: Roster,
    pub(crate) fork: Fork,
    pub(crate) seed: u64,
    pub(crate) out: OutFolder,
    pub(crate) evm: Option<dissent_evm::Setup>,
    pub(crate) devp2p: Option<dissent_devp2p::Setup>,
    pub(crate) beacon: Option<dissent_beacon::Setup>,
    pub(crate) faults: Option<FaultsSetup>,
    seeds: Seeds,
}

impl Plan {
    pub(crate) fn new(options: Options) -> Result<Self> {
        let seeds = match &options.seeds {
            None => Seeds::Bundled,
            Some(word) if word == Path::new(NO_SEEDS) => Seeds::None,
            Some(folder) => Seeds::Under(folder.clone()),
        };
        let has_live_scenario = seeds.load()?.has_live_scenario;
        let roster = Roster::with_attached(
            &options.clients,
            options.attach_flags.clients(&options.attach)?,
            options.sealer.as_deref(),
            options.baseline.as_deref(),
        )?;
        let fork = options.fork.or_else(|| roster.newest_shared_fork());
        let fork = fork.ok_or_else(|| {
            bad_input("the clients share no fork; `dissent clients list` shows each one's")
        })?;
        if !roster.sealer.knows(fork) {
            return Err(bad_input(format!(
                "{} cannot seal {fork}; change --fork or --sealer",
                roster.sealer.name
            )));
        }
        let out = OutFolder(options.out.clone().unwrap_or("dissent-out".into()));

        let evm = Some(roster.evm_setup(Some(fork), options.limits()))
            .filter(|setup| setup.clients.len() > 1);
        let devp2p = dissent_devp2p::Setup {
            ports: options.ports.clone(),
            ..roster.devp2p_setup(Some(fork), options.limits(), &out.scratch())
        };
        let wanted = |lane| options.lane.is_empty() || options.lane.contains(&lane);
        let evm = evm.filter(|_| wanted(LaneName::Evm));
        let devp2p =
            Some(devp2p).filter(|setup| !setup.nodes.is_empty() && wanted(LaneName::Devp2p));
        let beacon = roster.beacon_setup(Some(fork), options.limits(), &out.scratch())?;
        let beacon = beacon.filter(|_| wanted(LaneName::Beacon));
        let wants_faults = options.lane.contains(&LaneName::Faults)
            || options.lane.is_empty() && has_live_scenario;
        let faults =
            wants_faults.then(|| roster.faults_setup(Some(fork), options.limits(), &out.scratch()));
        let faults = faults.transpose()?.filter(|setup| !setup.lane.nodes.is_empty());
        // Small enough to survive any reader of JSON.
        let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let plan = Self { options, roster, fork, seed, out, evm, devp2p, beacon, faults, seeds };
        plan.check().map(|()| plan)
    }

    fn check(&self) -> Result<()> {
        let (fork, lanes) = (self.fork, &self.options.lane);
        let was_asked_for = |(client, _): &(String, String)| {
            self.roster.named || client.ends_with(dissent_devnet::ATTACHED)
        };
        if let Some((client, why)) = self.left_out().into_iter().find(was_asked_for) {
            bail!("{client} would run nothing: {why}; leave it out, or change --fork or --lane");
        }
        if let Some(client) = self
            .options
            .ports
            .keys()
            .find(|name| self.roster.everyone().all(|client| client.name != **name))
        {
            return Err(bad_input(format!(
                "the configuration gives ports for {client:?}, which is not among the clients"
            )));
        }
        if lanes.contains(&LaneName::Devp2p) && self.devp2p.is_none() {
            return Err(bad_input(format!(
                "the devp2p lane needs a released fork from Paris on, and a client with a node that knows {fork}"
            )));
        }
        if lanes.contains(&LaneName::Beacon) && self.beacon.is_none() {
            return Err(bad_input(format!(
                "the beacon lane needs a consensus client that knows {fork}; name one, as in --clients lodestar"
            )));
        }
        if lanes.contains(&LaneName::Faults) && self.faults.is_none() {
            return Err(bad_input(format!(
                "the faults lane needs a released fork from Paris on, and a node that dissent starts and that knows {fork}"
            )));
        }
        let is_idle = self.devp2p.is_none() && self.beacon.is_none() && self.faults.is_none();
        if self.evm.is_none() && (lanes.contains(&LaneName::Evm) || is_idle) {
            let sealer = &self.roster.sealer.name;
            return Err(bad_input(format!(
                "there is no client to compare {sealer} with at {fork}; name one, as in --clients {sealer},geth"
            )));
        }
        Ok(())
    }

    /// Each lane, with the clients that it holds against each other.
    pub(crate) fn lanes(&self) -> Vec<(&'static str, Vec<&str>)> {
        fn names<'a>(clients: impl IntoIterator<Item = &'a Client>) -> Vec<&'a str> {
            clients.into_iter().map(|client| client.name.as_str()).collect()
        }
        let sealer = self.roster.sealer.name.as_str();
        let sealed_for = |mut names: Vec<_>| {
            names.retain(|&name| name != sealer);
            [vec![sealer], names].concat()
        };
        let evm = self.evm.iter().map(|setup| (dissent_evm::LANE, names(&setup.clients)));
        let devp2p =
            self.devp2p.iter().map(|setup| (dissent_devp2p::LANE, sealed_for(names(&setup.nodes))));
        let beacon = self.beacon.iter().map(|setup| {
            (dissent_beacon::LANE, names([&setup.spec].into_iter().chain(setup.subjects())))
        });
        let faults = self
            .faults
            .iter()
            .map(|setup| (dissent_faults::LANE, sealed_for(names(setup.clients()))));
        evm.chain(devp2p).chain(beacon).chain(faults).collect()
    }

    /// The chosen clients that no lane runs, each with the reason.
    pub(crate) fn left_out(&self) -> Vec<(String, String)> {
        let running = self.lanes().into_iter().flat_map(|(_, clients)| clients);
        let running: Vec<_> = running.chain([self.roster.sealer.name.as_str()]).collect();
        let idle =
            self.roster.chosen.iter().filter(|client| !running.contains(&client.name.as_str()));
        let why = |knows| {
            if knows {
                "it has no part in these lanes".into()
            } else {
                format!("it does not know {}", self.fork)
            }
        };
        idle.map(|client| (client.name.clone(), why(client.knows(self.fork)))).collect()
    }

    pub(crate) fn unchecked(&self, summary: &Summary) -> Vec<Unchecked> {
        let mut unchecked = unchecked::mostly_escaped(&summary.results);
        for (lane, clients) in self.lanes() {
            let has_run = |client: &str| {
                let own = summary.results_by_lane.get(lane).and_then(|it| it.clients.get(client));
                own.is_some_and(|own| own.checks.values().any(|counts| counts.decided() > 0))
            };
            // The first is what the others are held against.
            for client in clients.into_iter().skip(1).filter(|client| !has_run(client)) {
                if unchecked.iter().all(|it| it.client != client) {
                    let reason =
                        format!("ran no case in the {lane} lane; give the campaign more time");
                    unchecked.push(Unchecked { client: client.into(), reason });
                }
            }
        }
        unchecked.extend(super::accounts::unchecked(&summary.accounts));
        unchecked
    }

    pub(crate) fn time(&self) -> Option<Duration> {
        self.options.time.map(|time| time.0).or(self
            .options
            .cases
            .is_none()
            .then_some(DEFAULT_TIME))
    }

    pub(crate) fn campaign(&self) -> Result<Campaign> {
        let cases = self.options.cases.map(NonZeroU64::get);
        let share = |ratio| {
            cases.map(|cases| if self.evm.is_some() { cases.div_ceil(ratio) } else { cases })
        };
        let mut lanes = Vec::new();
        if let Some(setup) = self.evm.clone() {
            let for_worker =
                to_raw_value(&WorkerSetup::Evm(setup.clone().into(), self.seeds.clone()))?;
            let workers = self.options.cores.map_or(1, NonZeroU64::get).try_into()?;
            lanes.push(LanePlan {
                name: dissent_evm::LANE,
                clients: self.roster.versions(Layer::Execution),
                setups: vec![for_worker; workers],
                launched: workers > 1,
                opens: Shelf::<EvmJudge>::opens,
                input_as_json: Shelf::<EvmJudge>::input_as_json,
                cases,
                judge: Box::new(move || session(EvmJudge::new(setup.clone()), setup.rules)),
            });
        }
        if let Some(setup) = self.devp2p.clone() {
            // A campaign with a number of cases has to repeat, which takes a single worker.
            let setups = setup.for_workers(self.evm.is_none() && cases.is_none()).into_iter();
            let for_worker =
                |setup| to_raw_value(&WorkerSetup::Devp2p(Box::new(setup), self.seeds.clone()));
            lanes.push(LanePlan {
                name: dissent_devp2p::LANE,
                clients: self.roster.versions(Layer::Execution),
                setups: setups.map(for_worker).collect::<Result<_, _>>()?,
                launched: false,
                opens: Shelf::<Devp2pJudge>::opens,
                input_as_json: Shelf::<Devp2pJudge>::input_as_json,
                cases: share(CASES_PER_SCRIPT),
                judge: Box::new(move || session(Devp2pJudge::new(setup.clone()), setup.evm.rules)),
            });
        }
        if let Some(setup) = self.beacon.clone() {
            let setups = setup.for_workers();
            let workers = setups.len() as u64;
            let for_worker =
                |setup| to_raw_value(&WorkerSetup::Beacon(Box::new(setup), self.seeds.clone()));
            let mut clients = self.roster.versions(Layer::Consensus);
            let engine = (setup.engine.name.clone(), setup.engine.version.clone());
            clients.extend((!setup.nodes.is_empty()).then_some(engine));
            lanes.push(LanePlan {
                name: dissent_beacon::LANE,
                clients,
                setups: setups.into_iter().map(for_worker).collect::<Result<_, _>>()?,
                launched: false,
                opens: Shelf::<BeaconJudge>::opens,
                input_as_json: Shelf::<BeaconJudge>::input_as_json,
                cases: share(CASES_PER_BEACON_SCRIPT).map(|cases| cases.max(workers)),
                judge: Box::new(move || session(BeaconJudge::new(setup.clone()), setup.rules)),
            });
        }
        if let Some(setup) = self.faults.clone() {
            let setups = setup.lane.for_workers();
            let workers = setups.len() as u64;
            let for_worker = |lane| {
                to_raw_value(&WorkerSetup::Faults(
                    FaultsSetup { lane, ..setup.clone() }.into(),
                    self.seeds.clone(),
                ))
            };
            let engine = setup.beacon.iter().filter(|it| !it.nodes.is_empty()).map(|it| &it.engine);
            let clients = setup.clients().chain(engine).chain([&self.roster.sealer]);
            lanes.push(LanePlan {
                name: dissent_faults::LANE,
                clients: clients
                    .map(|client| (client.name.clone(), client.version.clone()))
                    .collect(),
                setups: setups.into_iter().map(for_worker).collect::<Result<_, _>>()?,
                launched: false,
                opens: Shelf::<FaultJudge>::opens,
                input_as_json: Shelf::<FaultJudge>::input_as_json,
                cases: share(CASES_PER_DRILL).map(|cases| cases.max(workers)),
                judge: Box::new(move || session(setup.judge(), setup.lane.evm.rules)),
            });
        }
        let program = std::env::current_exe()?.display().to_string();
        Ok(Campaign {
            out: self.out.clone(),
            seed: self.seed,
            time: self.time(),
            limits: self.options.limits(),
            rules: self.roster.rules.clone(),
            worker_command: vec![program.clone(), "worker".into()],
            launcher_command: vec![program, "launcher".into()],
            link: self.options.link()?,
            lanes,
        })
    }
}
