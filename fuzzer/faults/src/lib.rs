//! Faults on live nodes of either layer, picked by feedback or written down as a scenario.
//!
//! A [`Drill`] is a tree of blocks and a list of steps. The director takes each step on a [`Stage`],
//! which is a live lane's set of nodes, and then has the stage heal them and hold them to its oracles.
//! This crate speaks no protocol.

mod assembly;
mod chain;
mod checks;
mod condition;
mod director;
mod drill;
pub mod history;
mod hurry;
mod judge;
mod lane;
mod learner;
mod menu;
mod mutate;
mod network;
pub mod properties;
mod runner;
pub mod scenario;
mod simplify;
mod stage;
pub mod survey;
mod timeline;

pub use chain::{Chain, GENESIS};
pub use checks::Checks;
pub use condition::{Condition, Trait};
pub use drill::{Act, Action, Drill, Plot, SealedDrill, Step};
pub use hurry::Hurry;
pub use judge::FaultJudge;
pub use lane::FaultLane;
pub use network::{Effect, Filter, Network, Party, Wire};
pub use stage::{Outcome, Power, Set, Stage, Stages, Standing, Trouble};
pub use timeline::{Event, Happening, Record};

use dissent_devnet::{Client, Layer};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const LANE: &str = "faults";
/// A consensus drill's parties: the beacon node, and the execution node beside it.
pub const BEACON_ROLES: [&str; 2] = ["node", "engine"];
pub const ENGINE: usize = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The sealer, the fork, the rules, and the adapters that a chain runs on before any node sees it.
    pub evm: dissent_evm::Setup,
    /// Of both layers.
    pub nodes: Vec<Client>,
    /// Where the nodes' folders go.
    pub scratch: PathBuf,
    /// Without it, steps are picked uniformly.
    pub guided: bool,
}

impl Setup {
    /// One for each layer that has a node.
    pub fn for_workers(&self) -> Vec<Self> {
        let of = |layer| Self { nodes: self.nodes_of(layer).cloned().collect(), ..self.clone() };
        let setups = [Layer::Execution, Layer::Consensus].map(of);
        setups.into_iter().filter(|setup| !setup.nodes.is_empty()).collect()
    }

    fn nodes_of(&self, layer: Layer) -> impl Iterator<Item = &Client> {
        self.nodes.iter().filter(move |node| node.layer == layer)
    }
}
