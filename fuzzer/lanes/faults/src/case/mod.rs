//! The lane's input: as intent, and sealed. Any value of these types can be played.

pub(crate) mod assembly;
pub(crate) mod chain;
pub(crate) mod condition;
pub(crate) mod mutate;
pub(crate) mod simplify;

use crate::action::Action;
use crate::cluster::timeline::EventLog;
use anyhow::Result;
use chain::FaultChain;
use condition::Condition;
use dissent_adapter::{Adapter, ClientError};
use dissent_chain::{Case, Fork};
use dissent_clients::{Client, Layer};
use dissent_oracle::Check;
use serde::{Deserialize, Serialize};

/// Steps count the case's blocks from 1, and 0 is genesis.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct FaultCase {
    pub layer: Layer,
    /// The consensus layer takes only its fork, since it makes its blocks by the clock.
    pub case: Case,
    /// How many empty blocks come before each of the case's.
    pub gaps: Vec<u16>,
    /// The block whose chain wins in the end. Without one, the highest valid block's does.
    pub head: Option<usize>,
    #[serde(rename = "plot")]
    pub schedule: FaultSchedule,
    /// The summary of its run, so that resuming need not run it again.
    pub summary: Option<u64>,
}

#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub struct FaultSchedule {
    pub nodes: Vec<String>,
    /// The nth node is played by the client that comes `n + client_offset` places into the list, which wraps around.
    #[serde(rename = "cast")]
    pub client_offset: u8,
    pub steps: Vec<ScheduleStep>,
    /// States to pass through, in order.
    pub waypoints: Vec<Condition>,
    /// Whether the healed phase also tries the cases that must be equivalent.
    pub equivalences: bool,
    /// Whether readers also name blocks by hash, on any branch.
    pub reads_by_hash: bool,
    /// In a scenario, the line of each step and then of each waypoint. Every step must then be
    /// possible, and every waypoint reached.
    pub lines: Vec<usize>,
    /// Of its last run.
    pub record: EventLog,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedFaultCase {
    pub fork: Fork,
    /// Present on the execution layer.
    pub chain: Option<FaultChain>,
    #[serde(rename = "plot")]
    pub schedule: FaultSchedule,
}

impl FaultCase {
    pub(crate) fn seal_chain(&self, executor: &mut dyn Adapter) -> Result<FaultChain, ClientError> {
        FaultChain::seal(&self.case, &self.gaps, self.head, executor)
    }
}

impl SealedFaultCase {
    /// How many nodes play it. The consensus layer has one.
    pub(crate) fn node_count(&self) -> usize {
        self.chain.as_ref().map_or(1, |_| self.schedule.nodes.len())
    }

    pub(crate) fn layer(&self) -> Layer {
        if self.chain.is_some() { Layer::Execution } else { Layer::Consensus }
    }

    /// Those that a client must have a result for.
    pub(crate) fn checks(&self, client: &Client) -> Vec<Check> {
        let mut checks = vec![Check::FaultSteps, Check::Healing];
        if self.layer() == Layer::Execution {
            checks.extend([Check::Twin, Check::ReadHistory]);
            checks.extend(client.for_faults().is_durable().then_some(Check::CleanStop));
            if self.schedule.equivalences {
                checks.extend([Check::TransactionOrder, Check::Delivery]);
            }
        }
        checks
    }
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScheduleStep {
    /// The learner picks the action, with this as its seed.
    Steered(u32),
    /// It is left out where it is not possible.
    Take(Action),
}
