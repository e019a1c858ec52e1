//! A client that is ready to run.

use crate::{manifest::Launch, template::Values};
use dissent_chain::{Depth, Fork, Schedule};
use dissent_oracle::{Rules, Voter};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Client {
    /// As the user named it: `geth`, `geth@1.17.10` or `geth@./path`.
    pub name: String,
    pub version: String,
    /// The first fork and the last.
    pub forks: (Fork, Fork),
    /// Empty for a client that runs only as a node.
    pub depths: Vec<Depth>,
    /// The name under which it is compiled into dissent.
    pub embedded: Option<String>,
    pub(crate) voter: Voter,
    pub(crate) adapter: Vec<String>,
    pub(crate) node: Option<Launch>,
    pub(crate) values: Values,
}

impl Client {
    pub fn knows(&self, fork: Fork) -> bool {
        (self.forks.0..=self.forks.1).contains(&fork)
    }

    pub fn knows_all(&self, schedule: &Schedule) -> bool {
        self.knows(schedule.first) && self.knows(schedule.last())
    }

    /// Importing needs the merge, because dissent seals no proof of work.
    pub fn offers(&self, depth: Depth, schedule: &Schedule) -> bool {
        let sealable = depth == Depth::Execute || schedule.first >= Fork::Paris;
        self.depths.contains(&depth) && self.knows_all(schedule) && sealable
    }

    pub fn has_adapter(&self) -> bool {
        !self.depths.is_empty()
    }

    pub fn has_node(&self) -> bool {
        self.node.is_some()
    }
}

pub fn rules<'a>(clients: impl IntoIterator<Item = &'a Client>) -> Rules {
    let voters = clients.into_iter().map(|client| (client.name.clone(), client.voter.clone()));
    Rules { voters: voters.collect(), ..Rules::default() }
}
