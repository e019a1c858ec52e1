//! Works out which lanes run, on which clients and fork, and refuses a plan that compares nothing.

use super::options::{NO_SEEDS, Options};
use crate::lanes;
use crate::lanes::entry::{AnySetup, LaneEntry, WorkerShare};
use crate::seeds::Seeds;
use crate::selection::{cannot_reach_out, needing_a_namespace, select_clients};
use crate::unchecked::{self, Unchecked};
use anyhow::{Result, bail};
use dissent_chain::Fork;
use dissent_clients::Client;
use dissent_engine::OutFolder;
use dissent_engine::supervisor::{Campaign, Summary};
use dissent_registration::{ClientSelection, LaneRegistration, LaneRequest};
use dissent_util::bad_input;
use serde_json::value::to_raw_value;
use std::any::Any;
use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

const DEFAULT_TIME: Duration = Duration::from_secs(600);

pub(crate) struct Plan {
    pub(crate) options: Options,
    pub(crate) selection: ClientSelection,
    pub(crate) fork: Fork,
    pub(crate) seed: u64,
    pub(crate) out: OutFolder,
    /// The lanes that run.
    pub(crate) setups: Vec<(&'static LaneEntry, Box<dyn AnySetup>)>,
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
        let selection = select_clients(
            &options.clients,
            options.attach_flags.clients(&options.attach)?,
            options.sealer.as_deref(),
            options.baseline.as_deref(),
        )?;
        let is_linked = options.listen.is_some() || options.join.is_some();
        if let Some(isolated) = needing_a_namespace(&selection).filter(|_| is_linked) {
            return Err(cannot_reach_out(isolated, "another campaign"));
        }
        let fork = options.fork.or_else(|| selection.newest_shared_fork());
        let fork = fork.ok_or_else(|| {
            bad_input("the clients share no fork; `dissent clients list` shows each one's")
        })?;
        if !selection.sealer.knows(fork) {
            return Err(bad_input(format!(
                "{} cannot seal {fork}; change --fork or --sealer",
                selection.sealer.name
            )));
        }
        let out = OutFolder(options.out.clone().unwrap_or("dissent-out".into()));

        let (scratch, limits, ports) = (&out.scratch(), options.limits(), options.ports.clone());
        let (request, is_alone) =
            (LaneRequest::new(&selection, Some(fork), scratch), options.lane.len() == 1);
        let request = LaneRequest { limits, ports, is_alone, ..request };
        let is_wanted = |lane: &&LaneEntry| match options.lane.is_empty() {
            true => !lane.info.needs_scenario || has_live_scenario,
            false => options.lane.iter().any(|asked| asked.0.name == lane.name),
        };
        let set_up = |lane: &'static LaneEntry| Some((lane, (lane.setup)(&request).ok()?));
        let mut setups: Vec<_> = lanes::all().filter(is_wanted).filter_map(set_up).collect();
        setups.retain(|(_, setup)| setup.has_work());
        // Small enough to survive any reader of JSON.
        let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let plan = Self { options, selection, fork, seed, out, setups, seeds };
        plan.check().map(|()| plan)
    }

    fn check(&self) -> Result<()> {
        for client @ Client { name, .. } in &self.selection.chosen {
            let was_asked_for = self.selection.named || name.ends_with(dissent_clients::ATTACHED);
            // Drafts move faster than the lists of clients in scripts do.
            let was_asked_for = was_asked_for && client.why_other_draft(self.fork).is_none();
            if let Some(why) = self.why_left_out(client).filter(|_| was_asked_for) {
                bail!("{name} would run nothing: {why}; leave it out, or change --fork or --lane");
            }
        }
        let is_absent = |name: &&String| self.selection.everyone().all(|it| it.name != **name);
        if let Some(client) = self.options.ports.keys().find(is_absent) {
            return Err(bad_input(format!(
                "the configuration gives ports for {client:?}, which is not among the clients"
            )));
        }
        let runs = |lane: &&LaneEntry| self.setups.iter().any(|(own, _)| own.name == lane.name);
        let missing = self.options.lane.iter().map(|asked| asked.0).find(|lane| !runs(lane));
        match missing.or(lanes::all().next().filter(|_| self.setups.is_empty())) {
            Some(lane) => {
                let skipped = self.of_other_drafts();
                let skipped = skipped.map(|(name, why)| format!("\n  skipping {name}: {why}"));
                let needs = (lane.info.needs)(self.fork, &self.selection.sealer.name);
                Err(bad_input(needs + &skipped.collect::<String>()))
            }
            None => Ok(()),
        }
    }

    /// The names of the clients that are skipped for their draft, each with the reason.
    fn of_other_drafts(&self) -> impl Iterator<Item = (&String, String)> {
        let chosen = self.selection.chosen.iter();
        chosen.filter_map(|it| Some((&it.name, it.why_other_draft(self.fork)?)))
    }

    /// For benchmarks, which change what a user cannot.
    pub(crate) fn setup_mut<S: LaneRegistration>(&mut self) -> Option<&mut S> {
        self.setups.iter_mut().find_map(|(_, setup)| (&mut **setup as &mut dyn Any).downcast_mut())
    }

    /// Each lane, with the clients that it holds against each other.
    pub(crate) fn lanes(&self) -> Vec<(&'static str, Vec<&str>)> {
        let names = |clients: Vec<_>| clients.into_iter().map(|it: &Client| &*it.name).collect();
        self.setups.iter().map(|(lane, it)| (lane.name, names(it.compared_clients()))).collect()
    }

    /// Why no lane runs a client, if none does.
    pub(crate) fn why_left_out(&self, client: &Client) -> Option<String> {
        let runs = self.lanes().iter().any(|(_, clients)| clients.contains(&client.name.as_str()));
        let why =
            || client.why_unknown(self.fork).unwrap_or("it has no part in these lanes".into());
        (!runs && client.name != self.selection.sealer.name).then(why)
    }

    pub(crate) fn unchecked(&self, summary: &Summary) -> Vec<Unchecked> {
        let mut unchecked = unchecked::mostly_inconclusive(&summary.results);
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
        unchecked.extend(super::triage_summary::unchecked(&summary.triage));
        unchecked
    }

    pub(crate) fn time(&self) -> Option<Duration> {
        let Options { time, cases, .. } = self.options;
        time.map(|time| time.0).or(cases.is_none().then_some(DEFAULT_TIME))
    }

    pub(crate) fn campaign(&self) -> Result<Campaign> {
        let cases = self.options.cases.map(NonZeroU64::get);
        let cores = self.options.cores.map_or(1, NonZeroU64::get).try_into()?;
        let is_busy = self.setups.iter().any(|(lane, _)| lane.info.is_cpu_bound);
        // A campaign with a number of cases has to repeat, which takes a single worker.
        let (has_spare_core, seeds) = (!is_busy && cases.is_none(), &*to_raw_value(&self.seeds)?);
        let plan = |(lane, setup): &(&LaneEntry, Box<dyn AnySetup>)| {
            let cases =
                cases.map(|it| if is_busy { it.div_ceil(lane.info.cases_per_input) } else { it });
            setup.plan(&self.selection, WorkerShare { cores, has_spare_core, cases, seeds })
        };
        let mut lanes: Vec<_> = self.setups.iter().map(plan).collect::<Result<_>>()?;
        // A replay that names a client which runs nothing cannot pass.
        for (skipped, _) in self.of_other_drafts() {
            lanes.iter_mut().for_each(|lane| drop(lane.clients.remove(skipped)));
        }
        let sealer = &self.selection.sealer.name;
        let program = std::env::current_exe()?.display().to_string();
        Ok(Campaign {
            out: self.out.clone(),
            seed: self.seed,
            time: self.time(),
            limits: self.options.limits(),
            rules: self.selection.rules.clone(),
            sealer_of_draft: self.fork.is_experimental().then(|| sealer.clone()),
            worker_command: vec![program, "worker".into()],

            link: self.options.link()?,
            lanes,
        })
    }
}
