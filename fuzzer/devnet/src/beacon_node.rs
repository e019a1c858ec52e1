//! A consensus client running as a real process, beside an execution node.

use crate::launch::{self, Launched, Provisions};
use crate::{Client, Endpoints, Limits, Timer};
use alloy_primitives::{Bytes, hex};
use anyhow::Result;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

#[derive(Deserialize)]
pub struct BeaconGenesis {
    /// In SSZ.
    pub state: Bytes,
    /// In YAML.
    pub config: String,
}

/// Dropping it kills the node, and removes its folder.
pub struct BeaconNode {
    pub p2p: SocketAddr,
    pub http: SocketAddr,
    pub metrics: SocketAddr,
    /// For each verdict on gossip, the metrics that count it: a name, and then any label.
    pub verdicts: BTreeMap<String, Vec<String>>,
    pub launched: Launched,
}

impl BeaconNode {
    /// Returns once the node accepts connections on each of its ports.
    pub fn start(
        client: &Client,
        genesis: &BeaconGenesis,
        engine: &Endpoints,
        limits: Limits,
        scratch: &Path,
    ) -> Result<Self> {
        launch::persist(client, || {
            let [p2p, http, metrics] = launch::addresses([None; 3])?;
            let secret = hex::encode(engine.jwt_secret);
            let provisions = Provisions {
                values: client
                    .values
                    .clone()
                    .with("engine_url", format!("http://{}", engine.engine)),
                ports: &listeners([p2p, http, metrics]),
                files: &[
                    ("genesis.ssz", &genesis.state),
                    ("config.yaml", genesis.config.as_ref()),
                    ("jwt_secret", secret.as_ref()),
                ],
            };
            let launched = Launched::start(client, provisions, limits, scratch)?;
            let verdicts = client.node.iter().flat_map(|node| node.verdicts.clone()).collect();
            Ok(Self { p2p, http, metrics, verdicts, launched })
        })
    }

    /// Starts it again on its data, with new ports, and with one of its manifest's tunings.
    pub fn restart(&mut self, tuning: Option<&str>) -> Result<()> {
        [self.p2p, self.http, self.metrics] = launch::on_free_ports(|addresses| {
            self.launched.restart(&listeners(addresses), tuning)
        })?;
        Ok(())
    }

    /// Waits up to `grace` to see whether the node has died or panicked, and says how.
    pub fn death(&mut self, grace: Duration) -> Option<String> {
        self.launched.death(grace)
    }

    pub fn last_lines(&self) -> String {
        self.launched.process.last_lines()
    }

    pub fn timer(&self) -> &Timer {
        self.launched.timer()
    }
}

fn listeners([p2p, http, metrics]: [SocketAddr; 3]) -> [(&'static str, SocketAddr); 3] {
    [("http_port", http), ("metrics_port", metrics), ("p2p_port", p2p)]
}
