//! The fake peer, as one node sees it. It has two seats, and so can be two peers at once.

mod desk;
mod line;

pub(crate) use desk::{Desk, DeskState, Reply, Served};
pub(crate) use line::Phase;

use crate::library::Library;
use crate::reaction::Reaction;
use crate::rlpx::{self, Edit, Reader, Writer};
use crate::wire::eth::{self, HeaderQuery, Status};
use crate::wire::{self, snap};
use alloy_primitives::{B256, B512, Bytes};
use dissent_adapter::Fault;
use dissent_devnet::{Endpoints, Node, Timer, Wait};
use line::Line;
use secp256k1::{SecretKey, rand};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::{io, thread};

pub(crate) const SEATS: usize = 2;
/// The id of every request but a barrier.
pub(crate) const REQUEST_ID: u64 = 1;
const BARRIER_ID: u64 = 0x00ba_771e;
/// A node may stop reading from a peer that it has no use for, without closing the connection.
const SILENCE: Wait = Wait::Idle { blocks: 0 };
/// Nodes limit how much one peer may ask for.
const EXCHANGES_PER_LINE: u32 = 100;

pub(crate) const FIRST_WITH_RANGES: u8 = 69;
/// How often EIP-7642 has a peer announce its range, in blocks.
const RANGE_INTERVAL: u64 = 32;

pub(crate) type Seat = usize;

pub(crate) struct Peer {
    pub(crate) desk: Arc<Desk>,
    endpoints: Endpoints,
    timer: Timer,
    /// What an answer to an honest message may take.
    pub(crate) wait: Wait,
    connections: [Option<Connection>; SEATS],
}

/// Dropping it closes the connection.
struct Connection {
    stream: TcpStream,
    reader: Option<thread::JoinHandle<()>>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.stream.shutdown(Shutdown::Both).ok();
        self.reader.take().map(thread::JoinHandle::join);
    }
}

impl Peer {
    pub(crate) fn new(node: &Node, library: &Arc<Library>) -> Self {
        Self {
            desk: Desk::new(library.clone()),
            endpoints: node.endpoints.clone(),
            timer: node.timer().clone(),
            wait: Wait::Rpc,
            connections: Default::default(),
        }
    }

    pub(crate) fn phase(&self, seat: Seat) -> Phase {
        self.desk.lock().lines[seat].phase
    }

    pub(crate) fn version(&self, seat: Seat) -> u8 {
        self.desk.lock().lines[seat].eth
    }

    pub(crate) fn seats(&self, phase: Phase) -> Vec<Seat> {
        (0..SEATS).filter(|&seat| self.phase(seat) == phase).collect()
    }

    pub(crate) fn ready_seat(&self) -> Option<Seat> {
        self.seats(Phase::Ready).first().copied()
    }

    /// Each connection has a new identity, since a node may ban the last one.
    pub(crate) fn handshake(
        &self,
        edit: Option<Edit>,
    ) -> io::Result<(TcpStream, B512, Reader, Writer)> {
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

    /// Leaves the seat shaken, or closed if the node will not have it.
    pub(crate) fn dial(&mut self, seat: Seat) -> Reaction {
        self.connections[seat] = None;
        let Ok((stream, id, reader, writer)) = self.handshake(None) else {
            return Reaction::Dropped;
        };
        self.desk.lock().lines[seat] =
            Line { phase: Phase::Shaken, id, writer: Some(writer), ..Line::default() };
        let desk = self.desk.clone();
        let reader = Some(thread::spawn(move || desk.read(seat, reader)));
        self.connections[seat] = Some(Connection { stream, reader });
        self.expect(seat, self.patience(seat), |line| line.capabilities.is_some())
    }

    /// Sends a Hello that offers one version of eth, and waits for the node's Status.
    pub(crate) fn greet(
        &mut self,
        seat: Seat,
        version: u8,
        edit: impl FnOnce(Bytes) -> Bytes,
    ) -> Reaction {
        self.advance(seat, Phase::Greeted, |desk| {
            desk.lines[seat].eth = version;
            let hello = edit(desk.lines[seat].hello(version));
            desk.send(seat, wire::HELLO, &hello);
        });
        self.expect(seat, self.patience(seat), |line| line.status.is_some())
    }

    /// Claims the node's own network and fork, and the chain on offer.
    pub(crate) fn status(&self, seat: Seat) -> Result<Status, Fault> {
        let desk = self.desk.lock();
        let (line, genesis) = (&desk.lines[seat], desk.library.genesis.hash);
        let status = line.status.as_ref().and_then(|status| Status::decode(status, line.eth));
        let mut status =
            status.filter(|status| status.genesis() == Some(genesis)).ok_or_else(|| {
                Fault::Broken(format!(
                    "its Status is not that of eth/{} on dissent's genesis {genesis}",
                    line.eth
                ))
            })?;
        status.claim(desk.tip.height, desk.tip.hash);
        Ok(status)
    }

    pub(crate) fn send_status(&mut self, seat: Seat, status: &[u8]) -> Reaction {
        self.advance(seat, Phase::Ready, |desk| desk.lines[seat].claimed = desk.tip.height);
        self.exchange(seat, eth::STATUS, status)
    }

    /// Before eth/69 there is no such message, and the node hears nothing.
    pub(crate) fn send_range(&mut self, seat: Seat, earliest: u64, latest: u64) -> Reaction {
        if self.version(seat) < FIRST_WITH_RANGES {
            return Reaction::Kept;
        }
        let mut desk = self.desk.lock();
        desk.lines[seat].claimed = latest;
        let range = wire::fields(&[&earliest, &latest, &desk.tip.hash]);
        drop(desk);
        self.exchange(seat, eth::BLOCK_RANGE_UPDATE, &range)
    }

    /// A node does not ask a peer for blocks far beyond those that it has claimed.
    pub(crate) fn keep_range_current(&mut self, seat: Seat) {
        let desk = self.desk.lock();
        let (claimed, height) = (desk.lines[seat].claimed, desk.tip.height);
        drop(desk);
        if claimed.abs_diff(height) >= RANGE_INTERVAL {
            self.send_range(seat, 0, height);
        }
    }

    fn advance(&self, seat: Seat, phase: Phase, act: impl FnOnce(&mut DeskState)) {
        let mut desk = self.desk.lock();
        if desk.lines[seat].phase != Phase::Closed {
            desk.lines[seat].phase = phase;
            act(&mut desk);
        }
    }

    /// Takes an open seat honestly through the phases that it has left, as near to `version` as the
    /// node allows. Gives the node's last reaction.
    pub(crate) fn complete(&mut self, seat: Seat, version: u8) -> Result<Reaction, Fault> {
        let mut reaction = Reaction::Dropped;
        if self.phase(seat) == Phase::Shaken {
            let shared = self.desk.lock().lines[seat].shared_version(version);
            let shared =
                shared.ok_or_else(|| Fault::Broken("it speaks none of eth/68 to eth/72".into()))?;
            reaction = self.greet(seat, shared, |hello| hello);
        }
        if self.phase(seat) == Phase::Greeted {
            reaction = self.send_status(seat, &self.status(seat)?.encode());
        }
        Ok(reaction)
    }

    /// Leaves at most one seat open: a ready one that has done no wrong, and speaks `version`.
    pub(crate) fn keep_only_fresh(&mut self, version: u8) {
        let is_fresh = |line: &Line| {
            let in_good_standing = !line.tainted && line.exchanges < EXCHANGES_PER_LINE;
            line.phase == Phase::Ready
                && in_good_standing
                && line.shared_version(version) == Some(line.eth)
        };
        let kept = self.desk.lock().lines.iter().position(is_fresh);
        (0..SEATS).filter(|&seat| Some(seat) != kept).for_each(|seat| self.hang_up(seat));
    }

    /// Waits for the node to close, so that it does not go on to ask a peer that has gone.
    pub(crate) fn hang_up(&mut self, seat: Seat) {
        if self.phase(seat) == Phase::Ready {
            self.desk.lock().send(seat, wire::DISCONNECT, &wire::QUITTING);
            self.desk.wait_until(seat, &self.timer.deadline(SILENCE), |_| false);
        }
        self.connections[seat] = None;
    }

    /// Sends a message, and waits until the node has dealt with it.
    pub(crate) fn exchange(&mut self, seat: Seat, code: u8, payload: &[u8]) -> Reaction {
        self.provoke(seat, code, self.patience(seat), |desk| desk.send(seat, code, payload))
    }

    /// `act` sends what stands for a message with this code. Each protocol's messages are handled in
    /// order, so the node has dealt with that once a later request, the barrier, gets its reply.
    pub(crate) fn provoke(
        &mut self,
        seat: Seat,
        code: u8,
        patience: Wait,
        act: impl FnOnce(&mut DeskState),
    ) -> Reaction {
        let mut desk = self.desk.lock();
        desk.lines[seat].inbox.clear();
        act(&mut desk);
        drop(desk);
        let mut reaction = self.barrier(seat, code, patience);
        // Replies that are ready together may leave in any order, so the first may overtake the one awaited.
        if reaction == Reaction::Answered && self.reply(seat, code).is_none() {
            reaction = self.barrier(seat, code, patience);
        }
        match (self.reply(seat, code), reaction) {
            (Some(_), _) => Reaction::Answered,
            (None, Reaction::Answered) => Reaction::Kept,
            (None, other) => other,
        }
    }

    fn barrier(&mut self, seat: Seat, code: u8, patience: Wait) -> Reaction {
        let mut desk = self.desk.lock();
        let line = &mut desk.lines[seat];
        let (barrier, payload) = if code >= snap::FIRST && line.has_snap() {
            (snap::GET_BYTE_CODES, wire::fields(&[&BARRIER_ID, &Vec::<B256>::new(), &1u8]))
        } else {
            (eth::GET_BLOCK_HEADERS, wire::with_id(BARRIER_ID, wire::encode(HeaderQuery::GENESIS)))
        };
        line.inbox
            .retain(|(_, payload)| wire::split_id(payload).is_none_or(|(id, _)| id != BARRIER_ID));
        line.exchanges += 1;
        line.send(barrier, &payload);
        drop(desk);
        self.expect(seat, patience, |line| {
            line.reply(barrier + 1, |id| id == Some(BARRIER_ID)).is_some()
        })
    }

    /// For a request that nodes answer out of turn.
    pub(crate) fn ask(&mut self, seat: Seat, code: u8, payload: &[u8]) -> Reaction {
        self.advance(seat, Phase::Ready, |desk| {
            desk.lines[seat].inbox.clear();
            desk.send(seat, code, payload);
        });
        self.expect(seat, SILENCE, |line| line.reply(code + 1, |_| true).is_some())
    }

    /// The reply to the last request, whose code is always the next one.
    pub(crate) fn reply(&self, seat: Seat, request: u8) -> Option<Bytes> {
        self.desk.lock().lines[seat].reply(request + 1, |id| id != Some(BARRIER_ID)).cloned()
    }

    pub(crate) fn patience(&self, seat: Seat) -> Wait {
        if self.desk.lock().lines[seat].tainted { SILENCE } else { self.wait }
    }

    /// Closes the seat unless `done` comes to hold.
    fn expect(&mut self, seat: Seat, patience: Wait, done: impl Fn(&Line) -> bool) -> Reaction {
        if self
            .desk
            .wait_until(seat, &self.timer.deadline(patience), |desk| done(&desk.lines[seat]))
        {
            return Reaction::Answered;
        }
        let reaction =
            if self.phase(seat) == Phase::Closed { Reaction::Dropped } else { Reaction::Silent };
        self.connections[seat] = None;
        reaction
    }
}
