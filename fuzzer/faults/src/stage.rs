//! What a live lane provides, for drills to be played on its nodes.

use crate::{Act, Chain, LANE, Network, Trait};
use dissent_adapter::Fault;
use dissent_chain::Fork;
use dissent_devnet::Client;
use dissent_oracle::{Dispute, Facts, Kind, Limits, Tally, generalise};
use std::path::Path;
use std::sync::Arc;

pub trait Stage {
    /// The act is possible, and its blocks are numbered as the chain numbers them.
    fn act(&mut self, node: usize, act: &Act) -> Outcome;
    /// Makes the links follow the network, gives the nodes a moment, and says how each stands.
    fn look(&mut self) -> Outcome<Vec<Standing>>;
    /// Ends every fault, brings each node to the head, and holds it to the oracles.
    fn heal(&mut self) -> Outcome;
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

/// Why a drill stopped before its end.
pub enum Trouble {
    Breach(Box<Dispute>),
    Error(anyhow::Error),
}

pub type Outcome<T = ()> = Result<T, Trouble>;

impl Trouble {
    /// A node broke a rule, which takes no vote.
    pub fn breach(client: &str, cause: impl Into<String>, says: String) -> Self {
        let dispute = Dispute::failure(Kind::Property, LANE, client, says, Facts::new());
        // TODO(owner): take a `Cause` from the registry, with the codes of `migration::SENTENCES`.
        Dispute {
            cause: dissent_oracle::migration::cause(Kind::Property, &cause.into()),
            ..dispute
        }
        .into()
    }

    pub fn does_not_start(client: &str, says: String) -> Self {
        let last_line = says.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        Self::breach(
            client,
            format!("does not start again: {}", generalise(last_line)),
            says.clone(),
        )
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

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}
