//! A link that dissent relays. RLPx is encrypted, so dissent is a peer to each end, and passes whole
//! messages between them through the network's filters.

use super::tree::Tree;
use crate::peer::{FIRST_WITH_RANGES, Peer};
use crate::rlpx::{Reader, Writer};
use crate::wire::eth::{self, Query, Status};
use crate::wire::{self, Capability};
use alloy_primitives::Bytes;
use dissent_chain::raw_block::{items, list};
use dissent_faults::{Network, Party, Wire};
use std::io::{self, ErrorKind};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(10);
const FAREWELL: Duration = Duration::from_millis(50);
const GREETING_TIME: Duration = Duration::from_secs(2);

type Message = (u8, Bytes);

/// A node at one end.
pub(super) struct End<'a> {
    pub(super) party: Party,
    pub(super) peer: &'a Peer,
    pub(super) source: Source,
}

/// What the honest peer offers one node.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) tree: Arc<Tree>,
    pub(super) tip: Arc<AtomicUsize>,
}

/// Dropping it closes both connections.
pub(super) struct Link {
    inbox: Sender<(usize, Message)>,
    pump: JoinHandle<()>,
}

struct Connection {
    stream: TcpStream,
    reader: Reader,
    writer: Writer,
    status: Bytes,
}

impl Link {
    /// Without a `first` node, the link is to the honest peer.
    pub(super) fn open(network: &Network, first: Option<End>, second: End) -> io::Result<Self> {
        let parties = [first.as_ref().map_or(Party::Peer, |end| end.party), second.party];
        let connections =
            [first.map(|end| greet(end.peer)).transpose()?, Some(greet(second.peer)?)];
        let mut statuses = connections
            .each_ref()
            .map(|it| it.as_ref().map(|connection| connection.status.clone()));
        let source = second.source;
        statuses[0] = statuses[0].take().or_else(|| source.status(statuses[1].as_ref()?));

        let ((sender, received), mut streams, mut writers) =
            (mpsc::channel(), Vec::new(), [None, None]);
        for (side, connection) in connections.into_iter().enumerate() {
            let Some(Connection { stream, mut reader, mut writer, status }) = connection else {
                continue;
            };
            let others = statuses[1 - side].as_ref().and_then(|it| on_network_of(it, &status));
            writer.send(eth::STATUS, &others.ok_or(ErrorKind::InvalidData)?)?;
            let sender = sender.clone();
            thread::spawn(move || {
                while let Ok(message) = reader.receive()
                    && sender.send((side, message)).is_ok()
                {}
                sender.send((side, (wire::DISCONNECT, Bytes::new())))
            });
            streams.push(stream);
            writers[side] = Some(writer);
        }
        let wires = [0, 1].map(|side| Wire::new(network, parties[side], parties[1 - side]));
        let mut pump = Pump { wires, writers, claimed: source.tip.load(Relaxed), source };
        let pump = thread::spawn(move || {
            pump.run(&received);
            // A node may go on asking a peer that has gone without a word.
            for writer in pump.writers.iter_mut().flatten() {
                writer.send(wire::DISCONNECT, &wire::QUITTING).ok();
            }
            thread::sleep(FAREWELL);
            streams.iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        });
        Ok(Self { inbox: sender, pump })
    }

    pub(super) fn has_ended(&self) -> bool {
        self.pump.is_finished()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.inbox.send((0, (wire::DISCONNECT, Bytes::new()))).ok();
    }
}

fn on_network_of(status: &Bytes, receivers: &Bytes) -> Option<Bytes> {
    let mut status = Status::decode(status, FIRST_WITH_RANGES)?;
    status.claim_network_of(&Status::decode(receivers, FIRST_WITH_RANGES)?);
    Some(status.encode())
}

/// Stops short of sending a Status, which has to be the other end's.
fn greet(peer: &Peer) -> io::Result<Connection> {
    let (stream, id, mut reader, mut writer) = peer.handshake(None)?;
    stream.set_read_timeout(Some(GREETING_TIME))?;
    writer.send(wire::HELLO, &wire::hello(id, &[Capability::eth(FIRST_WITH_RANGES)]))?;
    loop {
        match reader.receive()? {
            (eth::STATUS, status) => {
                return stream.set_read_timeout(None).map(|()| Connection {
                    stream,
                    reader,
                    writer,
                    status,
                });
            }
            (wire::DISCONNECT, _) => return Err(ErrorKind::ConnectionRefused.into()),
            _ => {}
        }
    }
}

/// Each of its methods gives nothing once the link has ended.
struct Pump {
    /// From each side.
    wires: [Wire<Message>; 2],
    /// To each side. The honest peer has none.
    writers: [Option<Writer>; 2],
    source: Source,
    /// The tip that the honest peer last announced.
    claimed: usize,
}

impl Pump {
    fn run(&mut self, received: &Receiver<(usize, Message)>) -> Option<()> {
        loop {
            if let Ok((side, message)) = received.recv_timeout(TICK) {
                self.take(side, message)?;
            }
            self.pass_on()?;
        }
    }

    fn take(&mut self, side: usize, (code, payload): Message) -> Option<()> {
        let has_items = || {
            wire::split_id(&payload)
                .is_some_and(|(_, listed)| items(&listed).is_ok_and(|it| !it.is_empty()))
        };
        match code {
            wire::DISCONNECT => return None,
            wire::PING => self.writers[side].as_mut()?.send(wire::PONG, &wire::EMPTY_LIST).ok()?,
            ..=eth::STATUS => {}
            _ => self.wires[side].send(
                kind(code),
                code == eth::BLOCK_BODIES && has_items(),
                (code, payload),
            ),
        }
        Some(())
    }

    fn pass_on(&mut self) -> Option<()> {
        let tip = self.source.tip.load(Relaxed);
        if self.writers[0].is_none() && std::mem::replace(&mut self.claimed, tip) != tip {
            let block = &self.source.tree.blocks[tip];
            let range = wire::fields(&[&0u8, &block.height, &block.hash]);
            self.writers[1].as_mut()?.send(eth::BLOCK_RANGE_UPDATE, &range).ok()?;
        }
        for side in [1, 0] {
            for (code, payload) in self.wires[side].arrivals() {
                match &mut self.writers[1 - side] {
                    Some(writer) => writer.send(code, &payload).ok()?,
                    None => self
                        .source
                        .answer(code, &payload)
                        .map_or(Some(()), |reply| self.take(0, reply))?,
                }
            }
        }
        Some(())
    }
}

impl Source {
    fn status(&self, nodes_own: &Bytes) -> Option<Bytes> {
        let (mut status, tip) = (
            Status::decode(nodes_own, FIRST_WITH_RANGES)?,
            &self.tree.blocks[self.tip.load(Relaxed)],
        );
        status.claim(tip.height, tip.hash);
        Some(status.encode())
    }

    fn answer(&self, code: u8, payload: &Bytes) -> Option<Message> {
        let (library, tip) = (&self.tree.library, &self.tree.blocks[self.tip.load(Relaxed)]);
        let (id, query) = Query::decode(code, payload)?;
        let listed: Vec<_> = match query {
            Query::Headers(query) => {
                library.headers(&query, tip).iter().map(|block| block.raw.header.clone()).collect()
            }
            Query::Bodies(hashes) => {
                hashes.iter().map_while(|&hash| Some(library.get(hash)?.raw.body())).collect()
            }
            Query::Pooled(_) => Vec::new(),
        };
        Some((code + 1, wire::with_id(id, list(&listed))))
    }
}

/// As filters name it.
fn kind(code: u8) -> &'static str {
    match code {
        eth::GET_BLOCK_HEADERS => "GetBlockHeaders",
        eth::BLOCK_HEADERS => "BlockHeaders",
        eth::GET_BLOCK_BODIES => "GetBlockBodies",
        eth::BLOCK_BODIES => "BlockBodies",
        eth::TRANSACTIONS => "Transactions",
        eth::NEW_POOLED_HASHES => "NewPooledTransactionHashes",
        eth::GET_POOLED => "GetPooledTransactions",
        eth::POOLED => "PooledTransactions",
        _ => "other",
    }
}
