//! What a live lane provides, for drills to be played on its nodes.

use crate::properties::{NO_RESTART, RESTART_TIMEOUT};
use crate::{Act, Chain, Checks, Hurry, LANE, Network, Trait};
use dissent_adapter::Fault;
use dissent_chain::Fork;
use dissent_devnet::{Client, StartFailure, Timer};
use dissent_oracle::{Cause, Dispute, Facts, Kind, Limits, Reason, Tally, generalise};
use std::path::Path;
use std::sync::Arc;

pub trait Stage {
    /// The act is possible, and its blocks are numbered as the chain numbers them.
    fn act(&mut self, node: usize, act: &Act) -> Outcome;
    /// Makes the links follow the network, gives the nodes a moment, and says how each stands.
    fn look(&mut self) -> Outcome<Vec<Standing>>;
    /// The clock by which a node is late.
    fn timer(&self, node: usize) -> Timer;
    /// Ends every fault, brings each node to the head, and holds it to the oracles. A check that it
    /// does not note is inconclusive.
    fn heal(&mut self, checks: &Checks) -> Outcome;
    /// Hands over what it has counted.
    fn tally(&mut self) -> Tally;
}

/// Starts a stage.
pub type Stages = Arc<dyn Fn(Set) -> Outcome<Box<dyn Stage>> + Send + Sync>;

/// What a stage is made from.
pub struct Set<'a> {
    pub fork: Fork,
    /// The client behind each node.
    pub cast: Vec<Client>,
    /// Present on the execution layer.
    pub chain: Option<Arc<Chain>>,
    pub network: Network,
    pub equivalences: bool,
    pub reads_by_hash: bool,
    pub limits: Limits,
    pub hurry: Hurry,
    pub scratch: &'a Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    Up,
    Paused,
    Down,
}

#[derive(Clone, Debug)]
pub struct Standing {
    pub power: Power,
    /// The head that it shows, the one that it was last told, and its final block, on the execution layer.
    pub head: Option<usize>,
    pub told: usize,
    pub finalized: usize,
    /// The stage gives those of its chain. The director adds the rest.
    pub traits: Vec<Trait>,
}

/// Why a drill, or one of its checks, did not pass.
pub enum Trouble {
    Breach(Box<Dispute>),
    Inconclusive(Reason),
    Error(anyhow::Error),
}

pub type Outcome<T = ()> = Result<T, Trouble>;

impl Trouble {
    /// A node broke a rule, which takes no vote.
    pub fn breach(client: &str, cause: Cause, says: String) -> Self {
        Dispute { cause, ..Dispute::failure(Kind::Property, LANE, client, says, Facts::new()) }
            .into()
    }

    /// Any other error on the way, such as a full disk, is not the node's.
    pub fn does_not_start(client: &str, error: anyhow::Error) -> Self {
        match error.downcast() {
            Ok(StartFailure::Failed(says)) => {
                let last_line = says.lines().rfind(|line| !line.trim().is_empty());
                Self::breach(
                    client,
                    NO_RESTART.about(generalise(last_line.unwrap_or_default())),
                    says,
                )
            }
            Ok(StartFailure::Late(says)) => Self::breach(client, RESTART_TIMEOUT.cause(), says),
            Err(error) => Self::Error(error),
        }
    }

    pub fn failure(client: &str, fault: Fault) -> Self {
        dissent_devnet::failure(fault, LANE, client, Facts::new())
            .map_or_else(Self::Error, Self::from)
    }
}

impl From<Dispute> for Trouble {
    fn from(dispute: Dispute) -> Self {
        Self::Breach(dispute.into())
    }
}

impl From<Reason> for Trouble {
    fn from(reason: Reason) -> Self {
        Self::Inconclusive(reason)
    }
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}
