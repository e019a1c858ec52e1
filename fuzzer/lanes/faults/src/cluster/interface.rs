//! What faults need of the nodes that they strike, on either layer.

use anyhow::Result;
use dissent_clients::NodeProcess;
use dissent_live::Checked;
use dissent_util::Counters;
use serde::{Deserialize, Serialize};

/// The nodes of one layer. Each action that it is given is possible, and numbers blocks as the chain does.
pub(crate) trait Cluster: Send {
    /// For a fault that the cluster need not know of.
    fn process(&mut self, node: usize) -> Result<&mut NodeProcess>;

    fn kill(&mut self, node: usize) -> Checked;

    fn stop(&mut self, node: usize) -> Checked;

    fn restart(&mut self, node: usize, tuning: Option<&str>) -> Checked;

    fn set_paused(&mut self, node: usize, paused: bool) -> Checked;

    fn set_skew(&mut self, node: usize, seconds: i32) -> Checked;

    fn send(&mut self, node: usize, message: &str, variant: u32) -> Checked;

    /// Only on the execution layer.
    fn deliver(&mut self, _node: usize, _block: usize, _by_sync: bool) {}

    /// Only on the execution layer.
    fn finalize(&mut self, _node: usize, _block: usize) {}

    /// Only on the consensus layer.
    fn run_slots(&mut self, _count: u8, _voting_percent: u8) -> Checked {
        Ok(())
    }

    /// Makes the links follow the network, gives the nodes a moment, and says how each stands.
    fn poll(&mut self) -> Checked<Vec<NodeStatus>>;

    /// Ends every fault, brings each node to the head, and holds it to the oracles. A check that it
    /// does not note is inconclusive.
    fn recover_and_check(&mut self) -> Checked;

    /// Hands over what it has counted.
    fn counters(&mut self) -> Counters;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProcessState {
    Up,
    Paused,
    Down,
}

#[derive(Clone, Debug)]
pub(crate) struct NodeStatus {
    pub process_state: ProcessState,
    /// The head that it shows, the one that it was last told, and its final block, on the execution layer.
    pub head: Option<usize>,
    pub told: usize,
    pub finalized: usize,
    /// The cluster gives those of its chain. The nemesis adds the rest.
    pub flags: Vec<NodeFlag>,
}

/// Something that is true of a node for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeFlag {
    Up,
    Paused,
    Down,
    /// Its head is the one that it was last told.
    AtHead,
    /// Its head is an ancestor of that one.
    Behind,
    /// Its head is on another branch.
    #[serde(rename = "astray")]
    OnOtherFork,
    CutOff,
    Filtered,
    Finalizing,
    NotFinalizing,
}

impl NodeFlag {
    /// By their names in scenarios and in stored models.
    pub(crate) fn list(flags: &[Self]) -> String {
        format!("{flags:?}").replace("OnOtherFork", "Astray")
    }
}
