//! Which nodes the lane runs on, and which scripts they can be given.

use crate::Script;
use dissent_clients::{Client, Ports};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

pub const LANE: &str = "devp2p";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Devp2pSetup {
    /// The sealer, the fork and the rules, and the adapters that help to explain a difference.
    pub comparison: dissent_diff::ComparisonSetup,
    pub nodes: Vec<Client>,
    pub ports: BTreeMap<String, Ports>,
    /// Where the nodes' folders go.
    pub scratch: PathBuf,
    pub role: PeerRole,
    /// No other lane shares the machine with it.
    pub is_alone: bool,
    /// Without it, messages are picked uniformly, and what the models learn is no feedback.
    pub steered: bool,
}

impl Devp2pSetup {
    /// A node that holds the user's ports, or is the user's own, can have no other beside it.
    pub(crate) fn can_start_more(&self) -> bool {
        self.ports.is_empty() && !self.has_attached()
    }

    pub(crate) fn has_attached(&self) -> bool {
        self.nodes.iter().any(Client::is_attached)
    }

    /// Takes out of a script what these nodes cannot be given.
    pub(crate) fn fit(&self, script: &mut Script) {
        if self.role == PeerRole::Honest {
            script.make_blocks_valid();
            *script = Script {
                own_genesis: script.own_genesis,
                ..Script::from_case(script.case.clone())
            };
        }
        if matches!(self.role, PeerRole::Blocks | PeerRole::Chains) {
            (script.dialogues, script.builder, script.queries, script.peer.may_stall) =
                Default::default();
        }
        if self.has_attached() && std::mem::take(&mut script.own_genesis) {
            dissent_generate::fit::fit_to_shared_genesis(&mut script.case);
        }
    }
}

/// Which scripts a worker plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PeerRole {
    /// Forged blocks and dialogues.
    Both,
    /// Series of small forged blocks.
    Blocks,
    /// One forged block among those of a case, often in a long chain.
    Chains,
    /// Dialogues that the nodes' models steer.
    Dialogues,
    /// Dialogues that lead straight to a forged message.
    Messages,
    /// Valid chains and nothing else, for benchmarks.
    Honest,
}

impl PeerRole {
    /// At most one worker does, so that no other saves over its models.
    pub(crate) fn learns(self) -> bool {
        matches!(self, Self::Both | Self::Dialogues)
    }
}
