//! One node under test: its process, its APIs, the fake peer's connection to it, and what it has
//! said of the chain that it is being offered.

use crate::api::{Api, ApiError, Payload, Status};
use crate::library::{Block, Library};
use crate::peer::{Connection, Desk};
use crate::wire::{self, HeaderQuery, Query};
use alloy_primitives::{B256, map::B256Map};
use dissent_adapter::Fault;
use dissent_chain::{Fork, Schedule};
use dissent_devnet::Node;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// How long a node that dropped a call gets to finish dying.
const DYING_TIME: Duration = Duration::from_secs(2);
/// How long a node without a peer gets to answer `forkchoiceUpdated`.
const BLOCKED_TIME: Duration = Duration::from_millis(300);
/// A node that has neither asked nor decided for this long is usually not syncing.
const STALL_TIME: Duration = Duration::from_millis(300);
/// A node may refuse a connection while it is still clearing away the last one.
const CONNECT_ATTEMPTS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Closed,
    /// The node has sent Hello and Status, and waits for ours.
    Greeted,
    Ready,
}

pub(crate) struct Subject {
    pub(crate) name: String,
    pub(crate) api: Api,
    pub(crate) desk: Arc<Desk>,
    /// The tip of the chain on offer.
    pub(crate) tip: Arc<Block>,
    /// The node's last word on each block of that chain.
    pub(crate) said: B256Map<Status>,
    /// Every verdict that it has given on one of them, also those that it took back.
    pub(crate) decisions: Vec<(B256, Status)>,
    /// Whether it has been told to make the tip its head.
    pub(crate) aimed: bool,
    /// It is still busy with an earlier `forkchoiceUpdated`, and takes no other.
    pub(crate) blocked: bool,
    pub(crate) time: Duration,
    /// How long it may be silent before it counts as not syncing.
    pub(crate) patience: Duration,
    schedule: Schedule,
    node: Node,
    connection: Option<Connection>,
    status_sent: bool,
    had_peer: bool,
}

impl Subject {
    pub(crate) fn new(
        name: &str,
        node: Node,
        library: &Arc<Library>,
        schedule: Schedule,
        time: Duration,
    ) -> Self {
        Self {
            name: name.into(),
            api: Api::new(&node.endpoints, time),
            desk: Desk::new(library.clone()),
            tip: library.genesis.clone(),
            said: B256Map::default(),
            decisions: Vec::new(),
            aimed: false,
            patience: STALL_TIME,
            had_peer: false,
            blocked: false,
            time,
            schedule,
            node,
            connection: None,
            status_sent: false,
        }
    }

    /// Puts another chain on offer. Requests wait until something answers them.
    pub(crate) fn offer(&mut self, library: &Arc<Library>, tip: &Arc<Block>) {
        (self.tip, self.aimed) = (tip.clone(), false);
        self.said.clear();
        self.decisions.clear();
        let mut desk = self.desk.lock();
        (desk.library, desk.tip, desk.automatic) = (library.clone(), tip.clone(), false);
        desk.served.clear();
    }

    pub(crate) fn link(&self) -> Link {
        match (self.desk.lock().open, self.status_sent) {
            (false, _) => Link::Closed,
            (true, false) => Link::Greeted,
            (true, true) => Link::Ready,
        }
    }

    pub(crate) fn is_asking(&self) -> bool {
        !self.desk.lock().waiting.is_empty()
    }

    pub(crate) fn tip_status(&self) -> Option<&Status> {
        self.said.get(&self.tip.hash)
    }

    /// The state, as the model sees it: no counters, hashes or times.
    pub(crate) fn state(&self) -> String {
        let asking = match self.desk.lock().waiting.front().map(|request| &request.query) {
            None => "",
            Some(Query::Headers(_)) => ", asks for headers",
            Some(Query::Bodies(_)) => ", asks for bodies",
        };
        let status = match self.tip_status() {
            None => "unseen",
            Some(Status::Undecided) => "undecided",
            Some(Status::Valid) => "valid",
            Some(Status::Invalid(_)) => "invalid",
            Some(Status::Error(_)) => "refused",
        };
        let (chain, role) = (
            if self.tip.valid { "honest" } else { "forged" },
            if self.aimed { "head" } else { "tip" },
        );
        format!("{:?}, {chain} {role} {status}{asking}", self.link()).to_lowercase()
    }

    /// Leaves the link greeted, or closed if the node will not have it.
    pub(crate) fn dial(&mut self) -> Result<(), Fault> {
        (self.connection, self.status_sent) = (None, false);
        self.connection = Connection::open(&self.node.endpoints, &self.desk, self.time).ok();
        if !self.desk.wait(self.time, |desk| desk.open && desk.inbox.contains_key(&wire::STATUS)) {
            self.connection = None;
            return self.check_alive(Duration::ZERO);
        }
        let genesis = self.desk.lock().library.genesis.hash;
        match self.its_status() {
            Some(status) if status.genesis == genesis => Ok(()),
            _ => Err(Fault::Broken(format!(
                "it is not on dissent's genesis {genesis}, or does not speak eth/69"
            ))),
        }
    }

    fn its_status(&self) -> Option<wire::Status> {
        alloy_rlp::decode_exact(self.desk.lock().inbox.get(&wire::STATUS)?).ok()
    }

    /// Claims the node's own network and fork, and the chain on offer, unless `edit` changes that.
    pub(crate) fn send_status(&mut self, edit: impl FnOnce(&mut wire::Status)) {
        let Some(theirs) = self.its_status() else { return };
        let mut ours = wire::Status {
            earliest: 0,
            latest: self.tip.height,
            latest_hash: self.tip.hash,
            ..theirs
        };
        edit(&mut ours);
        self.status_sent = true;
        self.tell(wire::STATUS, &alloy_rlp::encode(ours));
    }

    /// Sends a message, and waits until the node has dealt with it: messages are handled in order,
    /// so either a later request gets its reply, or the connection closes.
    pub(crate) fn tell(&mut self, code: u8, payload: &[u8]) {
        self.desk.lock().send(code, payload);
        let genesis = HeaderQuery { start: 0.into(), limit: 1, skip: 0, reverse: false };
        self.ask(wire::GET_BLOCK_HEADERS, &wire::with_id(0, alloy_rlp::encode(genesis)));
    }

    /// Sends a request, and waits for the reply, whose code is always the next one.
    pub(crate) fn ask(&mut self, code: u8, payload: &[u8]) {
        let mut desk = self.desk.lock();
        desk.inbox.remove(&(code + 1));
        desk.send(code, payload);
        drop(desk);
        if !self.desk.wait(self.time, |desk| desk.inbox.contains_key(&(code + 1))) {
            self.connection = None;
        }
    }

    pub(crate) fn hang_up(&mut self) {
        self.tell(wire::DISCONNECT, &wire::QUITTING);
        self.connection = None;
    }

    pub(crate) fn connect(&mut self) -> Result<(), Fault> {
        for _ in 0..CONNECT_ATTEMPTS {
            if self.link() == Link::Closed {
                self.dial()?;
            }
            if self.link() == Link::Greeted {
                self.send_status(|_| {});
            }
            if self.link() == Link::Ready {
                self.had_peer = true;
                return Ok(());
            }
        }
        // A node that answers nothing, or no longer takes peers, has hung. That is not our failure.
        self.api.head().map_err(|error| self.fault(error))?;
        if self.had_peer {
            return Err(Fault::Hung);
        }
        Err(Fault::Broken(format!("it takes no peer:\n{}", self.node.last_lines())))
    }

    pub(crate) fn fork(&self, block: &Block) -> Fork {
        let header = block.raw.decode_header();
        header.map_or(self.schedule.last(), |header| {
            self.schedule.at(header.number, header.timestamp)
        })
    }

    /// Hands over a block with `newPayload`, unless a payload cannot carry it.
    pub(crate) fn deliver(&mut self, block: &Block) -> Result<Option<Status>, Fault> {
        let Some(payload) = Payload::of(&block.raw, &block.requests) else { return Ok(None) };
        let status =
            self.api.new_payload(&payload, self.fork(block)).map_err(|error| self.fault(error))?;
        self.note(block.hash, &status);
        Ok(Some(status))
    }

    /// Tells the node to make the tip its head.
    pub(crate) fn aim(&mut self) -> Result<Status, Fault> {
        let status = if self.blocked { Status::Undecided } else { self.set_head()? };
        self.aimed = true;
        self.note(self.tip.hash, &status);
        Ok(status)
    }

    fn note(&mut self, block: B256, status: &Status) {
        if matches!(status, Status::Valid | Status::Invalid(_)) {
            self.decisions.push((block, status.clone()));
        }
        self.said.insert(block, status.clone());
    }

    /// Geth fetches a head that it does not know before it answers. If it drops its peer meanwhile,
    /// it waits up to a minute for a reply that cannot come. That is a stall, and no hang.
    fn set_head(&mut self) -> Result<Status, Fault> {
        let (api, head, fork) = (self.api.clone(), self.tip.hash, self.fork(&self.tip));
        let (sender, answer) = mpsc::channel();
        thread::spawn(move || sender.send(api.set_head(head, fork)));
        loop {
            match answer.recv_timeout(BLOCKED_TIME) {
                Ok(status) => return status.map_err(|error| self.fault(error)),
                Err(RecvTimeoutError::Timeout) if self.link() == Link::Ready => {}
                Err(_) => {
                    self.api.head().map_err(|error| self.fault(error))?;
                    self.blocked = true;
                    return Ok(Status::Undecided);
                }
            }
        }
    }

    pub(crate) fn check_alive(&mut self, grace: Duration) -> Result<(), Fault> {
        self.node.death(grace).map_or(Ok(()), |death| Err(Fault::Crashed(death.to_string())))
    }

    pub(crate) fn fault(&mut self, error: ApiError) -> Fault {
        match error {
            ApiError::Unreachable(ureq::Error::Timeout(_)) => Fault::Hung,
            ApiError::Unreachable(_) => {
                self.check_alive(DYING_TIME).err().unwrap_or(Fault::Broken(error.to_string()))
            }
            ApiError::Refused(error) | ApiError::Unusable(error) => Fault::Broken(error),
        }
    }
}
