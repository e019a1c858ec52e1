//! The fake peer, as one node sees it. It has two slots for connections, and so can be two peers at once.

pub(crate) mod connection;
pub(crate) mod server;

use crate::rlpx::handshake::Edit;
use crate::wire::eth::{self, HeaderQuery, Status};
use crate::wire::{self, snap};
use crate::{BlockStore, ChainBlock, PeerSlot, Phase, Reaction, Reader, Writer, rlpx};
use alloy_primitives::{B256, B512, Bytes};
use anyhow::Result;
use connection::Connection;
use dissent_adapter::ClientError;
use dissent_chain::{Eip, raw_block};
use dissent_clients::{Endpoints, Node};
use dissent_process::{Timer, Wait};
use secp256k1::{SecretKey, rand};
use server::{BARRIER_ID, RequestServer, SLOTS, ServerState};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::{io, thread};

/// The id of a connection's first request.
pub const REQUEST_ID: u64 = 1;
/// A node may stop reading from a peer that it has no use for, without closing the connection.
const SILENCE: Wait = Wait::Silence { blocks: 0 };
/// Nodes limit how much one peer may ask for.
const EXCHANGES_PER_CONNECTION: u32 = 100;

pub const FIRST_WITH_RANGES: u8 = 69;
/// How often EIP-7642 has a peer announce its range, in blocks.
const RANGE_INTERVAL: u64 = 32;

pub struct EthPeer {
    pub server: Arc<RequestServer>,
    endpoints: Endpoints,
    timer: Timer,
    /// What an answer to an honest message may take.
    pub wait: Wait,
    /// The version of eth that it offers when it is honest.
    pub honest_version: u8,
    /// How many of the pool's keys its messages have used.
    pub pool_keys_used: usize,
    readers: [Option<ReaderThread>; SLOTS],
}

/// Dropping it closes the connection.
struct ReaderThread {
    stream: TcpStream,
    reader: Option<thread::JoinHandle<()>>,
}

impl Drop for ReaderThread {
    fn drop(&mut self) {
        self.stream.shutdown(Shutdown::Both).ok();
        self.reader.take().map(thread::JoinHandle::join);
    }
}

impl EthPeer {
    pub fn new(node: &Node, store: &Arc<BlockStore>) -> Self {
        Self {
            server: RequestServer::new(store.clone()),
            endpoints: node.endpoints.clone(),
            timer: node.timer().clone(),
            wait: Wait::Rpc,
            honest_version: eth::usual_version(store.last_fork()),
            pool_keys_used: 0,
            readers: Default::default(),
        }
    }

    /// Puts another chain on offer. Requests wait until something answers them.
    pub fn offer(&self, store: &Arc<BlockStore>, tip: &Arc<ChainBlock>) {
        self.server.lock().offer(store, tip);
    }

    /// Answers the requests that wait, and each further one as it comes.
    pub fn answer_from_now_on(&self) {
        self.server.lock().answer_from_now_on();
    }

    /// A request for blocks waits for its reply.
    pub fn is_asked(&self) -> bool {
        !self.server.lock().waiting.is_empty()
    }

    /// A node that has lost its state may turn to snap sync.
    pub fn is_asked_for_state(&self) -> bool {
        self.server.lock().wants_state
    }

    pub fn has_snap(&self, slot: PeerSlot) -> bool {
        self.server.lock().connections[slot].has_snap()
    }

    pub fn speaks(&self, slot: PeerSlot, code: u8) -> bool {
        self.server.lock().connections[slot].speaks(code)
    }

    pub fn hang_up_all(&mut self) {
        (0..SLOTS).for_each(|slot| self.hang_up(slot));
    }

    pub fn phase(&self, slot: PeerSlot) -> Phase {
        self.server.lock().connections[slot].phase
    }

    pub fn version(&self, slot: PeerSlot) -> u8 {
        self.server.lock().connections[slot].eth
    }

    pub fn slots(&self, phase: Phase) -> Vec<PeerSlot> {
        (0..SLOTS).filter(|&slot| self.phase(slot) == phase).collect()
    }

    pub fn ready_slot(&self) -> Option<PeerSlot> {
        self.slots(Phase::Ready).first().copied()
    }

    /// Each connection has a new identity, since a node may ban the last one.
    pub fn handshake(&self, edit: Option<Edit>) -> io::Result<(TcpStream, B512, Reader, Writer)> {
        let deadline = self.timer.deadline(self.wait);
        let stream = TcpStream::connect_timeout(&self.endpoints.p2p, deadline.budget())?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(deadline.budget()))?;
        let (identity, remote, own) =
            (SecretKey::new(&mut rand::thread_rng()), self.endpoints.node_id, stream.try_clone()?);
        let (reader, writer) = if edit.is_some() {
            stream.set_read_timeout(Some(self.timer.budget(SILENCE)))?;
            rlpx::dial(own, &identity, remote, edit)?
        } else {
            deadline.run(move || rlpx::dial(own, &identity, remote, None)).unwrap_or_else(|| {
                stream.shutdown(Shutdown::Both).ok();
                Err(io::ErrorKind::TimedOut.into())
            })?
        };
        stream.set_read_timeout(None)?;
        Ok((stream, rlpx::node_id(&identity), reader, writer))
    }

    /// Leaves the slot handshaken, or closed if the node will not have it. It does not wait for the
    /// node's Hello, which a node may send only after ours.
    pub fn dial(&mut self, slot: PeerSlot) -> Reaction {
        self.readers[slot] = None;
        let Ok((stream, id, reader, writer)) = self.handshake(None) else {
            return Reaction::Dropped;
        };
        let mut server = self.server.lock();
        let (phase, capabilities) = (Phase::Handshaken, server.capabilities.clone());
        let (is_first, writer) = (capabilities.is_none(), Some(writer));
        let has_access_lists = server.store.last_fork().has(Eip::BlockAccessLists);
        server.connections[slot] = Connection {
            phase,
            id,
            has_access_lists,
            capabilities,
            is_first,
            writer,
            ..Connection::default()
        };
        drop(server);
        let server = self.server.clone();
        let reader = Some(thread::spawn(move || server.read(slot, reader)));
        self.readers[slot] = Some(ReaderThread { stream, reader });
        Reaction::Answered
    }

    /// Sends a Hello that offers one version of eth, and waits for the node's Status.
    pub fn greet(
        &mut self,
        slot: PeerSlot,
        version: u8,
        edit: impl FnOnce(Bytes) -> Bytes,
    ) -> Reaction {
        let is_first = self.server.lock().connections[slot].is_first;
        self.advance(slot, Phase::Greeted, |server| {
            server.connections[slot].eth = version;
            let hello = edit(server.connections[slot].hello(version));
            server.send(slot, wire::HELLO, &hello);
        });
        // A node may keep a peer with which it shares only snap, and never send its Status.
        let is_in_vain = |it: &Connection| {
            is_first && it.capabilities.is_some() && it.shared_version(version) != Some(version)
        };
        let is_settled = |it: &Connection| it.status.is_some() || is_in_vain(it);
        let reaction = self.wait_or_close(slot, self.reply_wait(slot), is_settled);
        let was_in_vain = is_in_vain(&self.server.lock().connections[slot]);
        if was_in_vain { self.close(slot) } else { reaction }
    }

    /// Claims the node's own network and fork, and the chain on offer.
    pub fn status(&self, slot: PeerSlot) -> Result<Status, ClientError> {
        let server = self.server.lock();
        let (connection, genesis) = (&server.connections[slot], server.store.genesis.hash);
        let status =
            connection.status.as_ref().and_then(|status| Status::decode(status, connection.eth));
        let mut status =
            status.filter(|status| status.genesis() == Some(genesis)).ok_or_else(|| {
                ClientError::Broken(format!(
                    "its Status is not that of eth/{} on dissent's genesis {genesis}",
                    connection.eth
                ))
            })?;
        status.claim(server.tip.height, server.tip.hash);
        Ok(status)
    }

    pub fn send_status(&mut self, slot: PeerSlot, status: &[u8]) -> Reaction {
        self.advance(slot, Phase::Ready, |server| {
            server.connections[slot].claimed = server.tip.height
        });
        self.exchange(slot, eth::STATUS, status)
    }

    /// Before eth/69 there is no such message, and the node hears nothing.
    pub fn send_range(&mut self, slot: PeerSlot, earliest: u64, latest: u64) -> Reaction {
        if self.version(slot) < FIRST_WITH_RANGES {
            return Reaction::Kept;
        }
        let mut server = self.server.lock();
        server.connections[slot].claimed = latest;
        let range = wire::fields(&[&earliest, &latest, &server.tip.hash]);
        drop(server);
        self.exchange(slot, eth::BLOCK_RANGE_UPDATE, &range)
    }

    /// A node does not ask a peer for blocks far beyond those that it has claimed.
    pub fn keep_range_current(&mut self, slot: PeerSlot) {
        let server = self.server.lock();
        let (claimed, height) = (server.connections[slot].claimed, server.tip.height);
        drop(server);
        if claimed.abs_diff(height) >= RANGE_INTERVAL {
            self.send_range(slot, 0, height);
        }
    }

    fn advance(&self, slot: PeerSlot, phase: Phase, act: impl FnOnce(&mut ServerState)) {
        let mut server = self.server.lock();
        if server.connections[slot].phase != Phase::Closed {
            server.connections[slot].phase = phase;
            act(&mut server);
        }
    }

    /// Takes an open slot honestly through the phases that it has left, as near to `version` as the
    /// node allows. Gives the node's last reaction.
    pub fn complete(&mut self, slot: PeerSlot, version: u8) -> Result<Reaction, ClientError> {
        let mut reaction = Reaction::Dropped;
        if self.phase(slot) == Phase::Handshaken {
            let server = self.server.lock();
            // The first Hello is a guess. If it is wrong, the node's own tells what to offer next time.
            let shared = match &server.connections[slot] {
                Connection { capabilities: None, .. } => Some(version),
                connection => connection.shared_version(version),
            };
            drop(server);
            let shared = shared
                .ok_or_else(|| ClientError::Broken("it speaks none of eth/68 to eth/72".into()))?;
            reaction = self.greet(slot, shared, |hello| hello);
        }
        if self.phase(slot) == Phase::Greeted {
            reaction = self.send_status(slot, &self.status(slot)?.encode());
        }
        Ok(reaction)
    }

    /// Leaves at most one slot open: a ready one that has sent no forgery, and speaks that version of eth.
    pub fn keep_only_fresh(&mut self, version: u8) {
        let is_fresh = |connection: &Connection| {
            let in_good_standing =
                !connection.sent_forgery && connection.exchanges < EXCHANGES_PER_CONNECTION;
            connection.phase == Phase::Ready
                && in_good_standing
                && connection.shared_version(version) == Some(connection.eth)
        };
        let kept = self.server.lock().connections.iter().position(is_fresh);
        (0..SLOTS).filter(|&slot| Some(slot) != kept).for_each(|slot| self.hang_up(slot));
    }

    /// Waits for the node to close, so that it does not go on to ask a peer that has gone.
    pub fn hang_up(&mut self, slot: PeerSlot) {
        if self.phase(slot) == Phase::Ready {
            self.server.lock().send(slot, wire::DISCONNECT, &wire::QUITTING);
            self.server.wait_until(slot, &self.timer.deadline(SILENCE), |_| false);
        }
        self.readers[slot] = None;
    }

    /// Sends a message, and waits until the node has dealt with it.
    pub fn exchange(&mut self, slot: PeerSlot, code: u8, payload: &[u8]) -> Reaction {
        let reaction = self.send_and_await(slot, code, self.reply_wait(slot), |server| {
            server.send(slot, code, payload)
        });
        if reaction == Reaction::Kept {
            let id = wire::split_id(&Bytes::copy_from_slice(payload)).map(|(id, _)| id);
            self.server.lock().connections[slot].unanswered.push((code, id));
        }
        reaction
    }

    /// `act` sends what stands for a message with this code. Each protocol's messages are handled in
    /// order, so the node has dealt with that once a later request, the barrier, gets its reply.
    pub fn send_and_await(
        &mut self,
        slot: PeerSlot,
        code: u8,
        reply_wait: Wait,
        act: impl FnOnce(&mut ServerState),
    ) -> Reaction {
        let mut server = self.server.lock();
        server.connections[slot].begin_exchange();
        act(&mut server);
        drop(server);
        let mut reaction = self.barrier(slot, code, reply_wait);
        // Replies that are ready together may leave in any order, so the first may overtake the one awaited.
        if reaction == Reaction::Answered && self.reply(slot, code).is_none() {
            reaction = self.barrier(slot, code, reply_wait);
        }
        match (self.reply(slot, code), reaction) {
            (Some(_), _) => Reaction::Answered,
            (None, Reaction::Answered) => Reaction::Kept,
            (None, other) => other,
        }
    }

    fn barrier(&mut self, slot: PeerSlot, code: u8, reply_wait: Wait) -> Reaction {
        let mut server = self.server.lock();
        let connection = &mut server.connections[slot];
        let (barrier, payload) = if code >= snap::FIRST && connection.has_snap() {
            (snap::GET_BYTE_CODES, wire::fields(&[&BARRIER_ID, &Vec::<B256>::new(), &1u8]))
        } else {
            (eth::GET_BLOCK_HEADERS, wire::with_id(BARRIER_ID, wire::encode(HeaderQuery::GENESIS)))
        };
        connection
            .inbox
            .retain(|(_, payload)| wire::split_id(payload).is_none_or(|(id, _)| id != BARRIER_ID));
        connection.exchanges += 1;
        connection.send(barrier, &payload);
        drop(server);
        self.wait_or_close(slot, reply_wait, |connection| {
            connection.reply(barrier + 1, |id| id == Some(BARRIER_ID)).is_some()
        })
    }

    /// For a request that nodes answer out of turn.
    pub fn ask(&mut self, slot: PeerSlot, code: u8, payload: &[u8]) -> Reaction {
        self.advance(slot, Phase::Ready, |server| {
            server.connections[slot].begin_exchange();
            server.send(slot, code, payload);
        });
        self.wait_or_close(slot, SILENCE, |connection| {
            connection.reply(code + 1, |_| true).is_some()
        })
    }

    /// Sends an honest request under an id of its own, and waits for the reply with that id, since a node
    /// may answer in any order. The error says what came of the connection instead.
    pub fn request(
        &mut self,
        slot: PeerSlot,
        code: u8,
        payload: &Bytes,
    ) -> Result<Bytes, Reaction> {
        let mut server = self.server.lock();
        server.connections[slot].exchanges += 1;
        let id = BARRIER_ID + u64::from(server.connections[slot].exchanges);
        let mut fields = raw_block::items(payload).unwrap_or_default();
        fields.splice(..fields.len().min(1), [wire::encode(id)]);
        server.connections[slot].inbox.clear();
        server.send(slot, code, &raw_block::list(&fields));
        drop(server);
        let reply =
            |connection: &Connection| connection.reply(code + 1, |it| it == Some(id)).cloned();
        match self.wait_or_close(slot, self.reply_wait(slot), |it| reply(it).is_some()) {
            Reaction::Answered => {
                reply(&self.server.lock().connections[slot]).ok_or(Reaction::Dropped)
            }
            other => Err(other),
        }
    }

    /// For the next message. A node may answer out of turn, so a late reply must not pass for a later one.
    pub fn request_id(&self, slot: PeerSlot) -> u64 {
        self.server.lock().connections[slot].request_id()
    }

    /// The reply to the last request, whose code is always the next one.
    pub fn reply(&self, slot: PeerSlot, request: u8) -> Option<Bytes> {
        let server = self.server.lock();
        let connection = &server.connections[slot];
        let is_other = |id| id == BARRIER_ID || (REQUEST_ID..connection.awaited_id).contains(&id);
        let is_late = |id| connection.unanswered.contains(&(request, id));
        connection.reply(request + 1, |id| !id.is_some_and(is_other) && !is_late(id)).cloned()
    }

    pub fn reply_wait(&self, slot: PeerSlot) -> Wait {
        if self.server.lock().connections[slot].sent_forgery { SILENCE } else { self.wait }
    }

    /// Closes the slot unless `done` comes to hold.
    fn wait_or_close(
        &mut self,
        slot: PeerSlot,
        reply_wait: Wait,
        done: impl Fn(&Connection) -> bool,
    ) -> Reaction {
        let deadline = self.timer.deadline(reply_wait);
        if self.server.wait_until(slot, &deadline, |server| done(&server.connections[slot])) {
            return Reaction::Answered;
        }
        self.close(slot)
    }

    fn close(&mut self, slot: PeerSlot) -> Reaction {
        let reaction =
            if self.phase(slot) == Phase::Closed { Reaction::Dropped } else { Reaction::Silent };
        self.readers[slot] = None;
        reaction
    }
}
