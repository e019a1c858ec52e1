//! The devp2p lane: dissent joins live nodes as a fake peer, and drives their Engine APIs.
//!
//! A [`Script`] is lowered onto the running nodes and sealed. Each branch of its tree of blocks is
//! then one round: a dialogue whose messages the nodes' state models pick, followed by serving the
//! branch until every node has decided. The verdicts, heads, receipts and state are compared.

mod answers;
mod api;
mod devnet;
pub mod forgeries;
mod gossip;
mod governor;
mod hand_over;
mod judge;
mod lane;
mod library;
mod lower;
mod messages;
mod mutate;
mod offline;
mod peer;
mod pool_transaction;
pub mod properties;
mod questions;
mod reaction;
mod recovery;
mod reference;
mod rlpx;
mod rounds;
mod runner;
mod script;
mod settle;
mod simplify;
mod stage;
mod steering;
mod subject;
mod succession;
pub mod survey;
mod ward;
mod wire;

pub use dissent_model::{Paths, read_model};
pub use judge::Devp2pJudge;
pub use lane::Devp2pLane;
pub use lower::genesis;
pub use mutate::script;
pub use script::{Manner, Padding, Round, Script, SealedBlock, SealedScript, Turn};
pub use stage::stage;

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
    pub role: Role,
    /// Without it, messages are picked uniformly, and what the models learn is no feedback.
    pub steered: bool,
}

/// Which scripts a worker plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Both,
    /// Valid chains and nothing else.
    Honest,
    /// It sets no time aside for plain valid chains.
    Hostile,
    /// Invalid chains, with no dialogue.
    Forger,
}

impl Setup {
    /// One for each worker. A hostile peer mostly waits for its nodes' timeouts, so where there is a
    /// core for it, an honest one keeps a second devnet busy meanwhile. With more cores than nodes,
    /// a forger keeps a third.
    pub fn for_workers(&self, has_spare_core: bool) -> Vec<Self> {
        let splits = has_spare_core && self.role == Role::Both && self.can_start_more();
        let mut roles = if splits { vec![Role::Hostile, Role::Honest] } else { vec![self.role] };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        roles.extend((splits && cores > self.nodes.len()).then_some(Role::Forger));
        roles.into_iter().map(|role| Self { role, ..self.clone() }).collect()
    }

    /// A node that holds the user's ports, or is the user's own, can have no other beside it.
    pub(crate) fn can_start_more(&self) -> bool {
        self.ports.is_empty() && !self.has_attached()
    }

    pub(crate) fn has_attached(&self) -> bool {
        self.nodes.iter().any(Client::is_attached)
    }

    /// Takes out of a script what these nodes cannot be given.
    pub(crate) fn fit(&self, script: &mut Script) {
        if self.role == Role::Honest {
            script.make_blocks_valid();
            *script =
                Script { own_genesis: script.own_genesis, ..Script::plain(script.case.clone()) };
        }
        if self.role == Role::Forger {
            (script.dialogues, script.builder, script.questions, script.manner.rough) =
                Default::default();
        }
        if self.has_attached() && std::mem::take(&mut script.own_genesis) {
            lower::make_lowerable(&mut script.case);
        }
    }
}
