//! One connection of the fake peer. A thread reads it, so that a node can be served while one of
//! its Engine API calls is still open.

use crate::library::{Block, Library};
use crate::rlpx::{self, Reader, Writer};
use crate::wire::{self, Query, Request};
use alloy_primitives::map::B256Map;
use alloy_primitives::{B256, Bytes};
use dissent_chain::{RawBlock, raw_block};
use dissent_devnet::Endpoints;
use secp256k1::{SecretKey, rand};
use std::collections::{BTreeMap, VecDeque};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

/// What one node is being offered, and what it has taken. It outlives connections.
pub(crate) struct Desk {
    state: Mutex<DeskState>,
    changed: Condvar,
}

pub(crate) struct DeskState {
    pub(crate) library: Arc<Library>,
    pub(crate) tip: Arc<Block>,
    /// Whether requests are answered as they come, or wait for a script's message.
    pub(crate) automatic: bool,
    pub(crate) waiting: VecDeque<Request>,
    /// How many requests have come in.
    pub(crate) requests: u64,
    /// How often each block's header and body went out since the tip was set.
    pub(crate) served: B256Map<Served>,
    pub(crate) open: bool,
    /// The newest message of each other kind.
    pub(crate) inbox: BTreeMap<u8, Bytes>,
    writer: Option<Writer>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Served {
    pub(crate) headers: u32,
    pub(crate) bodies: u32,
}

impl Desk {
    pub(crate) fn new(library: Arc<Library>) -> Arc<Self> {
        let state = DeskState {
            tip: library.genesis.clone(),
            library,
            automatic: true,
            waiting: VecDeque::new(),
            requests: 0,
            served: B256Map::default(),
            open: false,
            inbox: BTreeMap::new(),
            writer: None,
        };
        Arc::new(Self { state: Mutex::new(state), changed: Condvar::new() })
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, DeskState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says whether `done` came to hold before the connection closed or the time ran out.
    pub(crate) fn wait(&self, time: Duration, done: impl Fn(&DeskState) -> bool) -> bool {
        let waited =
            self.changed.wait_timeout_while(self.lock(), time, |state| state.open && !done(state));
        done(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    fn read(&self, mut reader: Reader) {
        while let Ok((code, payload)) = reader.receive() {
            let mut state = self.lock();
            match (code, Request::decode(code, &payload)) {
                (wire::DISCONNECT, _) => break,
                (wire::PING, _) => state.send(wire::PONG, &wire::EMPTY_LIST),
                (_, Some(request)) => {
                    state.requests += 1;
                    state.waiting.push_back(request);
                    if state.automatic {
                        state.answer(usize::MAX);
                    }
                }
                _ => drop(state.inbox.insert(code, payload)),
            }
            self.changed.notify_all();
        }
        let mut state = self.lock();
        (state.open, state.writer) = (false, None);
        state.waiting.clear();
        self.changed.notify_all();
    }
}

impl DeskState {
    /// A failure shows as a closed connection.
    pub(crate) fn send(&mut self, code: u8, payload: &[u8]) {
        if let Some(writer) = &mut self.writer {
            writer.send(code, payload).ok();
        }
    }

    pub(crate) fn served(&self, block: B256) -> Served {
        self.served.get(&block).copied().unwrap_or_default()
    }

    pub(crate) fn answer_from_now_on(&mut self) {
        self.automatic = true;
        while !self.waiting.is_empty() {
            self.answer(usize::MAX);
        }
    }

    /// Answers the oldest waiting request, with at most `most` items.
    pub(crate) fn answer(&mut self, most: usize) {
        let Some(Request { id, query }) = self.waiting.pop_front() else { return };
        let library = self.library.clone();
        let (code, items): (_, Vec<_>) = match query {
            Query::Headers(query) => {
                let blocks = library.headers(&query, &self.tip);
                (
                    wire::BLOCK_HEADERS,
                    blocks.iter().take(most).map(|block| self.header(block)).collect(),
                )
            }
            Query::Bodies(hashes) => {
                let bodies =
                    hashes.into_iter().take(most).map_while(|hash| self.body(library.get(hash)?));
                (wire::BLOCK_BODIES, bodies.collect())
            }
        };
        self.send(code, &wire::with_id(id, raw_block::list(&items)));
    }

    fn header(&mut self, block: &Block) -> Bytes {
        self.served.entry(block.hash).or_default().headers += 1;
        block.raw.header.clone()
    }

    /// A node that asks again for a body that was forged gets the honest one. A forgery from an
    /// earlier round is not served again, since it would cost this round its connection.
    fn body(&mut self, block: &Block) -> Option<Bytes> {
        let on_offer = block.valid || self.tip.lineage().any(|offered| offered.hash == block.hash);
        let served = self.served.entry(block.hash).or_default();
        served.bodies += 1;
        let twin = block.honest_twin.as_ref().filter(|_| served.bodies > 1 || !on_offer);
        twin.or(on_offer.then_some(&block.raw)).map(RawBlock::body)
    }
}

/// Dropping it closes the connection.
pub(crate) struct Connection {
    stream: TcpStream,
    reader: Option<thread::JoinHandle<()>>,
}

impl Connection {
    /// Completes the handshake and sends Hello. Each connection has a new identity, since a node
    /// may ban the last one.
    pub(crate) fn open(
        endpoints: &Endpoints,
        desk: &Arc<Desk>,
        time: Duration,
    ) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&endpoints.p2p, time)?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(time))?;
        stream.set_read_timeout(Some(time))?;
        let identity = SecretKey::new(&mut rand::thread_rng());
        let (reader, mut writer) =
            rlpx::dial(stream.try_clone()?, &identity, &endpoints.public_key)?;
        writer.send(wire::HELLO, &wire::hello(rlpx::node_id(&identity)))?;
        stream.set_read_timeout(None)?;
        let mut state = desk.lock();
        (state.open, state.writer) = (true, Some(writer));
        state.inbox.clear();
        let desk = desk.clone();
        Ok(Self { stream, reader: Some(thread::spawn(move || desk.read(reader))) })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.stream.shutdown(Shutdown::Both).ok();
        self.reader.take().map(thread::JoinHandle::join);
    }
}
