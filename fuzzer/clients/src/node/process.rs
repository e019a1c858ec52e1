//! Runs a manifest's node command on loopback, in a folder of its own.

use super::clock::Clock;
use super::ports::{Addresses, free_addresses};
use crate::manifest::template::Placeholders;
use crate::manifest::{CommandLine, NodeRecipe};
use crate::{Client, listens};
use anyhow::{Context, Result, bail, ensure};
use dissent_process::child::{self, Process, Spawn};
use dissent_process::{Deadline, Limits, Timer, Wait, loopback};
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;
use tempfile::TempDir;

/// Another program can take a free port between its choice and the node's start.
const START_ATTEMPTS: usize = 3;
const PORT_TAKEN: &str = "already in use";

/// What a node's command can name.
pub(crate) struct LaunchVars<'a> {
    pub(crate) values: Placeholders,
    /// The placeholder of each port. The node is ready once it listens on all that it is given.
    pub(crate) port_names: [&'static str; 3],
    /// Those that the user chose.
    pub(crate) ports: [Option<u16>; 3],
    /// Each by its file name, whose stem is the placeholder for its path.
    pub(crate) files: &'a [(&'a str, &'a [u8])],
}

/// Dropping it kills the node, and removes its folder.
pub struct NodeProcess {
    process: Process,
    pub(crate) addresses: Addresses,
    setup: NodeSetup,
}

/// What came of asking a node to shut down.
pub enum StopOutcome {
    Clean,
    /// It died of the signal, as one does that has only just started.
    KilledBySignal,
    Crashed(String),
    Failed(String),
    /// It was still running at its deadline.
    Late(String),
}

/// A start that went wrong by the node's own doing.
#[derive(Debug, thiserror::Error)]
pub enum StartFailure {
    #[error("{0}")]
    Failed(String),
    #[error("it stopped ({status}):\n{panic}")]
    Panicked { status: ExitStatus, panic: String },
    #[error("{0}")]
    Late(String),
}

/// What outlasts a restart.
struct NodeSetup {
    name: String,
    recipe: NodeRecipe,
    values: Placeholders,
    port_names: [&'static str; 3],
    memory: u64,
    timer: Timer,
    clock: Option<Clock>,
    folder: TempDir,
}

impl NodeProcess {
    /// Tries again while a port turns out to be taken, or the node crashes. One crash in hundreds of
    /// starts says nothing about any input, and must not end a campaign.
    pub(crate) fn start(
        client: &Client,
        vars: &LaunchVars,
        limits: Limits,
        scratch: &Path,
    ) -> Result<Self> {
        let start = || {
            let addresses = free_addresses(vars.ports)?;
            let setup = NodeSetup::new(client, vars, limits, scratch)?;
            Ok(Self {
                process: setup.run(addresses, &setup.recipe.prepare, &[])?,
                addresses,
                setup,
            })
        };
        let started = retry(&[PORT_TAKEN, "(signal"], start);
        loopback::check()?;
        started.with_context(|| format!("cannot start the {} node", client.name))
    }

    /// Starts it again on its data. It needs new ports, since its old ones may have been taken meanwhile.
    /// Only a taken port is tried again: after a fault, one crash on starting is a finding.
    pub(crate) fn restart(&mut self, tuning: Option<&str>) -> Result<Addresses> {
        self.kill();
        // A scenario runs on any client, so a name that this one lacks stands for its first.
        let tunings = &self.setup.recipe.tunings;
        let arguments = tuning.and_then(|name| tunings.get(name).or(tunings.values().next()));
        (self.process, self.addresses) = retry(&[PORT_TAKEN], || {
            let addresses = free_addresses([None; 3])?;
            Ok((self.setup.run(addresses, &[], arguments.map_or(&[], Vec::as_slice))?, addresses))
        })?;
        Ok(self.addresses)
    }

    pub fn timer(&self) -> &Timer {
        &self.setup.timer
    }

    pub fn last_lines(&self) -> String {
        self.process.last_lines()
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Asks it to shut down, and kills it if it takes too long.
    pub fn stop(&mut self) -> StopOutcome {
        self.process.terminate();
        let deadline = self.setup.timer.deadline(Wait::Stop);
        let (death, budget) = (self.process.death_by(&deadline), deadline.budget());
        self.kill();
        match death {
            Some(death) if death.is_orderly_after_sigterm() => StopOutcome::Clean,
            Some(death) if death.is_by_sigterm() => StopOutcome::KilledBySignal,
            Some(death) if death.is_crash() => StopOutcome::Crashed(self.process.describe(&death)),
            Some(death) => StopOutcome::Failed(format!("{death}\n{}", self.process.last_lines())),
            None => StopOutcome::Late(format!("it was still running after {budget:?}")),
        }
    }

    pub fn set_paused(&self, paused: bool) {
        self.process.set_paused(paused);
    }

    /// Sets how far its clock is ahead. Says whether its clock can be moved.
    pub fn skew(&self, seconds: i32) -> Result<bool> {
        self.setup.clock.as_ref().map_or(Ok(false), |clock| clock.set(seconds).map(|()| true))
    }

    /// After a dropped connection: gives the node time to finish dying, and says how it did.
    pub fn await_death(&mut self, wait: Wait) -> Option<String> {
        self.process.death_by(&self.setup.timer.deadline(wait));
        self.death(Duration::ZERO)
    }

    /// Waits up to `grace` to see whether the node has died or panicked, and says how.
    pub fn death(&mut self, grace: Duration) -> Option<String> {
        let death = self.process.death(grace).map(|death| self.process.describe(&death));
        death.or_else(|| self.process.log.survived_panic())
    }
}

impl NodeSetup {
    fn new(client: &Client, vars: &LaunchVars, limits: Limits, scratch: &Path) -> Result<Self> {
        let recipe = client.node.clone().context("its manifest has no node")?;
        ensure!(
            !recipe.quirks.needs_network_namespace || loopback::is_the_only_network()?,
            "it cannot turn discovery off, so it runs only in a network namespace"
        );
        fs::create_dir_all(scratch)?;
        let folder = TempDir::with_prefix_in("dissent-node-", std::path::absolute(scratch)?)?;
        let mut values = vars.values.clone().with("binary", client.values.fill(&recipe.binary));
        values = values.with_path("dir", folder.path()).with("memory_mib", limits.memory >> 20);
        values = values.with("name", folder.path().file_name().unwrap_or_default().display());
        for (name, content) in vars.files {
            let path = folder.path().join(name);
            fs::write(&path, content)?;
            values = values.with_path(name.split('.').next().unwrap_or(name), &path);
        }
        let needs_clock = client.is_under_faults && !recipe.own_clock;
        let clock = needs_clock.then(|| Clock::install(folder.path())).transpose()?;
        let (name, timer, port_names) =
            (client.name.clone(), client.timer(limits), vars.port_names);
        Ok(Self { name, recipe, values, port_names, memory: limits.memory, timer, clock, folder })
    }

    fn run(&self, at: Addresses, prepare: &[CommandLine], arguments: &[String]) -> Result<Process> {
        loopback::check()?;
        let (recipe, folder) = (&self.recipe, self.folder.path());
        let ports = self.port_names.iter().zip(at);
        let values = ports.fold(self.values.clone(), |all, (name, at)| all.with(name, at.port()));
        for (name, content) in &recipe.files {
            fs::write(folder.join(name), values.fill(content))?;
        }
        let spawn = |line| {
            Spawn::new(&values.fill_all(line)).map(|it| it.in_folder(folder).node_of(&self.name))
        };
        prepare.iter().try_for_each(|line| child::run(spawn(line)?))?;
        let line = [&recipe.command, arguments].concat();
        let command = spawn(&line)?.stopped_by(values.fill_all(&recipe.stop));
        let command = self.clock.iter().fold(command, |command, clock| clock.apply_to(command));
        let mut process = command.memory(self.memory).start()?;
        self.timer.watch(process.id());
        let deadline = self.timer.deadline(Wait::Start);
        let words = || line.iter().chain(recipe.files.values());
        let is_given = |name: &str| words().any(|word| word.contains(&format!("{{{name}}}")));
        for (_, at) in self.port_names.iter().zip(&at).rev().filter(|(name, _)| is_given(name)) {
            wait_for_port(at, &mut process, &deadline)?;
        }
        loopback::check_now()?;
        // A node may live on without one of its ports, while whatever took that answers there.
        let log = process.last_lines();
        ensure!(!log.contains(PORT_TAKEN), "{log}");
        Ok(process)
    }
}

/// Tries again after an error that has one of these texts.
fn retry<T>(texts: &[&str], start: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 1..START_ATTEMPTS {
        match start() {
            Err(error) if texts.iter().any(|text| error.to_string().contains(text)) => {}
            started => return started,
        }
    }
    start()
}

fn wait_for_port(address: &SocketAddr, process: &mut Process, deadline: &Deadline) -> Result<()> {
    while !listens(address) {
        if let Some(death) = process.death(Duration::from_millis(10)) {
            let (status, log) = (death.status, process.last_lines());
            // The log then ends in a stack, which does not say what went wrong.
            if let Some(panic) = death.reason.filter(|reason| reason.starts_with("panic")) {
                bail!(StartFailure::Panicked { status, panic });
            }
            bail!(StartFailure::Failed(format!("it stopped ({status}):\n{log}")));
        }
        if deadline.has_passed() {
            let late = format!("it did not listen on {address} within {:?}", deadline.budget());
            bail!(StartFailure::Late(format!("{late}:\n{}", process.last_lines())));
        }
    }
    Ok(())
}
