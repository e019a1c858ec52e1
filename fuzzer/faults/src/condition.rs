//! What a waypoint or an expectation asks of the nodes.

use crate::{Chain, Event, Standing};
use dissent_devnet::Layer;
use serde::{Deserialize, Serialize};

/// Every part that is given must hold of one node.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub struct Condition {
    /// Without one, a waypoint is about any node, and an expectation about each.
    pub node: Option<usize>,
    pub head: Option<usize>,
    pub finalized: Option<usize>,
    pub is: Option<Trait>,
    pub saw: Option<Event>,
}

/// Something that is true of a node for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trait {
    Up,
    Paused,
    Down,
    /// Its head is the one that it was last told.
    AtHead,
    /// Its head is an ancestor of that one.
    Behind,
    /// Its head is on another branch.
    Astray,
    CutOff,
    Filtered,
    Finalizing,
    NotFinalizing,
}

impl Condition {
    pub(crate) fn concerns(&self, node: usize) -> bool {
        self.node.is_none_or(|named| named == node)
    }

    /// All but what it `saw`.
    pub(crate) fn fits(&self, node: &Standing, chain: Option<&Chain>) -> bool {
        let is = |wanted: Option<usize>, actual| {
            wanted.is_none_or(|block| chain.is_some_and(|chain| Some(chain.mark(block)) == actual))
        };
        is(self.head, node.head)
            && is(self.finalized, Some(node.finalized))
            && self.is.is_none_or(|wanted| node.traits.contains(&wanted))
    }

    /// Whether a node of this layer can ever meet it.
    pub(crate) fn suits(&self, layer: Layer) -> bool {
        let is_of_beacon = matches!(self.is, Some(Trait::Finalizing | Trait::NotFinalizing))
            || self.saw == Some(Event::Ignored);
        let is_of_execution =
            self.head.is_some() || self.finalized.is_some() || self.is == Some(Trait::Astray);
        if layer == Layer::Consensus { !is_of_execution } else { !is_of_beacon }
    }
}
