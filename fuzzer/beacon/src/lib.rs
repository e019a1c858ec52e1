//! The beacon lane: consensus clients, held against the executable specification.
//!
//! A [`Script`] has two parts. Its chain is sealed by the specification and run through each client's
//! state transition. Its dialogue is played to live nodes by a fake libp2p peer. The specification
//! writes and judges every signed message, so SSZ containers are only bytes here.

mod api;
mod chain;
mod devnet;
mod failure;
mod gossip;
mod honest;
mod judge;
mod lane;
mod library;
mod mutate;
mod payloads;
mod peer;
pub mod properties;
mod ranges;
mod requests;
mod runner;
mod script;
mod simplify;
mod spec;
mod stage;
mod transition;

pub use gossip::kind;
pub use judge::BeaconJudge;
pub use lane::BeaconLane;
pub use script::Script;
pub use stage::stage;

use dissent_chain::Fork;
use dissent_devnet::{Client, Limits};
use dissent_oracle::Rules;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const LANE: &str = "beacon";
/// The group of the tally that counts each message and its answers.
pub const MESSAGES: &str = "beacon_messages";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub fork: Fork,
    /// The executable specification.
    pub spec: Client,
    /// The clients whose state transition is compared with it.
    pub transitions: Vec<Client>,
    pub nodes: Vec<Client>,
    /// The execution node that each beacon node is paired with.
    pub engine: Client,
    /// Seals the execution payloads.
    pub sealer: Client,
    pub limits: Limits,
    pub rules: Rules,
    /// Where the nodes' folders go.
    pub scratch: PathBuf,
}

impl Setup {
    /// A live devnet keeps real time, so chains get a worker of their own.
    pub fn for_workers(&self) -> Vec<Self> {
        let live = Self { transitions: Vec::new(), ..self.clone() };
        let offline = Self { nodes: Vec::new(), ..self.clone() };
        [live, offline].into_iter().filter(|setup| setup.subjects().next().is_some()).collect()
    }

    /// The clients under test.
    pub fn subjects(&self) -> impl Iterator<Item = &Client> {
        self.transitions.iter().chain(&self.nodes)
    }
}
