//! Runs a manifest's node command on loopback, in a folder of its own.

use crate::clock::Clock;
use crate::manifest::{Command, Launch};
use crate::process::{self, Process, Spawn};
use crate::template::Values;
use crate::{Client, Deadline, Limits, Timer, Wait, loopback};
use anyhow::{Context, Result, anyhow, bail};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs, io};
use tempfile::TempDir;

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// Another program can take a free port between its choice and the node's start.
const START_ATTEMPTS: usize = 3;
const PORT_TAKEN: &str = "already in use";

/// Each with its placeholder. The node is ready once it listens on them all.
pub(crate) type Listeners<'a> = &'a [(&'a str, SocketAddr)];

/// What a node's command can name.
pub(crate) struct Provisions<'a> {
    pub(crate) values: Values,
    pub(crate) ports: Listeners<'a>,
    /// Each by its file name, whose stem is the placeholder for its path.
    pub(crate) files: &'a [(&'a str, &'a [u8])],
}

/// Dropping it kills the node, and removes its folder.
pub struct Launched {
    pub(crate) process: Process,
    home: Home,
}

/// What came of asking a node to shut down.
pub enum Stop {
    Clean,
    /// It died of the signal, as one does that has only just started.
    Unheard,
    Crashed(String),
    Failed(String),
    /// It was still running at its deadline.
    Late(String),
}

/// A start that went wrong by the node's own doing.
#[derive(Debug)]
pub enum StartFailure {
    Failed(String),
    Late(String),
}

impl fmt::Display for StartFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Failed(says) | Self::Late(says)) = self;
        f.write_str(says)
    }
}

impl std::error::Error for StartFailure {}

/// What outlasts a restart.
struct Home {
    name: String,
    launch: Launch,
    values: Values,
    memory: u64,
    timer: Timer,
    clock: Option<Clock>,
    folder: TempDir,
}

/// Tries again while the ports that `start` chose turn out to be taken, or the node crashes. One
/// crash in hundreds of starts says nothing about any input, and must not end a campaign.
pub(crate) fn persist<T>(client: &Client, start: impl Fn() -> Result<T>) -> Result<T> {
    let may_pass = |error: String| error.contains(PORT_TAKEN) || error.contains("(signal");
    let mut started = start();
    for _ in 1..START_ATTEMPTS {
        if started.as_ref().is_err_and(|error| may_pass(error.to_string())) {
            started = start();
        }
    }
    loopback::unless_stopped(
        started.with_context(|| format!("cannot start the {} node", client.name)),
    )
}

impl Launched {
    pub(crate) fn start(
        client: &Client,
        provisions: Provisions,
        limits: Limits,
        scratch: &Path,
    ) -> Result<Self> {
        let launch = client.node.clone().context("its manifest has no node")?;
        fs::create_dir_all(scratch)?;
        let folder = tempfile::Builder::new()
            .prefix("dissent-node-")
            .tempdir_in(std::path::absolute(scratch)?)?;
        let Provisions { mut values, ports, files } = provisions;
        values = values.with("binary", client.values.fill(&launch.binary));
        values = values.with_path("dir", folder.path());
        values = values.with("name", folder.path().file_name().unwrap_or_default().display());
        for (name, content) in files {
            let path = folder.path().join(name);
            fs::write(&path, content)?;
            values = values.with_path(name.split('.').next().unwrap_or(name), &path);
        }
        let clock =
            (client.is_disturbed && !launch.own_clock).then(|| Clock::install(folder.path()));
        let home = Home {
            name: client.name.clone(),
            launch,
            values,
            memory: limits.memory,
            timer: Timer::of(client, limits),
            clock: clock.transpose()?,
            folder,
        };
        Ok(Self { process: home.run(ports, &home.launch.prepare, &[])?, home })
    }

    /// Starts it again on its data. It needs new ports, since its old ones may have been taken meanwhile.
    pub(crate) fn restart(&mut self, ports: Listeners, tuning: Option<&str>) -> Result<()> {
        self.kill();
        // A scenario runs on any client, so a name that this one lacks stands for its first.
        let tunings = &self.home.launch.tunings;
        let arguments = tuning.and_then(|name| tunings.get(name).or(tunings.values().next()));
        self.process = self.home.run(ports, &[], arguments.map_or(&[], Vec::as_slice))?;
        Ok(())
    }

    pub fn timer(&self) -> &Timer {
        &self.home.timer
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Asks it to shut down, and kills it if it takes too long.
    pub fn stop(&mut self) -> Stop {
        self.process.terminate();
        let deadline = self.home.timer.deadline(Wait::Stop);
        let death = self.process.death_by(&deadline);
        self.kill();
        match death {
            Some(death) if death.status.success() => Stop::Clean,
            Some(death) if death.status.signal() == Some(libc::SIGTERM) => Stop::Unheard,
            Some(death) if death.is_crash() => Stop::Crashed(death.to_string()),
            Some(death) => Stop::Failed(format!("{death}\n{}", self.process.last_lines())),
            None => Stop::Late(format!("it was still running after {:?}", deadline.budget())),
        }
    }

    pub fn set_paused(&self, paused: bool) {
        self.process.set_paused(paused);
    }

    /// Sets how far its clock is ahead. Says whether its clock can be moved.
    pub fn skew(&self, seconds: i32) -> Result<bool> {
        self.home.clock.as_ref().map_or(Ok(false), |clock| clock.set(seconds).map(|()| true))
    }

    /// After a dropped connection: gives the node time to finish dying, and says how it did.
    pub fn await_death(&mut self) -> Option<String> {
        self.process.death_by(&self.home.timer.deadline(Wait::Exit));
        self.death(Duration::ZERO)
    }

    /// Waits up to `grace` to see whether the node has died or panicked, and says how.
    pub(crate) fn death(&mut self, grace: Duration) -> Option<String> {
        let death = self.process.death(grace).map(|death| death.to_string());
        death.or_else(|| self.process.survived_panic())
    }
}

impl Home {
    fn run(&self, ports: Listeners, prepare: &[Command], arguments: &[String]) -> Result<Process> {
        loopback::check()?;
        let Self { launch, folder, .. } = self;
        let values = ports
            .iter()
            .fold(self.values.clone(), |values, (name, at)| values.with(name, at.port()));
        for (name, content) in &launch.files {
            fs::write(folder.path().join(name), values.fill(content))?;
        }
        let spawn = |command| {
            anyhow::Ok(
                Spawn::new(&values.fill_all(command))?.in_folder(folder.path()).node_of(&self.name),
            )
        };
        prepare.iter().try_for_each(|command| process::run(spawn(command)?))?;
        let words = [&launch.command, arguments].concat();
        let command = spawn(&words)?.stopped_by(values.fill_all(&launch.stop));
        let command = self.clock.iter().fold(command, |command, clock| clock.govern(command));
        let mut process = command.memory(self.memory).start()?;
        self.timer.watch(&process);
        let deadline = self.timer.deadline(Wait::Start);
        ports.iter().try_for_each(|(_, at)| wait_until_listening(at, &mut process, &deadline))?;
        loopback::check_now()?;
        // A node may live on without one of its ports, while whatever took that answers there.
        let said = process.last_lines();
        if said.contains(PORT_TAKEN) {
            bail!("{said}");
        }
        Ok(process)
    }
}

/// Tries again only for a port that was taken. After a fault, one crash on starting is a finding.
pub(crate) fn on_free_ports(
    mut restart: impl FnMut([SocketAddr; 3]) -> Result<()>,
) -> Result<[SocketAddr; 3]> {
    let mut attempts = 1..START_ATTEMPTS;
    loop {
        let chosen = addresses([None; 3])?;
        match restart(chosen) {
            Err(error) if error.to_string().contains(PORT_TAKEN) && attempts.next().is_some() => {}
            started => return started.map(|()| chosen),
        }
    }
}

pub(crate) fn listens(address: &SocketAddr) -> bool {
    TcpStream::connect_timeout(address, CONNECT_TIME).is_ok()
}

fn wait_until_listening(
    address: &SocketAddr,
    process: &mut Process,
    deadline: &Deadline,
) -> Result<()> {
    while !listens(address) {
        if let Some(death) = process.death(Duration::from_millis(10)) {
            bail!(StartFailure::Failed(format!(
                "it stopped ({}):\n{}",
                death.status,
                process.last_lines()
            )));
        }
        if deadline.has_passed() {
            bail!(StartFailure::Late(format!(
                "it did not listen on {address} within {:?}:\n{}",
                deadline.budget(),
                process.last_lines()
            )));
        }
    }
    Ok(())
}

/// Finds free ports for those that are not given.
pub(crate) fn addresses(ports: [Option<u16>; 3]) -> Result<[SocketAddr; 3]> {
    // Each is held until all are chosen, so that they differ.
    let held = [reserve(ports[0])?, reserve(ports[1])?, reserve(ports[2])?];
    Ok([held[0].local_addr()?, held[1].local_addr()?, held[2].local_addr()?])
}

fn reserve(port: Option<u16>) -> Result<TcpListener> {
    let bind = || -> io::Result<_> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0)))?;
        // Some nodes open a UDP socket too, even with discovery off.
        UdpSocket::bind(listener.local_addr()?)?;
        Ok(listener)
    };
    bind().map_err(|error| match port {
        Some(port) => anyhow!("port {port} cannot be used: {error}; stop what holds it, or leave it out of the configuration"),
        None => anyhow!("no free port on loopback: {error}"),
    })
}
