//! What a waypoint or an expectation asks of the nodes.

use super::chain::FaultChain;
use crate::cluster::interface::{NodeFlag, NodeStatus};
use crate::cluster::timeline::Event;
use dissent_clients::Layer;
use serde::{Deserialize, Serialize};

/// Every part that is given must hold of one node.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub struct Condition {
    /// Without one, a waypoint is about any node, and an expectation about each.
    pub node: Option<usize>,
    pub head: Option<usize>,
    pub finalized: Option<usize>,
    pub is: Option<NodeFlag>,
    pub saw: Option<Event>,
}

impl Condition {
    pub(crate) fn concerns(&self, node: usize) -> bool {
        self.node.is_none_or(|named| named == node)
    }

    /// All but what it `saw`.
    pub(crate) fn is_met_by(&self, node: &NodeStatus, chain: Option<&FaultChain>) -> bool {
        let is = |wanted: Option<usize>, actual| {
            wanted.is_none_or(|block| {
                chain.is_some_and(|chain| Some(chain.index_of(block)) == actual)
            })
        };
        is(self.head, node.head)
            && is(self.finalized, Some(node.finalized))
            && self.is.is_none_or(|wanted| node.flags.contains(&wanted))
    }

    /// Whether a node of this layer can ever meet it.
    pub(crate) fn is_possible_on(&self, layer: Layer) -> bool {
        let is_of_beacon = matches!(self.is, Some(NodeFlag::Finalizing | NodeFlag::NotFinalizing))
            || self.saw == Some(Event::Ignored);
        let is_of_execution = self.head.is_some()
            || self.finalized.is_some()
            || self.is == Some(NodeFlag::OnOtherFork);
        if layer == Layer::Consensus { !is_of_execution } else { !is_of_beacon }
    }
}
