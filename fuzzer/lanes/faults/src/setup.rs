//! Which nodes the lane runs on.

use dissent_beacon_node::BeaconDevnetSetup;
use dissent_clients::{Client, Layer};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const LANE: &str = "faults";

/// A consensus fault case's parties: the beacon node, and the execution node beside it.
pub(crate) const BEACON_ROLES: [&str; 2] = ["node", "engine"];

pub(crate) const ENGINE: usize = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FaultsSetup {
    /// The sealer, the fork, the rules, and the adapters that a chain runs on before any node sees it.
    pub comparison: dissent_diff::ComparisonSetup,
    /// Of both layers.
    pub nodes: Vec<Client>,
    /// Present if there is a beacon node.
    pub beacon: Option<BeaconDevnetSetup>,
    /// Where the nodes' folders go.
    pub scratch: PathBuf,
    /// Without it, steps are picked uniformly.
    pub steered: bool,
}

impl FaultsSetup {
    pub(crate) fn nodes_of(&self, layer: Layer) -> impl Iterator<Item = &Client> {
        self.nodes.iter().filter(move |node| node.layer == layer)
    }
}
