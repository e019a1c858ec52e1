//! A client running as a real process, on loopback, with a folder and keys of its own.

use crate::launch::{self, Launched, Provisions, listens};
use crate::{Client, Limits, Timer, attach, genesis_json};
use alloy_primitives::{B256, B512, hex};
use anyhow::{Result, bail};
use dissent_chain::Genesis;
use secp256k1::{SECP256K1, SecretKey, rand};
use serde::{Deserialize, Serialize};
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

/// No public network has it. The chain id stays that of the case, since its transactions are signed.
pub const NETWORK_ID: u64 = 3_477_368;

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
    Started(Box<Launched>),
    Attached { _turn: fs::File, timer: Timer },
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
            let timer = Timer::of(client, limits);
            attach::listening_process(endpoints.p2p)
                .into_iter()
                .for_each(|pid| timer.watch_pid(pid));
            let hold = Hold::Attached { _turn: attach::take_turn(&endpoints)?, timer };
            let mut addresses = [endpoints.engine, endpoints.http, endpoints.p2p].into_iter();
            if let Some(address) = addresses.find(|address| !listens(address)) {
                bail!(
                    "{} does not listen on {address}; start it, or correct the address",
                    client.name
                );
            }
            return Ok(Self { endpoints, hold });
        }
        launch::persist(client, || Self::launch(client, genesis, ports, limits, scratch))
    }

    fn launch(
        client: &Client,
        genesis: &Genesis,
        ports: Ports,
        limits: Limits,
        scratch: &Path,
    ) -> Result<Self> {
        let node_key = SecretKey::new(&mut rand::thread_rng());
        let [p2p, http, engine] = launch::addresses([ports.p2p, ports.http, ports.engine])?;
        let endpoints = Endpoints {
            p2p,
            http,
            engine,
            node_id: B512::from_slice(
                &node_key.public_key(SECP256K1).serialize_uncompressed()[1..],
            ),
            jwt_secret: rand::random::<[u8; 32]>().into(),
        };
        let (key, secret) =
            (hex::encode(node_key.secret_bytes()), hex::encode(endpoints.jwt_secret));
        let values = client.values.clone().with("chain_id", genesis.chain_id);
        let genesis = genesis_json(genesis);
        let provisions = Provisions {
            values: values.with("network_id", NETWORK_ID).with("node_key_hex", &key),
            ports: &listeners([p2p, http, engine]),
            files: &[
                ("genesis", genesis.as_ref()),
                ("node_key", key.as_ref()),
                ("jwt_secret", secret.as_ref()),
            ],
        };
        Ok(Self {
            endpoints,
            hold: Hold::Started(Launched::start(client, provisions, limits, scratch)?.into()),
        })
    }

    /// The source of every deadline for this node. A clone stays right across restarts.
    pub fn timer(&self) -> &Timer {
        match &self.hold {
            Hold::Started(node) => node.timer(),
            Hold::Attached { timer, .. } => timer,
        }
    }

    /// After a dropped connection: gives the node time to finish dying, and says how it did.
    pub fn await_death(&mut self) -> Option<String> {
        match &mut self.hold {
            Hold::Started(node) => node.await_death(),
            Hold::Attached { .. } => self.death(Duration::ZERO),
        }
    }

    /// Its process, to be disturbed.
    pub fn launched(&mut self) -> Result<&mut Launched> {
        match &mut self.hold {
            Hold::Started(node) => Ok(node),
            Hold::Attached { .. } => bail!("dissent does not disturb a node that it did not start"),
        }
    }

    /// Starts it again on its data, with new ports, and with one of its manifest's tunings.
    pub fn restart(&mut self, tuning: Option<&str>) -> Result<()> {
        let launched = self.launched()?;
        let addresses =
            launch::on_free_ports(|addresses| launched.restart(&listeners(addresses), tuning))?;
        [self.endpoints.p2p, self.endpoints.http, self.endpoints.engine] = addresses;
        Ok(())
    }

    /// Waits up to `grace` to see whether the node has died or panicked, and says how.
    pub fn death(&mut self, grace: Duration) -> Option<String> {
        match &mut self.hold {
            Hold::Started(node) => node.death(grace),
            Hold::Attached { .. } => {
                (!self.endpoints.is_up()).then(|| "it stopped listening; see its own log".into())
            }
        }
    }

    pub fn last_lines(&self) -> String {
        match &self.hold {
            Hold::Started(node) => node.process.last_lines(),
            Hold::Attached { .. } => "check its enode, and that it has room for peers".into(),
        }
    }
}

fn listeners([p2p, http, engine]: [SocketAddr; 3]) -> [(&'static str, SocketAddr); 3] {
    [("engine_port", engine), ("http_port", http), ("p2p_port", p2p)]
}

impl Endpoints {
    pub(crate) fn is_up(&self) -> bool {
        listens(&self.engine)
    }
}
