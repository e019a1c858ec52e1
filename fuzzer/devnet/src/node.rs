//! A client running as a real process, on loopback, with a folder and keys of its own.

use crate::process::{self, Death, Process, Spawn};
use crate::{Client, Limits, genesis_json};
use alloy_primitives::{B256, hex};
use anyhow::{Context, Result, bail};
use dissent_chain::Genesis;
use secp256k1::{PublicKey, SECP256K1, SecretKey, rand};
use serde::{Deserialize, Serialize};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};
use tempfile::TempDir;

const START_TIME: Duration = Duration::from_secs(90);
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
#[derive(Clone, Debug)]
pub struct Endpoints {
    pub p2p: SocketAddr,
    pub public_key: PublicKey,
    pub http: SocketAddr,
    pub engine: SocketAddr,
    pub jwt_secret: B256,
}

/// Dropping it kills the node and removes its folder.
pub struct Node {
    pub endpoints: Endpoints,
    process: Process,
    _folder: TempDir,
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
        let folder =
            tempfile::Builder::new().prefix("node-").tempdir_in(std::path::absolute(scratch)?)?;
        let node_key = SecretKey::new(&mut rand::thread_rng());
        let endpoints = choose_endpoints(ports, &node_key)?;
        let mut values = client.values.clone().with("binary", client.values.fill(&launch.binary));
        values = values.with_path("dir", folder.path()).with("chain_id", genesis.chain_id);
        for (name, address) in [
            ("p2p_port", endpoints.p2p),
            ("http_port", endpoints.http),
            ("engine_port", endpoints.engine),
        ] {
            values = values.with(name, address.port());
        }
        let standard_files = [
            ("genesis", genesis_json(genesis).to_string()),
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
        let process = spawn(&launch.command)?.memory(limits.memory).start()?;
        let mut node = Self { endpoints, process, _folder: folder };
        node.wait_until_listening()?;
        Ok(node)
    }

    fn wait_until_listening(&mut self) -> Result<()> {
        let deadline = Instant::now() + START_TIME;
        for address in [self.endpoints.engine, self.endpoints.http, self.endpoints.p2p] {
            while TcpStream::connect(address).is_err() {
                if let Some(death) = self.process.death(Duration::from_millis(10)) {
                    bail!("it stopped ({}):\n{}", death.status, self.process.last_lines());
                }
                if Instant::now() > deadline {
                    bail!(
                        "it did not listen on {address} within {START_TIME:?}:\n{}",
                        self.process.last_lines()
                    );
                }
            }
        }
        Ok(())
    }

    /// Waits up to `grace` to see whether the node has died.
    pub fn death(&mut self, grace: Duration) -> Option<Death> {
        self.process.death(grace)
    }

    pub fn last_lines(&self) -> String {
        self.process.last_lines()
    }
}

fn choose_endpoints(ports: Ports, node_key: &SecretKey) -> Result<Endpoints> {
    // Each is held until all are chosen, so that they differ.
    let held = [reserve(ports.p2p)?, reserve(ports.http)?, reserve(ports.engine)?];
    Ok(Endpoints {
        p2p: held[0].local_addr()?,
        http: held[1].local_addr()?,
        engine: held[2].local_addr()?,
        public_key: node_key.public_key(SECP256K1),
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
