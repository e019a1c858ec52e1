//! A client running as a real process, on loopback, with a folder and keys of its own.

use crate::process::{self, Process, Spawn};
use crate::{Client, Limits, attach, genesis_json};
use alloy_primitives::{B256, B512, hex};
use anyhow::{Context, Result, bail};
use dissent_chain::Genesis;
use secp256k1::{SECP256K1, SecretKey, rand};
use serde::{Deserialize, Serialize};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};
use tempfile::TempDir;

const START_TIME: Duration = Duration::from_secs(90);
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// Another program can take a free port between its choice and the node's start.
const START_ATTEMPTS: usize = 3;

/// Ports that the user chose. For the others, free ones are found.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ports {
    pub p2p: Option<u16>,
    pub http: Option<u16>,
    pub engine: Option<u16>,
}

/// How to reach a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoints {
    pub p2p: SocketAddr,
    /// Its public key.
    pub node_id: B512,
    pub http: SocketAddr,
    pub engine: SocketAddr,
    pub jwt_secret: B256,
}

/// Dropping it kills a node that dissent started, and removes its folder.
pub struct Node {
    pub endpoints: Endpoints,
    hold: Hold,
}

enum Hold {
    Started { process: Process, _folder: TempDir },
    Attached { _turn: fs::File },
}

impl Node {
    /// Returns once the node accepts connections on each of its ports.
    pub fn start(
        client: &Client,
        genesis: &Genesis,
        ports: Ports,
        limits: Limits,
        scratch: &Path,
    ) -> Result<Self> {
        if let Some(endpoints) = client.attached.clone() {
            let hold = Hold::Attached { _turn: attach::take_turn(&endpoints)? };
            let mut addresses = [endpoints.engine, endpoints.http, endpoints.p2p].into_iter();
            if let Some(address) = addresses.find(|address| !listens(address)) {
                bail!(
                    "{} does not listen on {address}; start it, or correct the address",
                    client.name
                );
            }
            return Ok(Self { endpoints, hold });
        }
        let mut attempts = 1;
        loop {
            match Self::launch(client, genesis, ports, limits, scratch) {
                Err(error)
                    if attempts < START_ATTEMPTS
                        && error.to_string().contains("already in use") =>
                {
                    attempts += 1
                }
                started => {
                    return started
                        .with_context(|| format!("cannot start the {} node", client.name));
                }
            }
        }
    }

    fn launch(
        client: &Client,
        genesis: &Genesis,
        ports: Ports,
        limits: Limits,
        scratch: &Path,
    ) -> Result<Self> {
        let launch = client.node.as_ref().context("its manifest has no node")?;
        fs::create_dir_all(scratch)?;
        let folder = tempfile::Builder::new()
            .prefix("dissent-node-")
            .tempdir_in(std::path::absolute(scratch)?)?;
        let node_key = SecretKey::new(&mut rand::thread_rng());
        let endpoints = choose_endpoints(ports, &node_key)?;
        let mut values = client.values.clone().with("binary", client.values.fill(&launch.binary));
        values = values.with_path("dir", folder.path()).with("chain_id", genesis.chain_id);
        values = values.with("name", folder.path().file_name().unwrap_or_default().display());
        for (name, address) in [
            ("p2p_port", endpoints.p2p),
            ("http_port", endpoints.http),
            ("engine_port", endpoints.engine),
        ] {
            values = values.with(name, address.port());
        }
        values = values.with("node_key_hex", hex::encode(node_key.secret_bytes()));
        let standard_files = [
            ("genesis", genesis_json(genesis)),
            ("node_key", hex::encode(node_key.secret_bytes())),
            ("jwt_secret", hex::encode(endpoints.jwt_secret)),
        ];
        for (name, content) in standard_files {
            let path = folder.path().join(name);
            fs::write(&path, content)?;
            values = values.with_path(name, &path);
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
        wait_until_listening(&endpoints, &mut process)?;
        Ok(Self { endpoints, hold: Hold::Started { process, _folder: folder } })
    }

    /// Waits up to `grace` to see whether the node has died or panicked, and says how.
    pub fn death(&mut self, grace: Duration) -> Option<String> {
        match &mut self.hold {
            Hold::Started { process, .. } => process
                .death(grace)
                .map(|death| death.to_string())
                .or_else(|| process.survived_panic()),
            Hold::Attached { .. } => {
                (!self.endpoints.is_up()).then(|| "it stopped listening; see its own log".into())
            }
        }
    }

    pub fn last_lines(&self) -> String {
        match &self.hold {
            Hold::Started { process, .. } => process.last_lines(),
            Hold::Attached { .. } => "check its enode, and that it has room for peers".into(),
        }
    }
}

impl Endpoints {
    pub(crate) fn is_up(&self) -> bool {
        listens(&self.engine)
    }
}

fn listens(address: &SocketAddr) -> bool {
    TcpStream::connect_timeout(address, CONNECT_TIME).is_ok()
}

fn wait_until_listening(endpoints: &Endpoints, process: &mut Process) -> Result<()> {
    let deadline = Instant::now() + START_TIME;
    for address in [endpoints.engine, endpoints.http, endpoints.p2p] {
        while !listens(&address) {
            if let Some(death) = process.death(Duration::from_millis(10)) {
                bail!("it stopped ({}):\n{}", death.status, process.last_lines());
            }
            if Instant::now() > deadline {
                bail!(
                    "it did not listen on {address} within {START_TIME:?}:\n{}",
                    process.last_lines()
                );
            }
        }
    }
    Ok(())
}

fn choose_endpoints(ports: Ports, node_key: &SecretKey) -> Result<Endpoints> {
    // Each is held until all are chosen, so that they differ.
    let held = [reserve(ports.p2p)?, reserve(ports.http)?, reserve(ports.engine)?];
    Ok(Endpoints {
        p2p: held[0].local_addr()?,
        http: held[1].local_addr()?,
        engine: held[2].local_addr()?,
        node_id: B512::from_slice(&node_key.public_key(SECP256K1).serialize_uncompressed()[1..]),
        jwt_secret: rand::random::<[u8; 32]>().into(),
    })
}

fn reserve(port: Option<u16>) -> Result<TcpListener> {
    let bind = || -> io::Result<_> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0)))?;
        // Some nodes open a UDP socket too, even with discovery off.
        UdpSocket::bind(listener.local_addr()?)?;
        Ok(listener)
    };
    bind().map_err(|error| match port {
        Some(port) => anyhow::anyhow!("port {port} cannot be used: {error}; stop what holds it, or leave it out of the configuration"),
        None => anyhow::anyhow!("no free port on loopback: {error}"),
    })
}
