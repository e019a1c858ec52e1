//! What a command asks of a lane.

use crate::{ClientSelection, SPECIFICATION};
use dissent_chain::{Eip, Fork};
use dissent_clients::{Client, Ports};
use dissent_diff::ComparisonSetup;
use dissent_process::Limits;
use std::collections::BTreeMap;
use std::path::Path;

pub struct LaneRequest<'a> {
    pub selection: &'a ClientSelection,
    /// Without one, every client is in, for inputs that each bring their own.
    pub fork: Option<Fork>,
    pub limits: Limits,
    /// Where the nodes' folders go.
    pub scratch: &'a Path,
    pub ports: BTreeMap<String, Ports>,
    /// No other lane runs beside it, so it may keep an attached node to itself.
    pub is_alone: bool,
}

impl<'a> LaneRequest<'a> {
    pub fn new(selection: &'a ClientSelection, fork: Option<Fork>, scratch: &'a Path) -> Self {
        let (limits, ports) = (Limits::default(), BTreeMap::new());
        Self { selection, fork, limits, scratch, ports, is_alone: true }
    }

    /// Those that know the fork and have what is `wanted`, the sealer first.
    pub fn clients(&self, wanted: impl Fn(&Client) -> bool) -> Vec<Client> {
        let knowing =
            self.selection.everyone().filter(|it| self.fork.is_none_or(|fork| it.knows(fork)));
        knowing.filter(|client| wanted(client)).cloned().collect()
    }

    /// The clients' libraries.
    pub fn comparison(&self) -> ComparisonSetup {
        ComparisonSetup {
            clients: self.clients(Client::has_adapter),
            reference: self.selection.reference.clone(),
            fork: self.fork.unwrap_or(self.selection.sealer.forks.1),
            limits: self.limits,
            rules: self.selection.rules.clone(),
        }
    }

    pub fn execution_nodes(&self) -> Vec<Client> {
        let is_served = self.fork.is_none_or(|fork| fork.has(Eip::Merge));
        self.clients(|client| client.has_node() && is_served)
    }

    pub fn beacon_nodes(&self) -> Vec<Client> {
        self.clients(|it| it.has_beacon_node() && self.fork.is_none_or(|fork| it.node_knows(fork)))
    }

    pub fn specification(&self) -> Option<Client> {
        self.clients(|client| client.name == SPECIFICATION).pop()
    }
}
