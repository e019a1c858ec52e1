//! The clients and limits that a devnet is started with.

use dissent_clients::Client;
use dissent_process::Limits;
use dissent_registration::LaneRequest;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// What every devnet has beside its beacon node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BeaconDevnetSetup {
    /// The one that its mismatches belong to.
    pub lane: String,
    /// The executable specification.
    pub spec: Client,
    /// The execution node that each beacon node is paired with.
    pub engine: Client,
    /// Seals the execution payloads.
    pub sealer: Client,
    pub limits: Limits,
    pub scratch: PathBuf,
}

impl BeaconDevnetSetup {
    /// Nothing, without the specification.
    pub fn new(lane: &str, request: &LaneRequest) -> Option<Self> {
        Some(Self {
            lane: lane.into(),
            spec: request.specification()?,
            engine: request.selection.engine.clone()?,
            sealer: request.selection.sealer.clone(),
            limits: request.limits,
            scratch: request.scratch.into(),
        })
    }
}
