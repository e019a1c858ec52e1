//! The devp2p lane: dissent joins live nodes as a fake peer, and drives their Engine APIs.
//!
//! A [`Script`] is lowered onto the running nodes and sealed. Each branch of its tree of blocks is
//! then one round: a dialogue whose messages the nodes' state models pick, followed by serving the
//! branch until every node has decided. The verdicts, heads, receipts and state are compared.

mod api;
mod devnet;
mod gossip;
mod judge;
mod lane;
mod library;
mod lower;
mod messages;
mod mutate;
mod peer;
mod properties;
mod reference;
mod rlpx;
mod runner;
mod script;
mod settle;
mod steering;
mod subject;
mod wire;

pub use judge::Devp2pJudge;
pub use lane::Devp2pLane;
pub use mutate::script;
pub use script::{Round, Script, SealedBlock, SealedScript, Turn};

use dissent_devnet::{Client, Ports};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::PathBuf};

pub const LANE: &str = "devp2p";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The sealer, the fork and the rules, and the adapters that help to explain a difference.
    pub evm: dissent_evm::Setup,
    pub nodes: Vec<Client>,
    pub ports: BTreeMap<String, Ports>,
    /// Where the nodes' folders go.
    pub scratch: PathBuf,
    /// Serve valid chains and nothing else.
    pub honest_only: bool,
}
