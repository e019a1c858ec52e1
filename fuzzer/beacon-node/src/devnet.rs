//! One beacon node with its execution node, its fake peers, and the specification that follows it.

use crate::payloads::Payloads;
use crate::{BeaconDevnetSetup, ConsensusSpec};
use alloy_primitives::{B256, FixedBytes, hex};
use anyhow::Result;
use dissent_beacon_peer::api::BeaconApi;
use dissent_beacon_peer::peer::codec;
use dissent_beacon_peer::peer::server::{self, BeaconServer};
use dissent_beacon_peer::ranges::RangeForgery;
use dissent_beacon_peer::{BeaconBlockStore, BeaconPeer, BeaconStatus, Checkpoint, SignedBlock};
use dissent_chain::Fork;
use dissent_clients::{BeaconGenesis, BeaconNode, Client, Node, Ports};
use dissent_live::{Abort, Checked};
use dissent_oracle::{Cause, Check, ClientResult, Fact, Facts, Mismatch, RunReport};
use dissent_process::Wait;
use dissent_util::Counters;
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

/// A slot is a second. With a node's start, this is long enough ago for an epoch to be final.
const GENESIS_AGO: Duration = Duration::from_secs(26);
/// Nodes mute a peer after about a dozen invalid messages.
const MAX_REJECTED_MESSAGES: u32 = 8;

#[derive(Deserialize)]
struct StartReply {
    #[serde(flatten)]
    genesis: BeaconGenesis,
    digest: FixedBytes<4>,
    messages: Vec<String>,
}

/// Where the specification's chain stands.
#[derive(Default, Deserialize)]
pub struct SpecView {
    pub slot: u64,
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

pub struct BeaconDevnet {
    pub(crate) lane: String,
    pub name: String,

    pub engine_name: String,
    pub fork: Fork,
    pub started: Instant,
    pub spec: ConsensusSpec,
    pub view: SpecView,
    /// The names of the gossip that the specification can write.
    pub gossip: Vec<String>,
    pub node: BeaconNode,
    pub engine: Node,
    /// By a fault, so that its silence is not its own.
    pub is_engine_paused: bool,
    pub api: BeaconApi,
    store: Arc<Mutex<BeaconBlockStore>>,
    pub honest: Option<BeaconPeer>,
    pub hostile: Option<BeaconPeer>,
    /// The next hostile identity, which connects while this one is in use.
    standby_peer: Option<BeaconPeer>,
    pub rejected_messages: u32,
    peers_dialled: u16,
    /// The node's counts of verdicts, when they were last read.
    pub(crate) verdicts: Vec<u64>,
    /// The slot of the latest block that the node has called final.
    pub final_slot: u64,
    /// Of the script that is being played.
    pub report: RunReport,
    pub counters: Counters,
    /// What the fake peers have sent and served, which not every lane shows.
    pub traffic: Counters,
}

impl BeaconDevnet {
    /// The node has only its genesis so far.
    pub fn start(
        setup: &BeaconDevnetSetup,
        client: &Client,
        fork: Fork,
        mut spec: ConsensusSpec,
    ) -> Result<Self> {
        let BeaconDevnetSetup { limits, scratch, .. } = setup;
        let payloads = Payloads::new(fork, setup.sealer.adapter(*limits))?;
        let engine =
            Node::start(&setup.engine, payloads.genesis(), Ports::default(), *limits, scratch)?;
        let request = json!({
            "fork": fork.consensus_name(),
            "genesis_time": (since_1970() - GENESIS_AGO).as_secs(),
            "execution_hash": payloads.genesis().header.hash_slow(),
        });
        spec.payloads = Some(payloads);
        let StartReply { genesis, digest, messages } = spec.call("start", request)?;
        let node = thread::scope(|scope| {
            let node = scope
                .spawn(|| BeaconNode::start(client, &genesis, &engine.endpoints, *limits, scratch));
            spec.call::<()>("catch_up", json!({}))?;
            node.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        let mut store = BeaconBlockStore::default();
        store.status.digest = digest;
        Ok(Self {
            lane: setup.lane.clone(),
            name: client.name.clone(),

            engine_name: setup.engine.name.clone(),
            fork,
            started: Instant::now(),
            spec,
            view: SpecView::default(),
            gossip: messages,
            api: BeaconApi::new(&node)?,
            node,
            engine,
            is_engine_paused: false,
            store: Arc::new(store.into()),
            honest: None,
            hostile: None,
            standby_peer: None,
            rejected_messages: 0,
            peers_dialled: 0,
            verdicts: Vec::new(),
            final_slot: 0,
            report: RunReport::default(),
            counters: Counters::default(),
            traffic: Counters::default(),
        })
    }

    pub fn store(&self) -> MutexGuard<'_, BeaconBlockStore> {
        self.store.lock()
    }

    /// Brings the view and the peers' blocks up to date.
    pub fn refresh_view(&mut self) -> Result<()> {
        let mut view: SpecView = self.spec.call("view", json!({}))?;
        // Each block's payload holds one.
        self.traffic.add(&["transactions"], view.blocks.len() as u64);
        let mut store = self.store();
        store.blocks.extend(view.blocks.drain(..).map(|block| (block.root, block)));
        let SpecView { head, head_slot, finalized, .. } = view;
        store.status = BeaconStatus { head, head_slot, finalized, ..store.status };
        drop(store);
        let servers = self.honest.iter().chain(&self.hostile).map(|peer| &peer.server);
        let served = servers.map(|server| server.blocks_served.swap(0, Relaxed)).sum();
        self.traffic.add(&["blocks_served"], served);
        self.view = view;
        Ok(())
    }

    /// Has the specification make the blocks that are due, without gossiping them.
    pub fn catch_up(&mut self) -> Result<()> {
        self.spec.call::<()>("catch_up", json!({}))?;
        self.refresh_view()
    }

    pub(crate) fn dial(
        &mut self,
        forgery: Option<(&'static RangeForgery, u32)>,
    ) -> Result<BeaconPeer> {
        self.peers_dialled += 1;
        let server = BeaconServer { store: self.store.clone(), forgery, ..Default::default() };
        BeaconPeer::dial(self.node.p2p, self.peers_dialled, server)
    }

    /// Tells the node the truth about the chain.
    pub(crate) fn greet(&self, peer: &mut BeaconPeer) -> Result<()> {
        let version = BeaconStatus::version(self.fork);
        let status = codec::encode(&self.store().status.encode(version));
        let deadline = self.node.launched.timer().deadline(Wait::Rpc);
        peer.request((server::STATUS, version), &status, &deadline).map(drop)
    }

    /// A hostile identity that the node still listens to.
    pub fn hostile(&mut self) -> Result<&mut BeaconPeer> {
        let is_usable =
            |peer: &BeaconPeer| !peer.has_ended() && self.rejected_messages < MAX_REJECTED_MESSAGES;
        let peer = match self.hostile.take().filter(is_usable) {
            Some(peer) => peer,
            None => {
                let waiting = self.standby_peer.take().filter(|peer| !peer.has_ended());
                let mut peer = waiting.map_or_else(|| self.dial(None), Ok)?;
                if self.greet(&mut peer).is_err() {
                    // The node may have dropped a standby peer that said nothing.
                    peer = self.dial(None)?;
                    self.greet(&mut peer)?;
                }
                (self.standby_peer, self.rejected_messages) = (Some(self.dial(None)?), 0);
                peer
            }
        };
        Ok(self.hostile.insert(peer))
    }

    /// Asks until there is an answer, or the node has had its time.
    pub fn poll<T>(
        &mut self,
        wait: Wait,
        mut ask: impl FnMut(&mut Self) -> Checked<Option<T>>,
    ) -> Checked<Option<T>> {
        let (started, deadline) = (Instant::now(), self.node.launched.timer().deadline(wait));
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

    pub fn mismatch(&self, cause: Cause, actual: &str, expected: &str) -> Box<Mismatch> {
        let answers = [actual.into(), expected.into()];
        let mismatch = self.spec.mismatch(&self.lane, &self.name, cause, answers);
        let place = format!("slot {} of the devnet", self.view.slot);
        Box::new(Mismatch { place, facts: self.facts(), ..mismatch })
    }

    pub(crate) fn violation(&self, cause: Cause, actual: &str, expected: &str) -> Abort {
        Abort::Violation(self.mismatch(cause, actual, expected))
    }

    /// A wrong reaction to the message of this name.
    pub fn recoverable(&self, check: Check, message: &str, mut mismatch: Box<Mismatch>) -> Abort {
        mismatch.facts.insert(Fact::Forgery, message.into());
        mismatch.place += &format!(", on the message {message}");
        Abort::Recoverable(check, mismatch)
    }

    pub(crate) fn facts(&self) -> Facts {
        [(Fact::Fork, self.fork.into())].into()
    }

    pub fn topic(&self, name: &str) -> String {
        format!("/eth2/{}/{name}/ssz_snappy", hex::encode(self.store().status.digest))
    }

    /// For what is no finding. The specification is the other side of every comparison.
    pub fn note(&mut self, check: Check, result: impl Into<ClientResult>) {
        let result = result.into();
        if result == ClientResult::Passed {
            self.report.note(&self.spec.name, check, ClientResult::Passed);
        }
        self.report.note(&self.name, check, result);
    }
}

pub(crate) fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
