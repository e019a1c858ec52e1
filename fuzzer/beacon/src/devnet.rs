//! One beacon node with its execution node, its fake peers, and the specification that follows it.

use crate::api::Api;
use crate::failure::Outcome;
use crate::library::{Block, Checkpoint, Library, Status};
use crate::payloads::Payloads;
use crate::peer::{Peer, codec, desk, desk::Desk};
use crate::ranges::Forgery;
use crate::spec::Spec;
use crate::{LANE, Setup};
use alloy_primitives::{B256, FixedBytes};
use anyhow::Result;
use dissent_chain::Fork;
use dissent_devnet::{BeaconGenesis, BeaconNode, Client, Node, Ports, Wait};
use dissent_oracle::{Check, ClientResult, RunReport, Tally};
use serde::Deserialize;
use serde_json::json;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

/// A slot is a second. With a node's start, this is long enough ago for an epoch to be final.
const GENESIS_AGO: Duration = Duration::from_secs(26);
/// Nodes mute a peer after about a dozen invalid messages.
const OFFENCES: u32 = 8;

#[derive(Deserialize)]
struct Start {
    #[serde(flatten)]
    genesis: BeaconGenesis,
    digest: FixedBytes<4>,
    messages: Vec<String>,
}

/// Where the specification's chain stands.
#[derive(Default, Deserialize)]
pub(crate) struct View {
    pub(crate) slot: u64,
    pub(crate) head: B256,
    pub(crate) head_slot: u64,
    pub(crate) finalized: Checkpoint,
    /// A node need not serve blocks from before it.
    pub(crate) oldest_served_slot: u64,
    pub(crate) is_block_due: bool,
    pub(crate) is_forked: bool,
    /// The kinds of gossip that cannot be sent now.
    pub(crate) spent_kinds: Vec<String>,
    blocks: Vec<Block>,
}

pub(crate) struct Devnet {
    pub(crate) name: String,
    pub(crate) spec_name: String,
    pub(crate) engine_name: String,
    pub(crate) fork: Fork,
    pub(crate) started: Instant,
    pub(crate) spec: Spec,
    pub(crate) view: View,
    /// The names of the gossip that the specification can write.
    pub(crate) gossip: Vec<String>,
    pub(crate) node: BeaconNode,
    pub(crate) engine: Node,
    /// By a fault, so that its silence is not its own.
    pub(crate) is_engine_paused: bool,
    pub(crate) api: Api,
    library: Arc<Mutex<Library>>,
    pub(crate) honest: Option<Peer>,
    pub(crate) hostile: Option<Peer>,
    /// The next hostile identity, which connects while this one is in use.
    understudy: Option<Peer>,
    pub(crate) offences: u32,
    peers_dialled: u16,
    /// The node's counts of verdicts, when they were last read.
    pub(crate) verdicts: Vec<u64>,
    /// The slot of the latest block that the node has called final.
    pub(crate) final_slot: u64,
    /// Of the script that is being played.
    pub(crate) report: RunReport,
    pub(crate) tally: Tally,
}

impl Devnet {
    /// The node has only its genesis so far.
    pub(crate) fn start(
        setup: &Setup,
        client: &Client,
        fork: Fork,
        mut spec: Spec,
    ) -> Result<Self> {
        let Setup { limits, scratch, .. } = setup;
        let payloads = Payloads::new(fork, setup.sealer.adapter(*limits))?;
        let engine =
            Node::start(&setup.engine, payloads.genesis(), Ports::default(), *limits, scratch)?;
        let request = json!({
            "fork": fork.consensus_name(),
            "genesis_time": (since_1970() - GENESIS_AGO).as_secs(),
            "execution_hash": payloads.genesis().header.hash_slow(),
        });
        spec.payloads = Some(payloads);
        let Start { genesis, digest, messages } = spec.call("start", request)?;
        let node = thread::scope(|scope| {
            let node = scope
                .spawn(|| BeaconNode::start(client, &genesis, &engine.endpoints, *limits, scratch));
            spec.call::<()>("catch_up", json!({}))?;
            node.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        let library =
            Library { status: Status { digest, ..Status::default() }, ..Library::default() };
        Ok(Self {
            name: client.name.clone(),
            spec_name: setup.spec.name.clone(),
            engine_name: setup.engine.name.clone(),
            fork,
            started: Instant::now(),
            spec,
            view: View::default(),
            gossip: messages,
            api: Api::new(&node)?,
            node,
            engine,
            is_engine_paused: false,
            library: Arc::new(library.into()),
            honest: None,
            hostile: None,
            understudy: None,
            offences: 0,
            peers_dialled: 0,
            verdicts: Vec::new(),
            final_slot: 0,
            report: RunReport::default(),
            tally: Tally::default(),
        })
    }

    pub(crate) fn library(&self) -> MutexGuard<'_, Library> {
        self.library.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Brings the view and the peers' library up to date.
    pub(crate) fn look(&mut self) -> Result<()> {
        let mut view: View = self.spec.call("view", json!({}))?;
        // Each block's payload holds one.
        self.tally.add(&["lanes", LANE, "transactions"], view.blocks.len() as u64);
        let mut library = self.library();
        library.blocks.extend(view.blocks.drain(..).map(|block| (block.root, block)));
        let View { head, head_slot, finalized, .. } = view;
        library.status = Status { head, head_slot, finalized, ..library.status };
        drop(library);
        let desks = self.honest.iter().chain(&self.hostile).map(|peer| &peer.desk);
        let served = desks.map(|desk| desk.blocks_served.swap(0, Relaxed)).sum();
        self.tally.add(&["lanes", LANE, "blocks_served"], served);
        self.view = view;
        Ok(())
    }

    pub(crate) fn dial(&mut self, lie: Option<(&'static Forgery, u32)>) -> Result<Peer> {
        self.peers_dialled += 1;
        let desk = Desk {
            library: self.library.clone(),
            lie,
            blocks_served: 0.into(),
            lies_served: 0.into(),
        };
        Peer::dial(self.node.p2p, self.peers_dialled, desk)
    }

    /// Tells the node the truth about the chain.
    pub(crate) fn greet(&self, peer: &mut Peer) -> Result<()> {
        let version = Status::version(self.fork);
        let status = codec::encode(&self.library().status.encode(version));
        peer.request((desk::STATUS, version), &status, &self.node.timer().deadline(Wait::Rpc))
            .map(drop)
    }

    /// A hostile identity that the node still listens to.
    pub(crate) fn hostile(&mut self) -> Result<&mut Peer> {
        let is_usable = |peer: &Peer| peer.end().is_none() && self.offences < OFFENCES;
        let peer = match self.hostile.take().filter(is_usable) {
            Some(peer) => peer,
            None => {
                let waiting = self.understudy.take().filter(|peer| peer.end().is_none());
                let mut peer = waiting.map_or_else(|| self.dial(None), Ok)?;
                if self.greet(&mut peer).is_err() {
                    // The node may have tired of an understudy that said nothing.
                    peer = self.dial(None)?;
                    self.greet(&mut peer)?;
                }
                (self.understudy, self.offences) = (Some(self.dial(None)?), 0);
                peer
            }
        };
        Ok(self.hostile.insert(peer))
    }

    /// Asks until there is an answer, or the node has had its time.
    pub(crate) fn poll<T>(
        &mut self,
        wait: Wait,
        mut ask: impl FnMut(&mut Self) -> Outcome<Option<T>>,
    ) -> Outcome<Option<T>> {
        let (started, deadline) = (Instant::now(), self.node.timer().deadline(wait));
        loop {
            let is_last_try = deadline.has_passed();
            let answer = ask(self)?;
            if answer.is_some() || is_last_try {
                return Ok(answer);
            }
            thread::sleep(
                (started.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(200)),
            );
        }
    }

    /// For what is no finding. The specification is the other side of every comparison.
    pub(crate) fn note(&mut self, check: Check, result: impl Into<ClientResult>) {
        let result = result.into();
        if result == ClientResult::Passed {
            self.report.note(&self.spec_name, check, ClientResult::Passed);
        }
        self.report.note(&self.name, check, result);
    }
}

pub(crate) fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
