//! Execution nodes for fault cases to be played on. Each has dissent for its consensus client, and a link to
//! each other node and to an honest peer.

mod consensus;
pub(crate) mod heal;
pub(crate) mod history;
pub(crate) mod node;
mod readers;
pub(crate) mod relay;
mod served_chain;
mod snapshot;

use super::config::ClusterConfig;
use super::interface::{Cluster, NodeStatus, ProcessState};
use super::timeline::{Event, Party};
use crate::LANE;
use crate::case::chain::FaultChain;
use anyhow::Result;
use dissent_clients::NodeProcess;
use dissent_live::Checked;
use dissent_util::{Counters, in_parallel};
use node::ClusterNode;
use relay::Link;
use served_chain::ServedChain;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Nodes that have neither moved nor spoken for this long are taken to have settled.
const QUIET_TIME: Duration = Duration::from_millis(150);
/// The next step then meets them at work.
const LONGEST_POLL: Duration = Duration::from_millis(700);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A node may refuse a connection while it is still clearing away the last one.
const RELINK_PAUSE: Duration = Duration::from_millis(100);

struct ExecutionCluster {
    config: ClusterConfig,
    nodes: Vec<ClusterNode>,
    /// By the two ends, with the time of the last attempt. No first end means the honest peer.
    links: BTreeMap<(Option<usize>, usize), (Option<Link>, Instant)>,
}

pub(crate) fn start(config: &ClusterConfig, chain: &Arc<FaultChain>) -> Checked<Box<dyn Cluster>> {
    let served = Arc::new(ServedChain::new(chain.clone(), config.reads_by_hash)?);
    let start = |(index, client)| ClusterNode::start(client, config, &served, Some(index));
    let started = in_parallel(config.node_clients.iter().enumerate(), start);
    let nodes = started.into_iter().collect::<Checked<_>>()?;
    Ok(Box::new(ExecutionCluster { config: config.clone(), nodes, links: BTreeMap::new() }))
}

impl ExecutionCluster {
    /// Closes the links that should not be there, and opens those that should.
    fn relink(&mut self) {
        let is_due = |(link, tried): &(Option<Link>, Instant)| {
            link.as_ref().is_none_or(Link::has_ended) && tried.elapsed() > RELINK_PAUSE
        };
        for (index, second) in self.nodes.iter().enumerate() {
            for other in [None].into_iter().chain((0..index).map(Some)) {
                let (key, first) = ((other, index), other.map(|other| &self.nodes[other]));
                let parties = [other.map_or(Party::Peer, Party::Node), Party::Node(index)];
                let powers = [
                    first.map_or(ProcessState::Up, |node| node.process_state),
                    second.process_state,
                ];
                let is_cut = !self.config.network.connects(parties[0], parties[1]);
                if is_cut || powers.contains(&ProcessState::Down) {
                    self.links.remove(&key);
                } else if powers == [ProcessState::Up; 2] && self.links.get(&key).is_none_or(is_due)
                {
                    let link = Link::open(parties, first, second);
                    self.links.insert(key, (link.ok(), Instant::now()));
                }
            }
        }
    }
}

impl Cluster for ExecutionCluster {
    fn process(&mut self, node: usize) -> Result<&mut NodeProcess> {
        self.nodes[node].tested.process.launched()
    }

    fn kill(&mut self, node: usize) -> Checked {
        self.nodes[node].kill()
    }

    fn stop(&mut self, node: usize) -> Checked {
        self.nodes[node].stop().map(drop)
    }

    fn restart(&mut self, node: usize, tuning: Option<&str>) -> Checked {
        self.nodes[node].restart(tuning)
    }

    fn set_paused(&mut self, node: usize, paused: bool) -> Checked {
        self.nodes[node].set_paused(paused)
    }

    fn set_skew(&mut self, node: usize, seconds: i32) -> Checked {
        self.nodes[node].set_skew(seconds).map(|()| self.config.network.note(node, Event::Skewed))
    }

    fn send(&mut self, node: usize, message: &str, variant: u32) -> Checked {
        self.nodes[node].send(message, variant)
    }

    fn deliver(&mut self, node: usize, block: usize, by_sync: bool) {
        self.nodes[node].deliver(block, by_sync);
    }

    fn finalize(&mut self, node: usize, block: usize) {
        self.nodes[node].finalize(block);
    }

    fn poll(&mut self) -> Checked<Vec<NodeStatus>> {
        let (started, mut changed, mut last) = (Instant::now(), Instant::now(), None);
        loop {
            self.relink();
            self.nodes.iter_mut().try_for_each(ClusterNode::poll)?;
            let statuses: Vec<_> = self.nodes.iter().map(ClusterNode::status).collect();
            let heads: Vec<_> = statuses.iter().map(|node| node.head).collect();
            let activity = Some((self.config.network.messages(), heads));
            if last != activity {
                (last, changed) = (activity, Instant::now());
            }
            let is_done =
                |it: &NodeStatus| it.process_state != ProcessState::Up || it.head == Some(it.told);
            let has_settled = statuses.iter().all(is_done)
                || changed.elapsed() > QUIET_TIME
                || started.elapsed() > LONGEST_POLL;
            if has_settled && !self.nodes.iter().any(ClusterNode::is_working) {
                return Ok(statuses);
            }
            self.config.cancel.sleep(POLL_INTERVAL)?;
        }
    }

    fn recover_and_check(&mut self) -> Checked {
        self.links.clear();
        heal::check(&mut self.nodes, &self.config)?;
        self.config.cancel.check()
    }

    fn counters(&mut self) -> Counters {
        let mut counters = Counters::default();
        for node in &mut self.nodes {
            node.end_run();
            let reads = node.runs.iter().map(|run| run.reads.len() as u64).sum();
            counters.add(&["lanes", LANE, "reads"], reads);
            counters.merge(&std::mem::take(&mut node.counters));
        }
        counters
    }
}
