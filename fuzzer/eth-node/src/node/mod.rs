//! One node under test: its process, its two HTTP interfaces, and the fake peer's connections to it.

mod answers;
mod chain;
mod engine_calls;
mod forkchoice;

use alloy_primitives::B256;
use answers::AnswerLog;
use anyhow::{Result, anyhow};
use chain::OfferedChain;
use dissent_adapter::ClientError;
use dissent_chain::ForkSchedule;
use dissent_clients::{Client, Node, Quirks};
use dissent_eth_peer::wire::eth::Query;
use dissent_eth_peer::{
    BlockStatus, BlockStore, ChainBlock, EthPeer, PeerSlot, Reaction, RpcClient, RpcError,
};
use dissent_process::{Deadline, Wait};
use forkchoice::{ForkchoiceCalls, POLL_INTERVAL};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

const MAX_STALE_REQUESTS: u64 = 100;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
pub struct NodeUnderTest {
    pub name: String,
    pub quirks: Quirks,
    pub process: Node,
    pub rpc: RpcClient,
    pub peer: EthPeer,
    pub chain: OfferedChain,
    pub answers: AnswerLog,
    forkchoice: ForkchoiceCalls,
    /// It has been sent a dialogue or an invalid chain since it started.
    pub may_distrust_peer: bool,
    /// It has asked for nothing since a lane last gave up waiting for it.
    pub fell_silent: bool,
    had_peer: bool,
}

impl NodeUnderTest {
    /// Returns once the node answers, and has shown that it is on the store's genesis.
    pub fn new(
        client: &Client,
        process: Node,
        store: &Arc<BlockStore>,
        schedule: &ForkSchedule,
    ) -> anyhow::Result<Self> {
        let mut node = Self {
            name: client.name.clone(),
            quirks: client.quirks,
            rpc: RpcClient::new(&process),
            peer: EthPeer::new(&process, store),
            process,
            chain: OfferedChain::new(&store.genesis, schedule.clone()),
            answers: AnswerLog::default(),
            forkchoice: ForkchoiceCalls::default(),
            may_distrust_peer: false,
            fell_silent: false,
            had_peer: false,
        };
        node.make_first_calls().map_err(|error| anyhow!("{} {error}", client.name))?;
        Ok(node)
    }

    fn make_first_calls(&mut self) -> Result<(), ClientError> {
        self.check_genesis()?;
        if let Err(RpcError::Unusable(error)) = self.rpc.has_transaction(B256::ZERO) {
            let remedy = "if it is attached, give its JSON-RPC address with --http";
            return Err(ClientError::Broken(format!("{error}; {remedy}")));
        }
        self.chain.first_height = self.rpc.height().map_err(|error| self.client_error(error))?;
        // Nodes ignore their peers' transactions until they are told that their head is right.
        if self.rpc.head().map_err(|error| self.client_error(error))? == Some(self.chain.tip.hash) {
            self.set_head_to_tip()?;
        }
        Ok(())
    }

    /// Forgets all about the node's last process, and returns once its new one answers.
    pub fn reconnect(&mut self, store: &Arc<BlockStore>) -> Result<(), ClientError> {
        let pool_keys_used = self.peer.pool_keys_used;
        (self.rpc, self.peer) = (RpcClient::new(&self.process), EthPeer::new(&self.process, store));
        self.peer.pool_keys_used = pool_keys_used;
        (self.forkchoice, self.had_peer) = Default::default();
        self.offer(store, &store.genesis);
        self.check_genesis()
    }

    fn check_genesis(&mut self) -> Result<(), ClientError> {
        let (deadline, fork) = (self.deadline(Wait::Start), self.chain.schedule.last());
        loop {
            match self.rpc.canonical_hash(0) {
                Ok(Some(genesis)) if genesis == self.chain.tip.hash => return Ok(()),
                Ok(_) => {
                    let remedy =
                        format!("start it on the output of `dissent genesis --fork {fork}`");
                    return Err(ClientError::Broken(format!(
                        "it is not on dissent's genesis; {remedy}"
                    )));
                }
                // A container's ports are open before its node is.
                Err(RpcError::Unreachable(_) | RpcError::Late)
                    if !deadline.has_passed() && self.process.death(POLL_INTERVAL).is_none() => {}
                Err(error) => {
                    return Err(ClientError::Broken(format!(
                        "{error}\n{}",
                        self.process.last_lines()
                    )));
                }
            }
        }
    }

    /// Puts another chain on offer. Requests wait until something answers them.
    pub fn offer(&mut self, store: &Arc<BlockStore>, tip: &Arc<ChainBlock>) {
        self.chain.offer(tip);
        self.answers.begin_chain();
        self.peer.offer(store, tip);
        self.may_distrust_peer |= !tip.valid;
        self.peer.wait = self.chain.import_wait();
        self.rpc = self.rpc.with_wait(self.chain.import_wait());
    }

    /// It has reason to sync the chain on offer.
    pub fn is_behind(&self) -> bool {
        !self.quirks.syncs_only_higher_chains || self.chain.is_higher()
    }

    pub fn deadline(&self, wait: Wait) -> Deadline {
        self.process.timer().deadline(wait)
    }

    /// For pauses. Only a deadline can tell that the node is late.
    pub fn budget(&self, wait: Wait) -> Duration {
        self.process.timer().budget(wait)
    }

    /// Gives it time to settle before a call is made again.
    pub fn pause(&self) {
        thread::sleep(self.budget(Wait::Idle { blocks: 0 }));
    }

    /// It goes on asking for an old forgery, which nothing can answer and which would keep a core busy.
    pub fn is_retry_looping(&self) -> bool {
        self.peer.server.lock().stale_requests > MAX_STALE_REQUESTS
    }

    pub fn is_asking(&self) -> bool {
        self.peer.is_asked()
    }

    /// It has no sync under way, as far as it shows.
    pub fn is_idle(&self) -> bool {
        !self.is_asking() && !self.forkchoice.is_open() && !self.answers.has_undecided()
    }

    /// Its sync may then still be running blocks that it has already made its head.
    pub fn has_synced_and_been_handed_blocks(&self) -> bool {
        self.answers.took_a_payload && !self.peer.server.lock().served.is_empty()
    }

    /// Nothing, if that is no block of the store.
    pub fn head(&mut self) -> Result<Option<Arc<ChainBlock>>, ClientError> {
        let hash = match self.rpc.head() {
            // What it shows of its head is judged once it has accepted a chain.
            Err(error) if error.is_answer() => None,
            head => head.map_err(|error| self.client_error(error))?,
        };
        Ok(hash.and_then(|hash| self.peer.server.lock().store.get(hash).cloned()))
    }

    pub fn has_head(&mut self, block: &ChainBlock) -> Result<bool, ClientError> {
        Ok(self.head()?.is_some_and(|head| head.hash == block.hash))
    }

    pub fn tip_status(&self) -> Option<&BlockStatus> {
        self.answers.last.get(&self.chain.tip.hash)
    }

    /// The state, as the model sees it: no counters, hashes or times, and the slots in no order.
    pub fn state(&self) -> String {
        let server = self.peer.server.lock();
        let mut phases: Vec<_> =
            server.connections.iter().map(|connection| connection.phase).collect();
        phases.sort();
        let asking = match server.waiting.front().map(|request| &request.query) {
            Some(Query::Headers(_)) => ", asks for headers",
            Some(Query::Bodies(_)) => ", asks for bodies",
            Some(Query::AccessLists(_)) => ", asks for access lists",
            Some(Query::Pooled(_)) | None => "",
        };
        let status =
            self.tip_status().map_or("unseen".into(), |status| Reaction::from(status).name());
        let chain = if self.chain.tip.valid { "honest" } else { "forged" };
        let role = if self.answers.was_told_tip { "head" } else { "tip" };
        format!("{} and {}, {chain} {role} {status}{asking}", phases[1], phases[0])
    }

    /// Leaves it with one peer, which has sent it no forgery.
    pub fn connect_afresh(&mut self) -> Result<PeerSlot, ClientError> {
        self.connect_afresh_in(self.peer.honest_version)
    }

    /// Speaks that version of eth on this connection alone.
    pub fn connect_afresh_in(&mut self, version: u8) -> Result<PeerSlot, ClientError> {
        self.peer.keep_only_fresh(version);
        self.connect_in(version).inspect(|&slot| self.peer.keep_range_current(slot))
    }

    /// Gives a ready slot, unless the node drops the peer at once. It may, over a sync that it cannot finish.
    pub fn connect(&mut self) -> Result<PeerSlot, ClientError> {
        self.connect_in(self.peer.honest_version)
    }

    fn connect_in(&mut self, version: u8) -> Result<PeerSlot, ClientError> {
        if let Some(slot) = self.peer.ready_slot() {
            return Ok(slot);
        }
        // A node may refuse a connection while it is still clearing away the last one.
        let (deadline, mut pause) = (self.deadline(Wait::Rpc), Duration::ZERO);
        while !deadline.has_passed() {
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause + POLL_INTERVAL);
            self.check_alive(Duration::ZERO)?;
            let has_handshaken = self.peer.dial(0) == Reaction::Answered;
            self.peer.complete(0, version)?;
            let was_greeted =
                has_handshaken && self.peer.server.lock().connections[0].status.is_some();
            if self.peer.ready_slot().is_some() || was_greeted && self.may_distrust_peer {
                self.had_peer = true;
                return Ok(0);
            }
        }
        // A node that answers nothing, or no longer takes peers, has hung. That is not our failure.
        self.rpc.head().map_err(|error| self.client_error(error))?;
        if self.had_peer {
            return Err(ClientError::Hung);
        }
        Err(ClientError::Broken(format!("it takes no peer:\n{}", self.process.last_lines())))
    }

    pub fn check_alive(&mut self, grace: Duration) -> Result<(), ClientError> {
        self.process.death(grace).map_or(Ok(()), |death| Err(ClientError::Crashed(death)))
    }

    pub fn client_error(&mut self, error: RpcError) -> ClientError {
        match error {
            RpcError::Late | RpcError::Unreachable(ureq::Error::Timeout(_)) => {
                self.check_alive(Duration::ZERO).err().unwrap_or(ClientError::Hung)
            }
            RpcError::Unreachable(_) if let Some(death) = self.process.await_death() => {
                ClientError::Crashed(death)
            }
            // One that shuts down over an error closes its ports well before it exits.
            RpcError::Unreachable(_)
                if (error.is_refused() || self.rpc.head().is_err_and(|it| it.is_refused()))
                    && let Ok(process) = self.process.launched() =>
            {
                process.await_death(Wait::Stop).map_or(ClientError::Hung, ClientError::Crashed)
            }
            _ => ClientError::Broken(error.to_string()),
        }
    }
}
