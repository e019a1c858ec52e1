//! A consensus client running as a real process, beside an execution node.

use super::process::LaunchVars;
use crate::{Client, NodeProcess};
use alloy_primitives::{B256, Bytes, hex};
use anyhow::Result;
use dissent_process::Limits;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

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
    /// For each refusal of gossip, the metrics that count it: a name, and then any label.
    pub verdicts: BTreeMap<String, Vec<String>>,
    pub launched: NodeProcess,
}

impl BeaconNode {
    /// Returns once the node accepts connections on each of its ports.
    pub fn start(
        client: &Client,
        genesis: &BeaconGenesis,
        engine: SocketAddr,
        jwt_secret: B256,
        limits: Limits,
        scratch: &Path,
    ) -> Result<Self> {
        let (url, secret) = (format!("http://{engine}"), hex::encode(jwt_secret));
        let verdicts: BTreeMap<_, _> =
            client.node.iter().flat_map(|it| it.verdicts.clone()).collect();
        let vars = LaunchVars {
            values: client.values.clone().with("engine_url", url),
            port_names: ["p2p_port", "metrics_port", "http_port"],
            ports: [None; 3],
            files: &[
                ("genesis.ssz", &genesis.state),
                ("config.yaml", genesis.config.as_ref()),
                ("jwt_secret", secret.as_ref()),
            ],
        };
        let launched = NodeProcess::start(client, &vars, limits, scratch)?;
        let [p2p, metrics, http] = launched.addresses;
        Ok(Self { p2p, http, metrics, verdicts, launched })
    }

    /// Starts it again on its data, with new ports, and with one of its manifest's tunings.
    pub fn restart(&mut self, tuning: Option<&str>) -> Result<()> {
        [self.p2p, self.metrics, self.http] = self.launched.restart(tuning)?;
        Ok(())
    }
}
