//! One node under test: its process, its APIs, the fake peer's connections to it, and what it has
//! said of the chain that it is being offered.

use crate::api::{Answer, Api, ApiError, Payload, Status};
use crate::library::{Block, Library};
use crate::peer::{Peer, Phase, Seat};
use crate::reaction::Reaction;
use crate::wire::eth::{Query, USUAL_VERSION};
use alloy_primitives::{B256, map::B256Map};
use dissent_adapter::Fault;
use dissent_chain::{Fork, Schedule};
use dissent_devnet::{Node, cores};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

/// How long a node whose ports are open gets to answer its first call.
const START_TIME: Duration = Duration::from_secs(90);
/// How long a node that dropped a call gets to finish dying.
const DYING_TIME: Duration = Duration::from_secs(2);
/// How long a node that has been wronged gets to answer `forkchoiceUpdated`, before it is left to it.
const BLOCKED_TIME: Duration = Duration::from_millis(300);
/// Geth may wait a minute for each of its peers before it answers that call.
pub(crate) const LONGEST_BLOCK: Duration = Duration::from_secs(150);
/// A provoked node that has neither asked nor decided for this part of the time limit is usually not
/// syncing.
const STALLS_PER_LIMIT: u32 = 32;
/// How long a node that lacks blocks gets to ask for something, or to decide. A new node is slower
/// than a warm one, and a shorter wait would show the two in different states.
const REACTION_TIME: Duration = Duration::from_millis(150);
const TIME_PER_BLOCK: Duration = Duration::from_millis(50);
/// How much of a core a node takes to load its KZG setup, in the first block that checks a proof.
const KZG_SETUP_TIME: Duration = Duration::from_secs(4);
const MAX_STALE_REQUESTS: u64 = 100;
const POLL_INTERVAL: Duration = Duration::from_millis(3);
/// A node may refuse a connection while it is still clearing away the last one. These are thousandths
/// of the time limit, so that they grow with it on a crowded machine.
const CONNECT_PAUSES: [u32; 6] = [0, 0, 1, 5, 25, 150];

pub(crate) struct Subject {
    pub(crate) name: String,
    pub(crate) api: Api,
    pub(crate) peer: Peer,
    /// The last head that it accepted.
    pub(crate) base: Arc<Block>,
    /// The tip of the chain on offer.
    pub(crate) tip: Arc<Block>,
    /// The node's last word on each block of that chain.
    said: B256Map<Status>,
    /// Every verdict that it has given on one of them, also those that it took back.
    pub(crate) decisions: Vec<(B256, Status)>,
    /// Whether it has been told to make the tip its head.
    aimed: bool,
    /// For any one answer: the limit, and more for the longest chain that it has been offered.
    pub(crate) time: Duration,
    limit: Duration,
    /// The height of its head before it was offered anything.
    first_height: u64,

    /// It has been sent a dialogue or an invalid chain since it started.
    pub(crate) provoked: bool,
    /// The version of eth that an honest peer offers it.
    pub(crate) eth: u8,
    /// How many of the pool's keys its messages have used.
    pub(crate) pool_keys: usize,
    schedule: Schedule,
    pub(crate) node: Node,
    call: Option<OpenCall>,
    /// How many connections had closed when the chain before this one was offered, and when this one
    /// was. A node may still ask a peer that has just gone.
    losses: [u64; 2],
    had_peer: bool,
}

/// A `forkchoiceUpdated` that has no answer yet. Geth fetches a head that it does not know before
/// it answers, and if its peer fails it, waits for a reply that cannot come. That is no hang.
struct OpenCall {
    head: B256,
    answer: Receiver<Result<Answer, ApiError>>,
    started: Instant,

    wronged: bool,
}

impl Subject {
    /// Returns once the node answers, and has shown that it is on the library's genesis.
    pub(crate) fn new(
        name: &str,
        node: Node,
        library: &Arc<Library>,
        schedule: Schedule,
        time: Duration,
    ) -> Result<Self, Fault> {
        let mut subject = Self {
            name: name.into(),
            api: Api::new(&node.endpoints, time),
            peer: Peer::new(&node.endpoints, library, time),
            base: library.genesis.clone(),
            tip: library.genesis.clone(),
            said: B256Map::default(),
            decisions: Vec::new(),
            aimed: false,
            time,
            limit: time,
            first_height: 0,
            provoked: false,
            eth: USUAL_VERSION,
            pool_keys: 0,
            schedule,
            node,
            call: None,
            losses: [0; 2],
            had_peer: false,
        };
        subject.check_genesis()?;
        if let Err(ApiError::Unusable(error)) = subject.api.has_transaction(B256::ZERO) {
            return Err(Fault::Broken(format!(
                "{error}; if it is attached, give its JSON-RPC address with --http"
            )));
        }
        subject.first_height = subject.api.height().map_err(|error| subject.fault(error))?;
        // Nodes ignore their peers' transactions until they are told that their head is right.
        if subject.api.head().map_err(|error| subject.fault(error))? == Some(subject.tip.hash) {
            subject.aim()?;
        }
        Ok(subject)
    }

    /// Forgets all about the node's last process, and returns once its new one answers.
    pub(crate) fn meet_again(&mut self, library: &Arc<Library>) -> Result<(), Fault> {
        let endpoints = &self.node.endpoints;
        (self.api, self.peer) =
            (Api::new(endpoints, self.time), Peer::new(endpoints, library, self.time));
        (self.call, self.losses, self.had_peer) = Default::default();
        self.offer(library, &library.genesis);
        self.check_genesis()
    }

    fn check_genesis(&mut self) -> Result<(), Fault> {
        let (deadline, fork) = (Instant::now() + START_TIME, self.schedule.last());
        loop {
            match self.api.canonical_hash(0) {
                Ok(Some(genesis)) if genesis == self.tip.hash => return Ok(()),
                Ok(_) => {
                    let remedy =
                        format!("start it on the output of `dissent genesis --fork {fork}`");
                    return Err(Fault::Broken(format!("it is not on dissent's genesis; {remedy}")));
                }
                // A container's ports are open before its node is.
                Err(ApiError::Unreachable(_))
                    if Instant::now() < deadline && self.node.death(POLL_INTERVAL).is_none() => {}
                Err(error) => {
                    return Err(Fault::Broken(format!("{error}\n{}", self.node.last_lines())));
                }
            }
        }
    }

    /// Puts another chain on offer. Requests wait until something answers them.
    pub(crate) fn offer(&mut self, library: &Arc<Library>, tip: &Arc<Block>) {
        (self.tip, self.aimed) = (tip.clone(), false);
        self.provoked |= !tip.valid;
        // A node may answer nothing while it imports a batch, even once another chain is on offer.
        let blocks = tip.height.saturating_sub(self.base.height) as u32;
        self.time = self.time.max(self.limit.saturating_add(TIME_PER_BLOCK * blocks));
        (self.api, self.peer.time) = (self.api.with_time(self.time), self.time);
        self.said.clear();
        self.decisions.clear();
        let mut desk = self.peer.desk.lock();
        (desk.library, desk.tip, desk.automatic) = (library.clone(), tip.clone(), false);
        desk.forget_what_was_served();
        self.losses = [self.losses[1], desk.losses];
    }

    /// Geth takes a chain that is no higher than its head only through the Engine API.
    pub(crate) fn is_behind(&self) -> bool {
        self.tip.height > if self.base.height == 0 { self.first_height } else { self.base.height }
    }

    /// How long it may be silent before it counts as not syncing.
    pub(crate) fn patience(&self) -> Duration {
        if self.provoked || !self.is_behind() { self.limit / STALLS_PER_LIMIT } else { self.time }
    }

    /// For an answer that may take running a block.
    pub(crate) fn time_to_run(&self) -> Duration {
        self.time.saturating_add(KZG_SETUP_TIME * cores::crowding())
    }

    /// It may still be asking a peer that has gone.
    pub(crate) fn has_lost_a_peer(&self) -> bool {
        self.peer.desk.lock().losses != self.losses[0]
    }

    /// It goes on asking for an old forgery, which nothing can answer and which would keep a core busy.
    pub(crate) fn is_obsessed(&self) -> bool {
        self.peer.desk.lock().stale_requests > MAX_STALE_REQUESTS
    }

    /// A node that has lost its state may turn to snap sync. The honest peer cannot heal it then.
    pub(crate) fn wants_state(&self) -> bool {
        self.peer.desk.lock().wants_state
    }

    pub(crate) fn is_asking(&self) -> bool {
        !self.peer.desk.lock().waiting.is_empty()
    }

    /// It has no sync under way, as far as it shows.
    pub(crate) fn is_idle(&self) -> bool {
        !self.is_asking()
            && self.call.is_none()
            && !self.said.values().any(|status| *status == Status::Undecided)
    }

    /// It is still busy with an earlier `forkchoiceUpdated`, and takes no other.
    pub(crate) fn is_blocked(&self) -> bool {
        self.call.as_ref().is_some_and(|call| call.wronged && call.started.elapsed() > BLOCKED_TIME)
    }

    pub(crate) fn has_open_call(&self) -> bool {
        self.call.is_some()
    }

    pub(crate) fn tip_status(&self) -> Option<&Status> {
        self.said.get(&self.tip.hash)
    }

    /// The state, as the model sees it: no counters, hashes or times, and the seats in no order.
    pub(crate) fn state(&self) -> String {
        let desk = self.peer.desk.lock();
        let mut phases: Vec<_> = desk.lines.iter().map(|line| line.phase).collect();
        phases.sort();
        let asking = match desk.waiting.front().map(|request| &request.query) {
            Some(Query::Headers(_)) => ", asks for headers",
            Some(Query::Bodies(_)) => ", asks for bodies",
            Some(Query::Pooled(_)) | None => "",
        };
        let status =
            self.tip_status().map_or("unseen".into(), |status| Reaction::from(status).name());
        let chain = if self.tip.valid { "honest" } else { "forged" };
        let role = if self.aimed { "head" } else { "tip" };
        format!("{:?} and {:?}, {chain} {role} {status}{asking}", phases[1], phases[0])
            .to_lowercase()
    }

    /// Leaves it with one peer, which has done it no wrong.
    pub(crate) fn connect_afresh(&mut self) -> Result<Seat, Fault> {
        self.peer.keep_only_fresh(self.eth);
        self.connect().inspect(|&seat| self.peer.keep_range_current(seat))
    }

    /// Gives a ready seat, unless the node drops the peer at once. It may, over a sync that it cannot finish.
    pub(crate) fn connect(&mut self) -> Result<Seat, Fault> {
        if let Some(seat) = self.peer.ready_seat() {
            return Ok(seat);
        }
        for pause in CONNECT_PAUSES {
            thread::sleep(self.limit / 1000 * pause);
            self.check_alive(Duration::ZERO)?;
            let was_shaken = self.peer.dial(0) == Reaction::Answered;
            self.peer.complete(0, self.eth)?;
            let was_greeted = was_shaken && self.peer.desk.lock().lines[0].status.is_some();
            if self.peer.ready_seat().is_some() || was_greeted && self.provoked {
                self.had_peer = true;
                return Ok(0);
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
        let api = self.api.with_time(self.time_to_run());
        let status =
            api.new_payload(&payload, self.fork(block)).map_err(|error| self.fault(error))?.status;
        self.note(block.hash, &status);
        Ok(Some(status))
    }

    /// Tells the node to make the tip its head.
    pub(crate) fn aim(&mut self) -> Result<Status, Fault> {
        let status = self.set_head()?;
        self.aimed = true;
        self.note(self.tip.hash, &status);
        Ok(status)
    }

    /// Waits for the node's next request or, if it is aiming for the tip, for its verdict.
    pub(crate) fn await_reaction(&mut self) -> Result<(), Fault> {
        let deadline = Instant::now() + REACTION_TIME;
        while self.tip_status().is_none_or(|status| *status == Status::Undecided)
            && Instant::now() < deadline
            && let Some(seat) = self.peer.ready_seat()
            && !self.peer.desk.wait(seat, POLL_INTERVAL, |desk| !desk.waiting.is_empty())
        {
            if self.aimed {
                self.aim()?;
            }
        }
        Ok(())
    }

    fn note(&mut self, block: B256, status: &Status) {
        if matches!(status, Status::Valid | Status::Invalid(_)) {
            self.decisions.push((block, status.clone()));
        }
        self.said.insert(block, status.clone());
    }

    fn set_head(&mut self) -> Result<Status, Fault> {
        loop {
            let mut call = self.call.take().unwrap_or_else(|| self.open_call());
            if let Ok(answer) = call.answer.recv_timeout(POLL_INTERVAL) {
                let status = answer.map_err(|error| self.fault(error))?.status;
                if call.head == self.tip.hash {
                    return Ok(status);
                }
                continue;
            }
            let desk = self.peer.desk.lock();
            let has_honest_peers = desk.lines.iter().any(|line| line.phase == Phase::Ready)
                && desk.lines.iter().all(|line| !line.tainted);
            call.wronged |= desk.losses != self.losses[0] || !has_honest_peers;
            let waits_for_us = !desk.waiting.is_empty();
            drop(desk);
            if waits_for_us {
                call.started = Instant::now();
            } else if !call.wronged && call.started.elapsed() > self.time_to_run() {
                return Err(Fault::Hung);
            }
            self.call = Some(call);
            if waits_for_us || self.is_blocked() {
                return Ok(Status::Undecided);
            }
        }
    }

    fn open_call(&self) -> OpenCall {
        let api = self.api.with_time(self.time.saturating_add(LONGEST_BLOCK));
        let (head, fork) = (self.tip.hash, self.fork(&self.tip));
        let (sender, answer) = mpsc::channel();
        thread::spawn(move || sender.send(api.set_head(head, fork)));
        OpenCall { head, answer, started: Instant::now(), wronged: false }
    }

    pub(crate) fn check_alive(&mut self, grace: Duration) -> Result<(), Fault> {
        self.node.death(grace).map_or(Ok(()), |death| Err(Fault::Crashed(death)))
    }

    pub(crate) fn fault(&mut self, error: ApiError) -> Fault {
        match error {
            ApiError::Unreachable(ureq::Error::Timeout(_)) => Fault::Hung,
            ApiError::Unreachable(_) => {
                self.check_alive(DYING_TIME).err().unwrap_or(Fault::Broken(error.to_string()))
            }
            _ => Fault::Broken(error.to_string()),
        }
    }
}
