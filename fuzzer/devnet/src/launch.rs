//! Runs a manifest's node command on loopback, in a folder of its own.

use crate::process::{self, Process, Spawn};
use crate::template::Values;
use crate::{Client, Limits};
use anyhow::{Context, Result, anyhow, bail};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};
use tempfile::TempDir;

const START_TIME: Duration = Duration::from_secs(90);
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// Another program can take a free port between its choice and the node's start.
const START_ATTEMPTS: usize = 3;

/// What a node's command can name.
pub(crate) struct Provisions<'a> {
    pub(crate) values: Values,
    /// Each with its placeholder. The node is ready once it listens on them all.
    pub(crate) ports: &'a [(&'a str, SocketAddr)],
    /// Each by its file name, whose stem is the placeholder for its path.
    pub(crate) files: &'a [(&'a str, &'a [u8])],
}

/// Dropping it kills the node, and removes its folder.
pub(crate) struct Launched {
    pub(crate) process: Process,
    _folder: TempDir,
}

/// Tries again while the ports that `start` chose turn out to be taken, or the node crashes. One
/// crash in hundreds of starts says nothing about any input, and must not end a campaign.
pub(crate) fn persist<T>(client: &Client, start: impl Fn() -> Result<T>) -> Result<T> {
    let may_pass = |error: String| error.contains("already in use") || error.contains("(signal");
    let mut started = start();
    for _ in 1..START_ATTEMPTS {
        if started.as_ref().is_err_and(|error| may_pass(error.to_string())) {
            started = start();
        }
    }
    started.with_context(|| format!("cannot start the {} node", client.name))
}

impl Launched {
    pub(crate) fn start(
        client: &Client,
        Provisions { mut values, ports, files }: Provisions,
        limits: Limits,
        scratch: &Path,
    ) -> Result<Self> {
        let launch = client.node.as_ref().context("its manifest has no node")?;
        fs::create_dir_all(scratch)?;
        let folder = tempfile::Builder::new()
            .prefix("dissent-node-")
            .tempdir_in(std::path::absolute(scratch)?)?;
        values = values.with("binary", client.values.fill(&launch.binary));
        values = values.with_path("dir", folder.path());
        values = values.with("name", folder.path().file_name().unwrap_or_default().display());
        for (name, address) in ports {
            values = values.with(name, address.port());
        }
        for (name, content) in files {
            let path = folder.path().join(name);
            fs::write(&path, content)?;
            values = values.with_path(name.split('.').next().unwrap_or(name), &path);
        }
        for (name, content) in &launch.files {
            fs::write(folder.path().join(name), values.fill(content))?;
        }
        let spawn = |command| {
            Ok::<_, anyhow::Error>(Spawn::new(&values.fill_all(command))?.in_folder(folder.path()))
        };
        launch.prepare.iter().try_for_each(|command| process::run(spawn(command)?))?;
        let command = spawn(&launch.command)?.stopped_by(values.fill_all(&launch.stop));
        let mut process = command.memory(limits.memory).start()?;
        ports.iter().try_for_each(|(_, address)| wait_until_listening(address, &mut process))?;
        Ok(Self { process, _folder: folder })
    }

    /// Waits up to `grace` to see whether the node has died or panicked, and says how.
    pub(crate) fn death(&mut self, grace: Duration) -> Option<String> {
        let death = self.process.death(grace).map(|death| death.to_string());
        death.or_else(|| self.process.survived_panic())
    }
}

pub(crate) fn listens(address: &SocketAddr) -> bool {
    TcpStream::connect_timeout(address, CONNECT_TIME).is_ok()
}

fn wait_until_listening(address: &SocketAddr, process: &mut Process) -> Result<()> {
    let mut waited = process.stopwatch();
    while !listens(address) {
        if let Some(death) = process.death(Duration::from_millis(10)) {
            bail!("it stopped ({}):\n{}", death.status, process.last_lines());
        }
        if waited.elapsed() > START_TIME {
            bail!(
                "it did not listen on {address} within {START_TIME:?}:\n{}",
                process.last_lines()
            );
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
