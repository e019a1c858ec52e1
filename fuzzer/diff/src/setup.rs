//! Which clients' libraries are compared, and under which rules.

use dissent_chain::Fork;
use dissent_clients::Client;
use dissent_oracle::Rules;
use dissent_process::Limits;
use serde::{Deserialize, Serialize};

pub const LANE: &str = "evm";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ComparisonSetup {
    /// The first one seals.
    pub clients: Vec<Client>,
    /// It is asked only to break a tie.
    pub reference: Option<Client>,
    pub fork: Fork,
    pub limits: Limits,
    pub rules: Rules,
}

impl ComparisonSetup {
    pub fn sealer(&self) -> &Client {
        &self.clients[0]
    }
}
