//! Joins the faults lane to the live lanes whose nodes it disturbs.

use anyhow::Context;
use dissent_devnet::Client;
use dissent_faults::{FaultJudge, Stages};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FaultsSetup {
    pub(crate) lane: dissent_faults::Setup,
    pub(crate) beacon: Option<dissent_beacon::Setup>,
}

impl FaultsSetup {
    pub(crate) fn stages(&self) -> Stages {
        let beacon = self.beacon.clone();
        Arc::new(move |set| match set.chain {
            Some(_) => dissent_devp2p::stage(set),
            None => dissent_beacon::stage(beacon.as_ref().context("there is no beacon node")?, set),
        })
    }

    /// The nodes, and the specification if it judges one of them.
    pub(crate) fn clients(&self) -> impl Iterator<Item = &Client> {
        let spec =
            self.beacon.iter().filter(|setup| !setup.nodes.is_empty()).map(|setup| &setup.spec);
        self.lane.nodes.iter().chain(spec)
    }

    pub(crate) fn judge(&self) -> FaultJudge {
        FaultJudge::new(self.lane.clone(), self.stages())
    }
}
