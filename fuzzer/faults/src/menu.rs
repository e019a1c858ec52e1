//! The steps that can be taken next. To add a fault, offer it here, and have each stage carry it out.

use crate::network::{Effect, Filter, Party};
use crate::{Act, Action, Chain, ENGINE, Power, Standing, Trait};
use dissent_devnet::Client;
use fastrand::Rng;

/// What the execution layer's filters can name. The consensus layer has [`BEACON_BLOCK`].
pub(crate) const MESSAGES: [&str; 8] = [
    "GetBlockHeaders",
    "BlockHeaders",
    "GetBlockBodies",
    "BlockBodies",
    "Transactions",
    "NewPooledTransactionHashes",
    "GetPooledTransactions",
    "PooledTransactions",
];
pub(crate) const BEACON_BLOCK: &str = "block";
/// A node refuses its consensus client once their clocks are a minute apart.
const EXECUTION_SKEWS: [i32; 6] = [-86_400, -90, -20, 20, 90, 86_400];
const BEACON_SKEWS: [i32; 6] = [-20, -3, -1, 1, 3, 20];

/// What decides whether a step is possible.
pub(crate) struct Scene<'a> {
    pub(crate) cast: &'a [Client],
    pub(crate) standings: &'a [Standing],
    pub(crate) chain: Option<&'a Chain>,
}

impl Scene<'_> {
    /// One action of each kind that is possible on a node, with its details drawn.
    pub(crate) fn choices(&self, node: usize, rng: &mut Rng) -> Vec<Action> {
        let tuning = rng.choice(self.cast.get(node).map_or(Vec::new(), Client::tunings));
        let skews = if self.chain.is_some() { EXECUTION_SKEWS } else { BEACON_SKEWS };
        let mut acts =
            vec![Act::Kill, Act::Stop, Act::Start { tuning: None }, Act::Pause, Act::Resume];
        acts.extend(tuning.map(|tuning| Act::Start { tuning: Some(tuning) }));
        acts.extend(rng.choice(skews).map(|seconds| Act::Clock { seconds }));
        acts.extend(self.progress(node, rng));
        let mut actions: Vec<_> = acts.into_iter().map(|act| Action::On(node, act)).collect();
        if self.chain.is_some() || node != ENGINE {
            actions.extend(self.link_faults(node, rng));
        }
        actions.retain(|action| self.obstacle(action).is_none());
        actions
    }

    fn progress(&self, node: usize, rng: &mut Rng) -> Vec<Act> {
        let Some(chain) = self.chain else {
            return vec![Act::Slots {
                count: rng.u8(1..6),
                voting_percent: [50, 100, 100][rng.usize(..3)],
            }];
        };
        let mut draw = |act: &dyn Fn(usize) -> Act| {
            let possible = |act: &Act| self.obstacle(&Action::On(node, act.clone())).is_none();
            rng.choice((1..chain.marks()).map(act).filter(possible).collect::<Vec<_>>())
        };
        let deliver =
            |by_sync, kill_after_us| move |block| Act::Deliver { block, by_sync, kill_after_us };
        let plain = [
            draw(&deliver(false, None)),
            draw(&deliver(true, None)),
            draw(&|block| Act::Finalize { block }),
        ];
        let mut fatal = draw(&deliver(false, None));
        if let Some(Act::Deliver { by_sync, kill_after_us, .. }) = &mut fatal {
            let longest = 1 << rng.u32(9..17);
            (*by_sync, *kill_after_us) = (rng.bool(), Some(rng.u32(..longest)));
        }
        plain.into_iter().chain([fatal]).flatten().collect()
    }

    fn link_faults(&self, node: usize, rng: &mut Rng) -> Vec<Action> {
        let is = |wanted| self.standings[node].traits.contains(&wanted);
        let (party, nodes) = (Party::Node(node), self.chain.map_or(1, |_| self.standings.len()));
        let mut island = vec![party, Party::Node(rng.usize(..nodes))];
        island.dedup();
        let mut actions = Vec::from_iter((!is(Trait::CutOff)).then_some(Action::Partition(island)));
        actions.extend((is(Trait::CutOff) || is(Trait::Filtered)).then_some(Action::Mend));
        let delay = Effect::Delay { milliseconds: [20, 300, 2_500][rng.usize(..3)] };
        for effect in [Effect::Drop, delay, Effect::Repeat, Effect::Reorder] {
            let replies = [None, Some(MESSAGES[1]), Some(MESSAGES[3])];
            let message = rng.choice(replies).flatten().filter(|_| self.chain.is_some());
            let times = rng.choice([None, Some(1), Some(3)]).flatten();
            let filter = Filter {
                effect,
                from: None,
                to: Some(party),
                message: message.map(String::from),
                times,
            };
            actions.push(Action::Filter(filter));
        }
        actions
    }

    /// Why an action is not possible, if it is not.
    pub(crate) fn obstacle(&self, action: &Action) -> Option<&'static str> {
        let Action::On(node, act) = action else { return None };
        let Some(standing) = self.standings.get(*node) else {
            return Some("there is no such node");
        };
        match (act, standing.power, self.chain) {
            (Act::Pause, Power::Up, _) | (Act::Resume, Power::Paused, _) => None,
            (_, _, None) if *node == ENGINE => {
                Some("a beacon node's engine can only be paused and resumed")
            }
            (Act::Slots { .. }, _, None) | (Act::Start { .. }, Power::Down, _) => None,
            (Act::Slots { .. }, _, Some(_)) => Some("only the consensus layer has slots"),
            (Act::Deliver { .. } | Act::Finalize { .. }, _, None) => {
                Some("a beacon node gets its blocks by the clock; use `slots`")
            }
            (Act::Start { .. }, ..) => Some("the node is running; kill or stop it first"),
            (_, Power::Down, _) => Some("the node is down; start it first"),
            (Act::Resume, ..) => Some("the node is not paused"),
            (
                Act::Pause | Act::Stop | Act::Send { .. } | Act::Finalize { .. },
                Power::Paused,
                _,
            ) => Some("the node is paused; resume it first"),
            (Act::Deliver { block, .. }, _, Some(chain)) => {
                head_obstacle(chain, standing, chain.mark(*block))
            }
            (Act::Finalize { block }, _, Some(chain)) => {
                final_obstacle(chain, standing, chain.mark(*block))
            }
            _ => None,
        }
    }
}

/// No consensus client would name such a head, so clients may differ on it.
fn head_obstacle(chain: &Chain, node: &Standing, block: usize) -> Option<&'static str> {
    if !chain.descends(block, node.finalized) {
        return Some("the block does not descend from the node's final one");
    }
    let is_past = |head| chain.is_valid(head) && head != block && chain.descends(head, block);
    let goes_back = node.head.into_iter().chain([node.told]).any(is_past);
    goes_back.then_some("the node is already past that block; name a descendant, or another branch")
}

fn final_obstacle(chain: &Chain, node: &Standing, block: usize) -> Option<&'static str> {
    if !chain.descends(chain.head, block) {
        Some("the block is not on the chain that wins in the end; set `head`")
    } else if node.head != Some(node.told) || !chain.descends(node.told, block) {
        Some("the node is not at a head that descends from the block; expect that head first")
    } else {
        chain.descends(node.finalized, block).then_some("the block is already final there")
    }
}
