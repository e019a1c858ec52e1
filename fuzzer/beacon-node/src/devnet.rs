//! One chain with its beacon nodes, and the specification that follows each of them.

use crate::payloads::Payloads;
use crate::{BeaconDevnetSetup, ConsensusSpec, DevnetNode, DevnetPlan, Upgrades};
use alloy_primitives::{B256, FixedBytes, hex};
use anyhow::Result;
use dissent_beacon_peer::{BeaconBlockStore, BeaconStatus, Checkpoint, SignedBlock};
use dissent_chain::{Fork, ForkSchedule};
use dissent_clients::{BeaconGenesis, Client};
use dissent_live::{Abort, Checked};
use dissent_oracle::{Cause, Check, ClientResult, Fact, Facts, Mismatch, RunReport};
use dissent_process::Wait;
use dissent_util::{Counters, in_parallel};
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

pub const SLOTS_PER_EPOCH: u64 = 8;
/// With a node's start, this is long enough ago for an epoch to be final.
const GENESIS_SLOTS_AGO: u64 = 26;

#[derive(Deserialize)]
struct StartReply {
    #[serde(flatten)]
    genesis: BeaconGenesis,
    messages: Vec<String>,
}

/// Where the specification's chain stands.
#[derive(Default, Deserialize)]
pub struct SpecView {
    pub slot: u64,
    digest: FixedBytes<4>,
    pub has_blobs: bool,
    pub has_columns: bool,
    pub head: B256,
    pub head_slot: u64,
    pub finalized: Checkpoint,
    /// A node need not serve blocks from before it.
    pub oldest_served_slot: u64,
    pub is_block_due: bool,
    pub is_forked: bool,
    /// The kinds of gossip that cannot be sent now.
    spent_kinds: Vec<String>,
    blocks: Vec<SignedBlock>,
}

impl SpecView {
    pub fn is_spent(&self, message: &str) -> bool {
        self.spent_kinds.iter().any(|spent| spent == message_kind(message))
    }
}

/// As in `attestation`, for `attestation.data.slot` or `attestation:late`.
pub fn message_kind(message: &str) -> &str {
    message.split(['.', ':']).next().unwrap_or(message)
}

pub struct WrongReaction {
    pub check: Check,
    pub mismatch: Mismatch,
    /// The node and the message, if it was forwarded after it had been taken as refused.
    pub late_forward: Option<(usize, String)>,
}

pub struct BeaconDevnet {
    pub(crate) lane: String,
    /// Its last.
    pub fork: Fork,
    pub plan: DevnetPlan,
    pub started: Instant,
    /// How much of its life has gone into waiting for a slot.
    pub waited: Duration,
    /// A finding is being confirmed or replayed, so a silent node gets all its time.
    pub is_patient: bool,
    pub spec: ConsensusSpec,
    pub view: SpecView,
    /// The names of the gossip that the specification can write.
    pub gossip: Vec<String>,
    /// Other code names one by its index.
    pub nodes: Vec<DevnetNode>,
    store: Arc<Mutex<BeaconBlockStore>>,
    /// The wrong reactions since these were last taken, after which the nodes are fit for more.
    pub wrong_reactions: Vec<WrongReaction>,
    /// The chain up to a valid payload that an execution node has rejected, as a blockchain test.
    pub rejected_payloads: Option<String>,
    /// Of the script that is being played.
    pub report: RunReport,
    pub counters: Counters,
    /// What the fake peers have sent and served, which not every lane shows.
    pub traffic: Counters,
}

impl BeaconDevnet {
    /// The nodes have only their genesis so far.
    pub fn start(
        setup: &BeaconDevnetSetup,
        clients: &[Client],
        (fork, plan): (Fork, &DevnetPlan),
        mut spec: ConsensusSpec,
    ) -> Result<Self> {
        let engines = clients.iter().flat_map(|client| setup.engines.get(&client.name));
        let everyone: Vec<_> = clients.iter().chain(engines).collect();
        let is_known =
            |&it: &Fork| it <= fork && everyone.iter().all(|client| client.node_knows(it));
        let forks = Fork::ALL.into_iter().filter(|it| is_known(it) || *it == fork);
        let upgrades = Upgrades::new(forks, plan.fork_epochs.iter().map(|&it| it.into()));
        let slot_seconds =
            clients.iter().map(|it| it.quirks.least_slot_seconds.into()).fold(1, u64::max);
        let genesis_time = since_1970().as_secs() - GENESIS_SLOTS_AGO * slot_seconds;
        let time_of = |epoch| genesis_time + epoch * SLOTS_PER_EPOCH * slot_seconds;
        let later = upgrades.0[1..].iter().map(|&(fork, epoch)| (fork, time_of(epoch))).collect();
        let schedule = ForkSchedule { first: upgrades.0[0].0, upgrades: later };
        let payloads = Payloads::new(schedule, plan.has_cases);
        let request = json!({
            "upgrades": upgrades.to_json(),
            "slot_seconds": slot_seconds,
            "seed": plan.seed,
            "nodes": Vec::from_iter(clients.iter().map(|client| &client.name)),
            "genesis_time": genesis_time,
            "execution": payloads.describe(),
        });
        let execution_genesis = payloads.genesis().clone();
        spec.payloads = Some(payloads);
        let StartReply { genesis, messages } = spec.call("start", request)?;
        let (slot, store) =
            (Duration::from_secs(slot_seconds), Arc::<Mutex<BeaconBlockStore>>::default());
        let start = |client| {
            DevnetNode::start(setup, client, (&genesis, &execution_genesis), slot, store.clone())
        };
        let nodes = thread::scope(|scope| {
            let nodes =
                scope.spawn(|| in_parallel(clients, start).into_iter().collect::<Result<_>>());
            spec.call::<()>("catch_up", json!({}))?;
            nodes.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        Ok(Self {
            lane: setup.lane.clone(),
            fork,
            plan: plan.clone(),
            started: Instant::now(),
            waited: Duration::ZERO,
            is_patient: true,
            spec,
            view: SpecView::default(),
            gossip: messages,
            nodes,
            store,
            wrong_reactions: Vec::new(),
            rejected_payloads: None,
            report: RunReport::default(),
            counters: Counters::default(),
            traffic: Counters::default(),
        })
    }

    pub fn store(&self) -> MutexGuard<'_, BeaconBlockStore> {
        self.store.lock()
    }

    pub fn indices(&self) -> std::ops::Range<usize> {
        0..self.nodes.len()
    }

    /// Brings the view and the peers' blocks up to date.
    pub fn refresh_view(&mut self) -> Result<()> {
        let mut view: SpecView = self.spec.call("view", json!({}))?;
        let sealed = self.spec.payloads.as_mut().map(|it| std::mem::take(&mut it.transactions));
        self.traffic.add(&["transactions"], sealed.unwrap_or(0));
        let mut store = self.store();
        store.blocks.extend(view.blocks.drain(..).map(|block| (block.root, block)));
        let SpecView { digest, has_columns, head, head_slot, finalized, .. } = view;
        store.status = BeaconStatus { digest, has_columns, head, head_slot, finalized };
        drop(store);
        let served = self.nodes.iter().map(|node| node.peers.take_blocks_served()).sum();
        self.traffic.add(&["blocks_served"], served);
        self.view = view;
        Ok(())
    }

    /// Has the specification make the blocks that are due, without gossiping them.
    pub fn catch_up(&mut self) -> Result<()> {
        self.spec.call::<()>("catch_up", json!({}))?;
        self.refresh_view()
    }

    /// Asks until there is an answer, or the node has had its time.
    pub fn poll<T>(
        &mut self,
        node: usize,
        wait: Wait,
        mut ask: impl FnMut(&mut Self) -> Checked<Option<T>>,
    ) -> Checked<Option<T>> {
        let deadline = self.nodes[node].process.launched.timer().deadline(wait);
        let started = Instant::now();
        loop {
            let is_last_try = deadline.has_passed();
            let answer = ask(self)?;
            if answer.is_some() || is_last_try {
                return Ok(answer);
            }
            let pause = started.elapsed() / 8;
            thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(200)));
        }
    }

    pub fn mismatch(&self, node: usize, cause: Cause, actual: &str, expected: &str) -> Mismatch {
        let answers = [actual.into(), expected.into()];
        let mismatch = self.spec.mismatch(&self.lane, &self.nodes[node].name, cause, answers);
        let place = format!("slot {} of the devnet", self.view.slot);
        Mismatch { place, facts: self.facts(), ..mismatch }
    }

    pub(crate) fn violation(
        &self,
        node: usize,
        cause: Cause,
        actual: &str,
        expected: &str,
    ) -> Abort {
        self.mismatch(node, cause, actual, expected).into()
    }

    /// Notes a wrong reaction to the message of this name.
    pub fn note_wrong(
        &mut self,
        check: Check,
        message: &str,
        mut mismatch: Mismatch,
    ) -> &mut WrongReaction {
        mismatch.facts.insert(Fact::Forgery, message.into());
        mismatch.place += &format!(", on the message {message}");
        self.wrong_reactions.push_mut(WrongReaction { check, mismatch, late_forward: None })
    }

    pub(crate) fn facts(&self) -> Facts {
        [(Fact::Fork, self.fork.into())].into()
    }

    /// At the current fork.
    pub fn topic(&self, name: &str) -> String {
        topic(self.view.digest, name)
    }

    /// For what is no finding. The specification is the other side of every comparison.
    pub fn note(&mut self, node: usize, check: Check, result: impl Into<ClientResult>) {
        let result = result.into();
        if result == ClientResult::Passed {
            self.report.note(&self.spec.name, check, ClientResult::Passed);
        }
        self.report.note(&self.nodes[node].name, check, result);
    }
}

pub(crate) fn topic(digest: FixedBytes<4>, name: &str) -> String {
    format!("/eth2/{}/{name}/ssz_snappy", hex::encode(digest))
}

pub(crate) fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
