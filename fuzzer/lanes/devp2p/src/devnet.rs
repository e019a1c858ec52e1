//! A set of running nodes on one chain, with the sealing client following it.

use crate::follower::Follower;
use crate::node::recovery::RecoveryChain;
use crate::{Devp2pSetup, LANE};
use alloy_primitives::map::B256Map;
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_chain::{Genesis, ServedBlock};
use dissent_clients::{Client, Node};
use dissent_diff::{ClientFailure, ClientHandle};
use dissent_eth_node::{NodeUnderTest, Violation};
use dissent_eth_peer::{BlockStore, ChainBlock};
use dissent_oracle::{Check, Mismatch, Rules, RunReport};
use dissent_util::{Counters, in_parallel};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Why a script stopped before its end.
pub(crate) enum EarlyEnd {
    /// The verdicts on a chain are at odds. `block` is its first that anyone rejects.
    Verdicts {
        check: Check,
        mismatch: Box<Mismatch>,
        block: Arc<ChainBlock>,
    },
    Failures(Vec<ClientFailure>),
    Error(anyhow::Error),
}

impl From<anyhow::Error> for EarlyEnd {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

impl From<ClientFailure> for EarlyEnd {
    fn from(failure: ClientFailure) -> Self {
        Self::Failures(vec![failure])
    }
}

pub(crate) type RoundResult<T = ()> = Result<T, EarlyEnd>;

/// A chain that is put on offer.
pub(crate) struct Branch {
    pub(crate) tip: Arc<ChainBlock>,
    /// The part of it that the current script adds, oldest first.
    pub(crate) fresh: Vec<Arc<ChainBlock>>,
}

/// A valid chain that a node did not take from its peer.
pub(crate) struct Stall {
    pub(crate) node: String,
    pub(crate) tip: Arc<ChainBlock>,

    /// It took the chain through the Engine API.
    pub(crate) accepted: bool,
}

pub struct Devnet {
    pub(crate) genesis: Arc<Genesis>,
    /// Those of the current script whose nodes have not been replaced. No further script should run then.
    pub(crate) stalls: Vec<Stall>,
    /// The nodes that have failed to sync a valid chain, and have yet to show that they recover.
    pub(crate) unrecovered: BTreeSet<String>,
    pub(crate) nodes: Vec<NodeUnderTest>,
    pub(crate) store: Arc<BlockStore>,
    pub(crate) follower: Follower,
    /// The follower's reason for each block that it rejects, of those that are not forged.
    pub(crate) rejected: B256Map<String>,
    pub(crate) rules: Arc<Rules>,
    /// The first and last block of the recovery chain of the last script that ran to its end.
    pub(crate) recovery_chain: Option<(Arc<ChainBlock>, Arc<ChainBlock>)>,
    /// The height of the block that the current script builds on.
    pub(crate) base: u64,
    /// The name of the follower's client.
    pub(crate) sealer: String,
    /// Of the current script.
    pub(crate) report: RunReport,
    pub(crate) counters: Counters,
}

pub(crate) fn start_node(
    setup: &Devp2pSetup,
    client: &Client,
    genesis: &Genesis,
    store: &Arc<BlockStore>,
) -> Result<NodeUnderTest> {
    let ports = setup.ports.get(&client.name).copied().unwrap_or_default();
    let process = Node::start(client, genesis, ports, setup.comparison.limits, &setup.scratch)?;
    let mut node = NodeUnderTest::new(client, process, store, &genesis.schedule)?;
    if client.is_attached() {
        // It may still be waiting for a peer from an earlier turn.
        node.may_distrust_peer = true;
        node.peer.server.lock().losses += 1;
    }
    Ok(node)
}

impl Devnet {
    /// The inner error is that of the sealing client.
    pub(crate) fn start(
        setup: &Devp2pSetup,
        genesis: &Arc<Genesis>,
        follower: ClientHandle,
    ) -> Result<Result<Self, ClientError>> {
        let store = Arc::new(BlockStore::new(genesis));
        let able = setup.nodes.iter().filter(|client| client.knows_all(&genesis.schedule));
        let start = |client| start_node(setup, client, genesis, &store);
        // Attached nodes are taken in order, or the campaign and its reproducer could each hold one.
        let nodes = if setup.nodes.iter().any(Client::is_attached) {
            able.map(start).collect()
        } else {
            in_parallel(able, start)
        };
        let nodes = nodes.into_iter().collect::<Result<_>>()?;
        Ok(Follower::new(follower, genesis).map(|follower| Self {
            genesis: genesis.clone(),
            stalls: Vec::new(),
            unrecovered: BTreeSet::new(),
            nodes,
            store,
            follower,
            rejected: B256Map::default(),
            rules: setup.comparison.rules.clone().into(),
            recovery_chain: None,
            base: 0,
            sealer: setup.comparison.sealer().name.clone(),
            report: RunReport::default(),
            counters: Counters::default(),
        }))
    }

    /// An honest chain on the last head that the nodes have not been at odds over.
    pub(crate) fn recovery_chain(&self) -> Option<RecoveryChain> {
        let (first, tip) = self.recovery_chain.clone()?;
        Some(self.chain_between(first.parent.as_ref()?, &tip))
    }

    pub(crate) fn chain_between(
        &self,
        base: &Arc<ChainBlock>,
        tip: &Arc<ChainBlock>,
    ) -> RecoveryChain {
        let (genesis, store, rules) =
            (self.genesis.clone(), self.store.clone(), self.rules.clone());
        RecoveryChain { genesis, store, rules, base: base.clone(), tip: tip.clone() }
    }

    pub(crate) fn add(&mut self, sealed: &ServedBlock) -> RoundResult<Arc<ChainBlock>> {
        let block = Arc::make_mut(&mut self.store).add(sealed)?;
        if block.forgery.is_none() {
            let verdict = self.follower.follow(&block.raw)?;
            self.rejected.extend(verdict.err().map(|reason| (block.hash, reason)));
        }
        Ok(block)
    }

    pub(crate) fn each<T: Send>(
        &mut self,
        job: impl Fn(&mut NodeUnderTest) -> Result<T, ClientError> + Sync,
    ) -> RoundResult<Vec<(String, T)>> {
        let (mut done, mut failures) = (Vec::new(), Vec::new());
        for (client, result) in in_parallel(&mut self.nodes, |node| (node.name.clone(), job(node)))
        {
            match result {
                Ok(result) => done.push((client, result)),
                Err(error) => failures.push(ClientFailure { client, error }),
            }
        }
        if failures.is_empty() { Ok(done) } else { Err(EarlyEnd::Failures(failures)) }
    }

    pub(crate) fn offer(&mut self, tip: &Arc<ChainBlock>) -> Branch {
        self.nodes.iter_mut().for_each(|node| node.offer(&self.store, tip));
        Branch { tip: tip.clone(), fresh: tip.above(self.base) }
    }

    /// Adds to one of the lane's counters.
    pub(crate) fn count(&mut self, name: &str, amount: u64) {
        self.counters.add(&["lanes", LANE, name], amount);
    }

    pub(crate) fn mismatch(&self, violation: Violation, tip: &Arc<ChainBlock>) -> Mismatch {
        violation.mismatch(LANE, tip, &self.genesis)
    }

    /// For a mismatch that leaves the nodes in step, so that the script goes on.
    pub(crate) fn vote_and_record(&mut self, check: Check, mismatch: Mismatch) {
        self.report.record_vote(check, [""; 0], self.rules.judge(mismatch));
    }
}
