//! The lane's input: as intent, and sealed. Any value of these types can be played.

use crate::{Chain, Condition, Filter, Party, Record};
use dissent_chain::{Case, Fork};
use dissent_devnet::{Client, Layer};
use dissent_oracle::Check;
use serde::{Deserialize, Serialize};

/// Steps count the case's blocks from 1, and 0 is genesis.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Drill {
    pub layer: Layer,
    /// The consensus layer takes only its fork, since it makes its blocks by the clock.
    pub case: Case,
    /// How many empty blocks come before each of the case's.
    pub gaps: Vec<u16>,
    /// The block whose chain wins in the end. Without one, the highest valid block's does.
    pub head: Option<usize>,
    pub plot: Plot,
    /// The summary of its run, so that resuming need not run it again.
    pub summary: Option<u64>,
}

#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub struct Plot {
    pub nodes: Vec<String>,
    /// The nth node is played by the client that comes `n + cast` places into the list, which wraps around.
    pub cast: u8,
    pub steps: Vec<Step>,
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
    pub record: Record,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedDrill {
    pub fork: Fork,
    /// Present on the execution layer.
    pub chain: Option<Chain>,
    pub plot: Plot,
}

impl SealedDrill {
    /// How many nodes play it. The consensus layer has one.
    pub(crate) fn seats(&self) -> usize {
        self.chain.as_ref().map_or(1, |_| self.plot.nodes.len())
    }

    pub(crate) fn layer(&self) -> Layer {
        if self.chain.is_some() { Layer::Execution } else { Layer::Consensus }
    }

    /// What the healed phase owes a client.
    pub(crate) fn healed_checks(&self, client: &Client) -> Vec<Check> {
        let mut checks = vec![Check::Healing];
        if self.layer() == Layer::Execution {
            checks.extend([Check::Twin, Check::ReadHistory]);
            checks.extend(client.for_faults().is_durable().then_some(Check::CleanStop));
            if self.plot.equivalences {
                checks.extend([Check::TransactionOrder, Check::Delivery]);
            }
        }
        checks
    }
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// The learner picks the action, with this as its seed.
    Steered(u32),
    /// It is left out where it is not possible.
    Take(Action),
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    On(usize, Act),
    /// These can reach each other, and nobody else.
    Partition(Vec<Party>),
    Filter(Filter),
    /// Ends all partitions and filters.
    Mend,
    Wait {
        milliseconds: u32,
    },
    /// Waits until the condition holds.
    Expect(Condition),
}

/// What is done to one node.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    /// Makes a block the head. The Engine API carries its whole chain, or with `by_sync` only the block.
    Deliver {
        block: usize,
        by_sync: bool,
        kill_after_us: Option<u32>,
    },
    Finalize {
        block: usize,
    },
    /// A beacon chain goes on for this many slots, and from now on with this share of the votes.
    Slots {
        count: u8,
        voting_percent: u8,
    },
    /// One of the live lane's own messages.
    Send {
        message: String,
        variant: u32,
    },
    Kill,
    /// Asks it to shut down.
    Stop,
    Start {
        tuning: Option<String>,
    },
    Pause,
    Resume,
    /// Sets how far its clock is ahead.
    Clock {
        seconds: i32,
    },
}

impl Action {
    /// What it is, without its details.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::On(_, Act::Deliver { kill_after_us: Some(_), .. }) => "kill in flight",
            Self::On(_, Act::Deliver { by_sync: true, .. }) => "sync",
            Self::On(_, Act::Deliver { .. }) => "give",
            Self::On(_, Act::Finalize { .. }) => "finalize",
            Self::On(_, Act::Slots { .. }) => "slots",
            Self::On(_, Act::Send { .. }) => "send",
            Self::On(_, Act::Kill) => "kill",
            Self::On(_, Act::Stop) => "stop",
            Self::On(_, Act::Start { tuning: None }) => "start",
            Self::On(_, Act::Start { .. }) => "start retuned",
            Self::On(_, Act::Pause) => "pause",
            Self::On(_, Act::Resume) => "resume",
            Self::On(_, Act::Clock { .. }) => "clock",
            Self::Partition(_) => "partition",
            Self::Filter(filter) => filter.effect.verb(),
            Self::Mend => "mend",
            Self::Wait { .. } => "wait",
            Self::Expect(_) => "expect",
        }
    }
}
