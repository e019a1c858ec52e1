//! Every fault and other step: what it is, when it is possible, and how it is carried out.
//!
//! To add a fault, give [`NodeAction`] a variant, follow the compiler's errors in this file, and offer it in
//! [`ClusterView::choices`]. It may want an [`Event`](crate::cluster::timeline::Event) to note on the
//! timeline, and a key in `scenario/steps.rs`.

use crate::case::chain::FaultChain;
use crate::case::condition::Condition;
use crate::cluster::config::ClusterConfig;
use crate::cluster::interface::{Cluster, NodeFlag, NodeStatus, ProcessState};
use crate::cluster::network::{Effect, Filter};
use crate::cluster::timeline::Party;
use crate::setup::ENGINE;
use NodeAction::{Clock, Deliver, Finalize, Kill, Pause, Resume, Slots, Start, Stop};
use dissent_clients::Client;
use dissent_live::Checked;
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The one message that the consensus layer's filters can name.
pub(crate) const BEACON_BLOCK: &str = "block";
/// A node refuses its consensus client once their clocks are a minute apart.
const EXECUTION_SKEWS: [i32; 6] = [-86_400, -90, -20, 20, 90, 86_400];
const BEACON_SKEWS: [i32; 6] = [-20, -3, -1, 1, 3, 20];

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    On(usize, NodeAction),
    /// These can reach each other, and nobody else.
    Partition(Vec<Party>),
    Filter(Filter),
    /// Ends all partitions and filters.
    #[serde(rename = "mend")]
    HealNetwork,
    Wait {
        milliseconds: u32,
    },
    /// Waits until the condition holds.
    Expect(Condition),
}

/// What is done to one node.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeAction {
    /// Makes a block the head. The Engine API carries its whole chain, or with `by_sync` only the block.
    Deliver {
        block: usize,
        by_sync: bool,
        kill_after_us: Option<u32>,
    },
    Finalize {
        block: usize,
    },
    /// A beacon chain goes on for this many slots, and from now on with this share of the votes.
    Slots {
        count: u8,
        voting_percent: u8,
    },
    /// One of the live lane's own messages.
    Send {
        message: String,
        variant: u32,
    },
    Kill,
    /// Asks it to shut down.
    Stop,
    Start {
        tuning: Option<String>,
    },
    Pause,
    Resume,
    /// Sets how far its clock is ahead.
    Clock {
        seconds: i32,
    },
}

impl Action {
    /// Whether it disturbs a node, or only goes on with the chain or waits.
    pub(crate) fn is_fault(&self) -> bool {
        match self {
            Self::On(_, action) => !matches!(action, Slots { .. } | NodeAction::Send { .. }),
            Self::Partition(_) | Self::Filter(_) => true,
            Self::HealNetwork | Self::Wait { .. } | Self::Expect(_) => false,
        }
    }

    /// What it is, without its details.
    pub(crate) fn verb(&self) -> &'static str {
        match self {
            Self::On(_, Deliver { kill_after_us: Some(_), .. }) => "kill in flight",
            Self::On(_, Deliver { by_sync: true, .. }) => "sync",
            Self::On(_, Deliver { .. }) => "give",
            Self::On(_, Finalize { .. }) => "finalize",
            Self::On(_, Slots { .. }) => "slots",
            Self::On(_, NodeAction::Send { .. }) => "send",
            Self::On(_, Kill) => "kill",
            Self::On(_, Stop) => "stop",
            Self::On(_, Start { tuning: None }) => "start",
            Self::On(_, Start { .. }) => "start retuned",
            Self::On(_, Pause) => "pause",
            Self::On(_, Resume) => "resume",
            Self::On(_, Clock { .. }) => "clock",
            Self::Partition(_) => "partition",
            Self::Filter(filter) => filter.effect.into(),
            Self::HealNetwork => "mend",
            Self::Wait { .. } => "wait",
            Self::Expect(_) => "expect",
        }
    }
}

impl NodeAction {
    /// It must be possible. What the cluster does not note on the timeline, `config.network` can.
    pub(crate) fn apply(
        &self,
        node: usize,
        cluster: &mut dyn Cluster,
        config: &ClusterConfig,
    ) -> Checked {
        let index = |block: &usize| config.chain.as_ref().map_or(*block, |it| it.index_of(*block));
        match self {
            Self::Deliver { block, by_sync, kill_after_us } => {
                cluster.deliver(node, index(block), *by_sync);
                let Some(after) = *kill_after_us else { return Ok(()) };
                std::thread::sleep(Duration::from_micros(after.into()));
                cluster.kill(node)
            }
            Self::Finalize { block } => {
                cluster.finalize(node, index(block));
                Ok(())
            }
            Self::Slots { count, voting_percent } => cluster.run_slots(*count, *voting_percent),
            Self::Send { message, variant } => cluster.send(node, message, *variant),
            Self::Kill => cluster.kill(node),
            Self::Stop => cluster.stop(node),
            Self::Start { tuning } => cluster.restart(node, tuning.as_deref()),
            Self::Pause => cluster.set_paused(node, true),
            Self::Resume => cluster.set_paused(node, false),
            Self::Clock { seconds } => cluster.set_skew(node, *seconds),
        }
    }
}

/// What decides whether a step is possible.
pub(crate) struct ClusterView<'a> {
    pub(crate) node_clients: &'a [Client],
    pub(crate) statuses: &'a [NodeStatus],
    pub(crate) chain: Option<&'a FaultChain>,
}

impl ClusterView<'_> {
    /// One action of each kind that is possible on a node, with its details drawn.
    pub(crate) fn choices(&self, node: usize, rng: &mut Rng) -> Vec<Action> {
        let tuning = rng.choice(self.node_clients.get(node).map_or(Vec::new(), Client::tunings));
        let skews = if self.chain.is_some() { EXECUTION_SKEWS } else { BEACON_SKEWS };
        let mut own = vec![Kill, Stop, Start { tuning: None }, Pause, Resume];
        own.extend(tuning.map(|tuning| Start { tuning: Some(tuning) }));
        own.extend(rng.choice(skews).map(|seconds| Clock { seconds }));
        own.extend(self.progress(node, rng));
        let mut actions: Vec<_> = own.into_iter().map(|action| Action::On(node, action)).collect();
        if self.chain.is_some() || node != ENGINE {
            actions.extend(self.link_faults(node, rng));
        }
        actions.retain(|action| self.obstacle(action).is_none());
        actions
    }

    fn progress(&self, node: usize, rng: &mut Rng) -> Vec<NodeAction> {
        let Some(chain) = self.chain else {
            let count = rng.u8(1..6);
            return vec![Slots { count, voting_percent: [50, 100, 100][rng.usize(..3)] }];
        };
        let mut draw = |action: &dyn Fn(usize) -> NodeAction| {
            let possible =
                |action: &NodeAction| self.obstacle(&Action::On(node, action.clone())).is_none();
            rng.choice((1..chain.named_count()).map(action).filter(possible).collect::<Vec<_>>())
        };
        let deliver =
            |by_sync, kill_after_us| move |block| Deliver { block, by_sync, kill_after_us };
        let plain = [
            draw(&deliver(false, None)),
            draw(&deliver(true, None)),
            draw(&|block| Finalize { block }),
        ];
        let mut with_kill = draw(&deliver(false, None));
        if let Some(Deliver { by_sync, kill_after_us, .. }) = &mut with_kill {
            let longest = 1 << rng.u32(9..17);
            (*by_sync, *kill_after_us) = (rng.bool(), Some(rng.u32(..longest)));
        }
        plain.into_iter().chain([with_kill]).flatten().collect()
    }

    fn link_faults(&self, node: usize, rng: &mut Rng) -> Vec<Action> {
        let is = |wanted| self.statuses[node].flags.contains(&wanted);
        let (party, nodes) = (Party::Node(node), self.chain.map_or(1, |_| self.statuses.len()));
        let mut island = vec![party, Party::Node(rng.usize(..nodes))];
        island.dedup();
        let mut actions =
            Vec::from_iter((!is(NodeFlag::CutOff)).then_some(Action::Partition(island)));
        actions.extend(
            (is(NodeFlag::CutOff) || is(NodeFlag::Filtered)).then_some(Action::HealNetwork),
        );
        let delay = Effect::Delay { milliseconds: [20, 300, 2_500][rng.usize(..3)] };
        for effect in [Effect::Drop, delay, Effect::Repeat, Effect::Reorder] {
            let replies = [None, Some("BlockHeaders"), Some("BlockBodies")];
            let message = rng.choice(replies).flatten().filter(|_| self.chain.is_some());
            let times = rng.choice([None, Some(1), Some(3)]).flatten();
            let (to, message) = (Some(party), message.map(String::from));
            actions.push(Action::Filter(Filter { effect, from: None, to, message, times }));
        }
        actions
    }

    /// Why an action is not possible, if it is not.
    pub(crate) fn obstacle(&self, action: &Action) -> Option<&'static str> {
        let Action::On(node, action) = action else { return None };
        let Some(status) = self.statuses.get(*node) else {
            return Some("there is no such node");
        };
        match (action, status.process_state, self.chain) {
            (Pause, ProcessState::Up, _) | (Resume, ProcessState::Paused, _) => None,
            (_, _, None) if *node == ENGINE => {
                Some("a beacon node's engine can only be paused and resumed")
            }
            (Slots { .. }, _, None) | (Start { .. }, ProcessState::Down, _) => None,
            (Slots { .. }, _, Some(_)) => Some("only the consensus layer has slots"),
            (Deliver { .. } | Finalize { .. }, _, None) => {
                Some("a beacon node gets its blocks by the clock; use `slots`")
            }
            (Start { .. }, ..) => Some("the node is running; kill or stop it first"),
            (_, ProcessState::Down, _) => Some("the node is down; start it first"),
            (Resume, ..) => Some("the node is not paused"),
            (Pause | Stop | NodeAction::Send { .. } | Finalize { .. }, ProcessState::Paused, _) => {
                Some("the node is paused; resume it first")
            }
            (Deliver { block, .. }, _, Some(chain)) => {
                head_obstacle(chain, status, chain.index_of(*block))
            }
            (Finalize { block }, _, Some(chain)) => {
                final_obstacle(chain, status, chain.index_of(*block))
            }
            _ => None,
        }
    }
}

/// No consensus client would name such a head, so clients may differ on it.
fn head_obstacle(chain: &FaultChain, node: &NodeStatus, block: usize) -> Option<&'static str> {
    if !chain.descends(block, node.finalized) {
        return Some("the block does not descend from the node's final one");
    }
    let is_past = |head| chain.is_valid(head) && head != block && chain.descends(head, block);
    let goes_back = node.head.into_iter().chain([node.told]).any(is_past);
    goes_back.then_some("the node is already past that block; name a descendant, or another branch")
}

fn final_obstacle(chain: &FaultChain, node: &NodeStatus, block: usize) -> Option<&'static str> {
    if !chain.descends(chain.head, block) {
        Some("the block is not on the chain that wins in the end; set `head`")
    } else if node.head != Some(node.told) || !chain.descends(node.told, block) {
        Some("the node is not at a head that descends from the block; expect that head first")
    } else {
        chain.descends(node.finalized, block).then_some("the block is already final there")
    }
}
