//! What one node is being offered, and what it has taken. It outlives connections. A thread reads
//! each of those, so that a node can be served while one of its Engine API calls is still open.

use super::line::{Line, Phase};
use super::{BARRIER_ID, SEATS, Seat};
use crate::library::{Block, Library};
use crate::rlpx::Reader;
use crate::wire::eth::HeaderQuery;
use crate::wire::eth::{self, Query};
use crate::wire::{self, snap};
use alloy_eips::BlockHashOrNumber;
use alloy_primitives::map::{B256Map, B256Set};
use alloy_primitives::{B256, Bytes};
use dissent_chain::{RawBlock, raw_block};
use dissent_devnet::Deadline;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A node sends these when its own timers say so, whatever the script does.
const UNPROMPTED: [u8; 4] =
    [wire::PING, eth::TRANSACTIONS, eth::NEW_POOLED_HASHES, eth::BLOCK_RANGE_UPDATE];

/// A node may fetch a block twice at once, without having refused it.
const FORGED_BODIES: u32 = 2;

pub(crate) struct Desk {
    state: Mutex<DeskState>,
    changed: Condvar,
}

pub(crate) struct DeskState {
    pub(crate) library: Arc<Library>,
    pub(crate) tip: Arc<Block>,
    pub(crate) lines: [Line; SEATS],
    /// Whether requests for blocks are answered as they come, or wait for a script's message.
    pub(crate) automatic: bool,
    pub(crate) waiting: VecDeque<Request>,
    /// Replies that go out only when the dialogue is over.
    pub(crate) withheld: Vec<Reply>,
    /// How many requests for blocks have come in.
    pub(crate) requests: u64,
    /// How many more were for what earlier rounds forged. They are answered at once.
    pub(crate) stale_requests: u64,
    /// It has asked for state over snap, which the fake peer does not serve, and taken no head since.
    pub(crate) wants_state: bool,
    /// How many connections have closed.
    pub(crate) losses: u64,
    /// How often each block's header and body went out since the tip was set.
    pub(crate) served: B256Map<Served>,
    /// The blocks for which [`Served::twin`] held while an earlier tip was set.
    earlier_twins: B256Set,
    /// What is sent for each announced transaction. An entry goes once the node has asked for it.
    pub(crate) announced: B256Map<Option<Bytes>>,
    /// The seat and kind of each message of the dialogue.
    pub(crate) traffic: Vec<(Seat, String)>,
}

pub(crate) struct Request {
    pub(crate) seat: Seat,
    id: u64,
    pub(crate) query: Query,
}

#[derive(Clone)]
pub(crate) struct Reply {
    pub(crate) seat: Seat,
    pub(crate) id: u64,
    pub(crate) code: u8,
    pub(crate) items: Vec<Bytes>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Served {
    pub(crate) headers: u32,
    pub(crate) bodies: u32,
    /// The node may have the honest body of a block whose body was forged.
    pub(crate) twin: bool,
    /// How many connections had closed when its body first went out.
    losses: u64,
}

impl Reply {
    pub(crate) fn payload(&self) -> Bytes {
        wire::with_id(self.id, raw_block::list(&self.items))
    }
}

impl Desk {
    pub(super) fn new(library: Arc<Library>) -> Arc<Self> {
        let state = DeskState {
            tip: library.genesis.clone(),
            library,
            lines: Default::default(),
            automatic: true,
            waiting: VecDeque::new(),
            withheld: Vec::new(),
            requests: 0,
            stale_requests: 0,
            wants_state: false,
            losses: 0,
            served: B256Map::default(),
            earlier_twins: B256Set::default(),
            announced: B256Map::default(),
            traffic: Vec::new(),
        };
        Arc::new(Self { state: Mutex::new(state), changed: Condvar::new() })
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, DeskState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says whether `done` came to hold before the seat's line closed or the time ran out.
    pub(crate) fn wait(
        &self,
        seat: Seat,
        time: Duration,
        done: impl Fn(&DeskState) -> bool,
    ) -> bool {
        let goes_on =
            |state: &mut DeskState| state.lines[seat].phase != Phase::Closed && !done(state);
        let waited = self.changed.wait_timeout_while(self.lock(), time, goes_on);
        done(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    /// As [`Self::wait`], on the node's own clock.
    pub(crate) fn wait_until(
        &self,
        seat: Seat,
        deadline: &Deadline,
        done: impl Fn(&DeskState) -> bool,
    ) -> bool {
        const TICK: Duration = Duration::from_millis(20);
        loop {
            let is_last_try =
                deadline.has_passed() || self.lock().lines[seat].phase == Phase::Closed;
            let is_done = self.wait(seat, TICK, &done);
            if is_done || is_last_try {
                return is_done;
            }
        }
    }

    pub(super) fn read(&self, seat: Seat, mut reader: Reader) {
        while let Ok((code, payload)) = reader.receive()
            && code != wire::DISCONNECT
        {
            self.lock().take_in(seat, code, payload);
            self.changed.notify_all();
        }
        let mut state = self.lock();
        (state.lines[seat].phase, state.lines[seat].writer) = (Phase::Closed, None);
        state.waiting.retain(|request| request.seat != seat);
        state.withheld.retain(|reply| reply.seat != seat);
        state.losses += 1;
        state.note(seat, "closed".into());
        self.changed.notify_all();
    }
}

impl DeskState {
    fn take_in(&mut self, seat: Seat, on_wire: u8, payload: Bytes) {
        let code = self.lines[seat].received_code(on_wire);
        if !UNPROMPTED.contains(&code)
            && wire::split_id(&payload).is_none_or(|(id, _)| id != BARRIER_ID)
        {
            self.note(seat, format!("<{code:02x}"));
        }
        self.wants_state |= code == snap::GET_ACCOUNT_RANGE;
        let query = Query::decode(code, &payload);
        let is_stale = query.as_ref().is_some_and(|(_, query)| self.is_stale(query));
        let line = &mut self.lines[seat];
        match (code, query) {
            (wire::PING, _) => line.send(wire::PONG, &wire::EMPTY_LIST),
            (wire::HELLO, _) => {
                line.capabilities = Some(wire::capabilities(&payload).unwrap_or_default())
            }
            (eth::STATUS, _) => line.status = Some(payload),
            (_, Some((id, query @ Query::Pooled(_)))) => self.answer(Request { seat, id, query }),
            (_, Some((id, query))) if is_stale => {
                self.stale_requests += 1;
                self.answer(Request { seat, id, query });
            }
            (_, Some((id, query))) => {
                self.requests += 1;
                let request = Request { seat, id, query };
                if self.automatic { self.answer(request) } else { self.waiting.push_back(request) }
            }
            _ if UNPROMPTED.contains(&code) => {}
            _ => line.inbox.push((code, payload)),
        }
    }

    fn note(&mut self, seat: Seat, kind: String) {
        self.traffic.extend((!self.automatic).then_some((seat, kind)));
    }

    pub(crate) fn send(&mut self, seat: Seat, code: u8, payload: &[u8]) {
        self.note(seat, format!(">{code:02x}"));
        self.lines[seat].send(code, payload);
    }

    pub(crate) fn served(&self, block: B256) -> Served {
        self.served.get(&block).copied().unwrap_or_default()
    }

    pub(crate) fn forget_what_was_served(&mut self) {
        let twins = self.served.drain().filter(|(_, served)| served.twin);
        self.earlier_twins.extend(twins.map(|(block, _)| block));
    }

    pub(crate) fn has_ever_served_twin(&self, block: B256) -> bool {
        self.served(block).twin || self.earlier_twins.contains(&block)
    }

    pub(crate) fn answer_from_now_on(&mut self) {
        self.automatic = true;
        for reply in std::mem::take(&mut self.withheld) {
            self.send(reply.seat, reply.code, &reply.payload());
        }
        std::mem::take(&mut self.waiting).into_iter().for_each(|request| self.answer(request));
    }

    fn answer(&mut self, request: Request) {
        let reply = self.reply_to(&request, usize::MAX);
        self.send(reply.seat, reply.code, &reply.payload());
    }

    /// The honest reply, with at most `most` items. They count as served.
    pub(crate) fn reply_to(&mut self, Request { seat, id, query }: &Request, most: usize) -> Reply {
        let library = self.library.clone();
        let (code, items) = match query {
            Query::Headers(query) => {
                let mut blocks = library.headers(query, &self.tip);
                if blocks.iter().any(|block| {
                    !block.is_well_formed()
                        && !self.is_on_offer(block)
                        && block.raw.decode_header().is_err()
                }) {
                    blocks.clear();
                }
                (
                    eth::BLOCK_HEADERS,
                    blocks.iter().take(most).map(|block| self.header(block)).collect(),
                )
            }
            Query::Bodies(hashes) => {
                let bodies =
                    hashes.iter().take(most).map_while(|&hash| self.body(library.get(hash)?));
                (eth::BLOCK_BODIES, bodies.collect())
            }
            Query::Pooled(hashes) => (
                eth::POOLED,
                hashes.iter().filter_map(|hash| self.announced.remove(hash)?).collect(),
            ),
        };
        Reply { seat: *seat, id: *id, code, items }
    }

    fn header(&mut self, block: &Block) -> Bytes {
        self.served.entry(block.hash).or_default().headers += 1;
        block.raw.header.clone()
    }

    /// A node that has refused a forged body gets the honest one: it shows that by dropping its peer, or
    /// by asking again and again. A forgery from an earlier round is not served again, since it would
    /// cost this round its connection. One that is well formed is, so that the node can finish with it,
    /// unless the node shows by asking again that it cannot read it.
    fn body(&mut self, block: &Block) -> Option<Bytes> {
        let may_end_a_sync =
            || block.is_well_formed() && self.served(block.hash).bodies < FORGED_BODIES;
        let is_served = block.valid || self.is_on_offer(block) || may_end_a_sync();
        let served = self.served.entry(block.hash).or_default();
        if served.bodies == 0 {
            served.losses = self.losses;
        }
        served.bodies += 1;
        let was_refused = served.losses != self.losses || served.bodies > FORGED_BODIES;
        let twin = block.honest_twin.as_ref().filter(|_| was_refused || !is_served);
        served.twin |= twin.is_some();
        twin.or(is_served.then_some(&block.raw)).map(RawBlock::body)
    }

    fn is_on_offer(&self, block: &Block) -> bool {
        self.tip.lineage().any(|offered| offered.hash == block.hash)
    }

    /// Whether a request is for nothing but what an earlier round forged.
    fn is_stale(&self, query: &Query) -> bool {
        let hashes = match query {
            Query::Headers(HeaderQuery { start: BlockHashOrNumber::Hash(hash), .. }) => {
                std::slice::from_ref(hash)
            }
            Query::Bodies(hashes) => hashes,
            _ => return false,
        };
        let is_past = |hash: &B256| {
            self.library.get(*hash).is_none_or(|block| !block.valid && !self.is_on_offer(block))
        };
        self.tip.valid && hashes.iter().all(is_past)
    }
}
