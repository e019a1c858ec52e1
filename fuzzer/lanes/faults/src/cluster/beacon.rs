//! A beacon node for fault cases to be played on, beside its execution node. The link that dissent relays is
//! the one from the honest peer, and the specification stands in for an undisturbed twin.

use super::checks::{does_not_start, violation};
use super::config::ClusterConfig;
use super::interface::{Cluster, NodeFlag, NodeStatus, ProcessState};
use super::network::Wire;
use super::timeline::{Event, Party};
use crate::LANE;
use crate::action::BEACON_BLOCK;
use crate::setup::ENGINE;
use alloy_primitives::B256;
use anyhow::{Context, Result, anyhow};
use dissent_beacon_node::{BeaconDevnet, ConsensusSpec, DevnetNode, DevnetPlan};
use dissent_beacon_node::{chain, failure, gossip, honest, steps};
use dissent_beacon_peer::SignedBlock;
use dissent_beacon_peer::verdicts::GossipVerdict;
use dissent_clients::NodeProcess;
use dissent_eth_node::properties::LOST_FINALITY;
use dissent_live::{Abort, Checked};
use dissent_oracle::{Check, ClientResult};
use dissent_process::Wait;
use dissent_util::{Counters, bad_input};
use serde_json::json;
use std::time::{Duration, Instant};

const NODE: usize = 0;
/// With full votes, the final block is less than this many slots old.
const FINALITY_LAG: u64 = 30;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A node asks for a range only when a peer's status is news.
const GREETING_INTERVAL: Duration = Duration::from_secs(2);

struct BeaconCluster {
    devnet: BeaconDevnet,
    config: ClusterConfig,
    powers: [ProcessState; 2],
    wire: Wire<SignedBlock>,
    /// The slot of the last block that went on the wire.
    sent: u64,
    greeted: Instant,
    /// As the node last showed them: its head, and the slot of its final block.
    head: B256,
    final_slot: u64,
}

pub(crate) fn start(config: &ClusterConfig) -> Checked<Box<dyn Cluster>> {
    let setup = config.setup.beacon.as_ref().context("there is no beacon node")?;
    let (client, plan) = (config.node_clients[NODE].for_faults(), DevnetPlan::default());
    let mut cluster = BeaconCluster {
        devnet: BeaconDevnet::start(
            setup,
            &[client],
            (config.fork, &plan),
            ConsensusSpec::new(setup),
        )?,
        config: config.clone(),
        powers: [ProcessState::Up; 2],
        wire: Wire::new(&config.network, Party::Peer, Party::Node(NODE)),
        sent: 0,
        greeted: Instant::now(),
        head: B256::ZERO,
        final_slot: 0,
    };
    cluster.with(|devnet| honest::open(devnet, None))?;
    Ok(Box::new(cluster))
}

impl BeaconCluster {
    fn with<T>(&mut self, work: impl FnOnce(&mut BeaconDevnet) -> Checked<T>) -> Checked<T> {
        let done = failure::with_node(&mut self.devnet, NODE, work);
        let (name, checks) = (self.node().name.clone(), &self.config.checks);
        let report = std::mem::take(&mut self.devnet.report);
        if let Some(&ClientResult::Inconclusive(reason, _)) = report.result(&name) {
            checks.note(&name, Check::FaultSteps, [Err(Abort::Inconclusive(reason))])?;
        }
        let mut wrong = std::mem::take(&mut self.devnet.wrong_reactions).into_iter();
        let first = wrong.next().map(|it| Abort::Recoverable(it.check, it.mismatch.into()));
        let done = done.and_then(|value| first.map_or(Ok(value), Err));
        let done = done.map_err(|abort| failure::diagnose(&mut self.devnet, abort));
        if matches!(done, Err(Abort::Recoverable(..))) {
            // The first may be a known deviation.
            wrong.for_each(|it| checks.note_violation(Check::FaultSteps, it.mismatch));
        }
        done
    }

    fn node(&mut self) -> &mut DevnetNode {
        &mut self.devnet.nodes[NODE]
    }

    /// Until the first fault, the node's verdict on each honest block is judged too.
    fn is_faulted(&self) -> bool {
        self.config.network.lock().has_had_fault
    }

    /// Keeps the chain going, and passes its blocks on as far as the faults allow.
    fn publish_due_block(&mut self) -> Checked {
        if !self.is_faulted() {
            self.with(honest::publish_due_block)?;
            self.sent = self.devnet.view.head_slot;
            return Ok(());
        }
        self.devnet.catch_up()?;
        let due = self.devnet.store().range(self.sent + 1..u64::MAX);
        self.sent = self.devnet.view.head_slot;
        if self.powers[NODE] == ProcessState::Down
            || !self.config.network.connects(Party::Peer, Party::Node(NODE))
        {
            self.node().peers.disconnect();
            return Ok(());
        }
        if self.powers[NODE] == ProcessState::Up && self.greeted.elapsed() > GREETING_INTERVAL {
            self.node().peers.connect_honest(true)?;
            self.greeted = Instant::now();
        }
        due.into_iter().for_each(|block| self.wire.send(BEACON_BLOCK, true, block));
        let peer = &self.devnet.nodes[NODE].peers.honest;
        for (peer, block) in peer.iter().cycle().zip(self.wire.arrivals()) {
            honest::announce(peer, &block)?;
        }
        Ok(())
    }

    fn note(&self, event: Event) {
        self.config.network.note(NODE, event);
    }

    fn take_down(&mut self, event: Event) -> Checked {
        self.process(NODE)?.kill();
        self.node().peers.disconnect();
        self.powers[NODE] = ProcessState::Down;
        self.note(event);
        Ok(())
    }

    /// A node that is busy with a paused engine may not answer.
    fn read(&mut self) -> Checked {
        let api = &self.devnet.nodes[NODE].api;
        let Ok((head, finalized)) = api.head().and_then(|head| Ok((head, api.finalized()?))) else {
            return self.with(failure::check_all_alive);
        };
        let store = self.devnet.store();
        let descends =
            |block, ancestor| store.ancestry(block).any(|block| block.parent == ancestor);
        let last = std::mem::replace(&mut self.head, head.root);
        if last != head.root && !last.is_zero() {
            self.note(Event::of_move(descends(head.root, last), descends(last, head.root)));
        }
        drop(store);
        if finalized.slot < self.final_slot {
            let detail =
                format!("slot {} was final, and now slot {} is", self.final_slot, finalized.slot);
            return Err(violation(
                &self.devnet.nodes[NODE].name,
                LOST_FINALITY.about("while it runs"),
                detail,
            ));
        }
        if std::mem::replace(&mut self.final_slot, finalized.slot) < finalized.slot {
            self.note(Event::Finalized);
        }
        self.node().final_slot = self.node().final_slot.max(finalized.slot);
        Ok(())
    }
}

impl Cluster for BeaconCluster {
    fn run_slots(&mut self, slots: u8, voting_percent: u8) -> Checked {
        self.devnet.spec.call::<()>("set_voting", json!({ "percent": voting_percent }))?;
        self.publish_due_block()?;
        let last = self.devnet.view.slot + u64::from(slots);
        while self.devnet.view.slot < last {
            self.config.cancel.sleep(POLL_INTERVAL)?;
            self.publish_due_block()?;
        }
        Ok(())
    }

    fn send(&mut self, _: usize, message: &str, variant: u32) -> Checked {
        if self.is_faulted() {
            return Err(bad_input("a fault changes what a node has seen, so its verdict cannot be judged; send before any fault").into());
        }
        if !self.devnet.gossip.iter().any(|name| name == message) {
            let problem = format!("there is no message {message:?}; docs/beacon.md lists them");
            return Err(bad_input(problem).into());
        }
        let reaction = self.with(|devnet| {
            let sent = devnet.poll(NODE, Wait::Rpc, |devnet| {
                honest::publish_due_block(devnet)?;
                if devnet.view.is_spent(message) {
                    Ok(None)
                } else {
                    steps::send(devnet, message, variant)
                }
            })?;
            gossip::conclude(devnet).map(|()| sent)
        })?;
        let missing = || anyhow!("{message} could not be written, or got no verdict; run it again");
        self.note(
            match reaction.and_then(|all| all.get(&NODE)?.verdict()).ok_or_else(missing)? {
                GossipVerdict::Accept => Event::Accepted,
                GossipVerdict::Ignore => Event::Ignored,
                GossipVerdict::Reject => Event::Rejected,
            },
        );
        Ok(())
    }

    fn restart(&mut self, _: usize, tuning: Option<&str>) -> Checked {
        let node = &mut self.devnet.nodes[NODE];
        node.restart(tuning).map_err(|error| does_not_start(&node.name, error))?;
        self.devnet.counters.add(&["clients", &node.name, "restarts"], 1);
        tuning.iter().for_each(|_| self.note(Event::Retuned));
        // It may rewind. The healed phase checks that it gets its final block back.
        (self.powers[NODE], self.final_slot) = (ProcessState::Up, 0);
        Ok(())
    }

    fn set_paused(&mut self, node: usize, paused: bool) -> Checked {
        self.process(node)?.set_paused(paused);
        if node == ENGINE {
            self.node().is_engine_paused = paused;
        }
        self.powers[node] = if paused { ProcessState::Paused } else { ProcessState::Up };
        // Only the beacon node has a timeline, on which a paused engine is a delay.
        paused.then(|| self.note(if node == ENGINE { Event::Delayed } else { Event::Paused }));
        Ok(())
    }

    fn process(&mut self, node: usize) -> Result<&mut NodeProcess> {
        if node == ENGINE {
            self.node().engine.launched()
        } else {
            Ok(&mut self.node().process.launched)
        }
    }

    fn kill(&mut self, _: usize) -> Checked {
        self.take_down(Event::Killed)
    }

    /// No beacon node promises anything of a clean stop.
    fn stop(&mut self, _: usize) -> Checked {
        self.take_down(Event::Stopped)
    }

    fn set_skew(&mut self, _: usize, seconds: i32) -> Checked {
        if self.node().process.launched.skew(seconds)? {
            self.note(Event::Skewed);
        } else {
            self.devnet
                .counters
                .add(&["clients", &self.devnet.nodes[NODE].name, "clocks_not_moved"], 1);
        }
        Ok(())
    }

    fn poll(&mut self) -> Checked<Vec<NodeStatus>> {
        self.publish_due_block()?;
        std::thread::sleep(POLL_INTERVAL);
        if self.powers[NODE] == ProcessState::Up {
            self.read()?;
        }
        let view = &self.devnet.view;
        let position = if self.head == view.head { NodeFlag::AtHead } else { NodeFlag::Behind };
        let is_finalizing = self.final_slot + FINALITY_LAG > view.slot;
        let finality = if is_finalizing { NodeFlag::Finalizing } else { NodeFlag::NotFinalizing };
        let status = |process_state, flags| NodeStatus {
            process_state,
            head: None,
            told: 0,
            finalized: 0,
            flags,
        };
        let flags =
            if self.powers[NODE] == ProcessState::Down { vec![] } else { vec![position, finality] };
        Ok(vec![status(self.powers[NODE], flags), status(self.powers[ENGINE], Vec::new())])
    }

    fn recover_and_check(&mut self) -> Checked {
        self.node().process.launched.skew(0)?;
        self.devnet.spec.call::<()>("set_voting", json!({ "percent": 100 }))?;
        if self.powers[NODE] == ProcessState::Down {
            self.restart(NODE, None)?;
        }
        [NODE, ENGINE].into_iter().try_for_each(|node| self.set_paused(node, false))?;
        if self.is_faulted() {
            self.node().peers.disconnect();
        }
        ["recovery", "twin", "finality"]
            .iter()
            .for_each(|check| self.devnet.counters.add(&["lanes", LANE, "checks", check], 1));
        let healed = self.with(|devnet| honest::sync(devnet).and_then(|()| chain::check(devnet)));
        self.config.checks.note(&self.devnet.nodes[NODE].name, Check::Healing, [healed])?;
        // It is the other side of the comparison, without which the node would have run alone.
        self.config.checks.note(&self.devnet.spec.name, Check::Healing, [Ok(())])?;
        Ok(())
    }

    fn counters(&mut self) -> Counters {
        let mut counters = std::mem::take(&mut self.devnet.counters);
        counters.add(&["clients", &self.devnet.spec.name, "cases"], 1);
        counters
    }
}
