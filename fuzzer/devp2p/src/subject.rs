//! One node under test: its process, its APIs, the fake peer's connections to it, and what it has
//! said of the chain that it is being offered.

use crate::api::{Answer, Api, ApiError, Call, Status};
use crate::library::{Block, Library};
use crate::peer::{Peer, Phase, Seat};
use crate::reaction::Reaction;
use crate::wire::eth::{Query, USUAL_VERSION};
use alloy_primitives::{B256, map::B256Map};
use dissent_adapter::Fault;
use dissent_chain::{Fork, Schedule};
use dissent_devnet::{Client, Deadline, Node, Quirks, Wait};
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

/// How long a node that lacks blocks gets to ask for something, or to decide. A new node is slower
/// than a warm one, and a shorter wait would show the two in different states.
const REACTION_TIME: Duration = Duration::from_millis(150);
const MAX_STALE_REQUESTS: u64 = 100;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(3);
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
    decisions: Vec<(B256, Status)>,
    /// Whether it has been told to make the tip its head.
    aimed: bool,
    /// Its answers on blocks, until [`crate::answers::judge`] takes them.
    pub(crate) unjudged: Vec<(Arc<Block>, Answer)>,
    /// The invalid blocks that it called valid only once another chain was on offer.
    pub(crate) accepted_late: Vec<Arc<Block>>,
    /// It has been handed a valid block of that chain.
    was_handed: bool,
    /// The length of the longest chain that it has been offered, which it may still be running.
    longest: usize,
    pub(crate) quirks: Quirks,
    /// It has failed to sync a valid chain, and has yet to show that it recovers.
    pub(crate) has_stalled: bool,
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
    is_held_up: bool,
    /// How many connections had closed when the chain before this one was offered, and when this one
    /// was. A node may still ask a peer that has just gone.
    losses: [u64; 2],
    had_peer: bool,
}

/// A `forkchoiceUpdated` that has no answer yet.
struct OpenCall {
    head: Arc<Block>,
    answer: Receiver<Result<Answer, ApiError>>,
    /// After this it is a hang, or the node is left to it if it is `wronged`.
    late: Deadline,
    blocked: Deadline,
    /// The node fetches a head before it answers, and its peer may have failed it.
    wronged: bool,
    /// The node had called the head valid, and so needs no sync.
    has_head: bool,
}

impl Subject {
    /// Returns once the node answers, and has shown that it is on the library's genesis.
    pub(crate) fn new(
        client: &Client,
        node: Node,
        library: &Arc<Library>,
        schedule: Schedule,
    ) -> Result<Self, Fault> {
        let mut subject = Self {
            name: client.name.clone(),
            api: Api::new(&node),
            peer: Peer::new(&node, library),
            base: library.genesis.clone(),
            tip: library.genesis.clone(),
            said: B256Map::default(),
            decisions: Vec::new(),
            aimed: false,
            unjudged: Vec::new(),
            accepted_late: Vec::new(),
            was_handed: false,
            longest: 0,
            quirks: client.quirks,
            has_stalled: false,
            first_height: 0,
            provoked: false,
            eth: USUAL_VERSION,
            pool_keys: 0,
            schedule,
            node,
            call: None,
            is_held_up: false,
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
        (self.api, self.peer) = (Api::new(&self.node), Peer::new(&self.node, library));
        (self.call, self.is_held_up, self.losses, self.had_peer) = Default::default();
        self.offer(library, &library.genesis);
        self.check_genesis()
    }

    fn check_genesis(&mut self) -> Result<(), Fault> {
        let (deadline, fork) = (self.deadline(Wait::Start), self.schedule.last());
        loop {
            match self.api.canonical_hash(0) {
                Ok(Some(genesis)) if genesis == self.tip.hash => return Ok(()),
                Ok(_) => {
                    let remedy =
                        format!("start it on the output of `dissent genesis --fork {fork}`");
                    return Err(Fault::Broken(format!("it is not on dissent's genesis; {remedy}")));
                }
                // A container's ports are open before its node is.
                Err(ApiError::Unreachable(_) | ApiError::Late)
                    if !deadline.has_passed() && self.node.death(POLL_INTERVAL).is_none() => {}
                Err(error) => {
                    return Err(Fault::Broken(format!("{error}\n{}", self.node.last_lines())));
                }
            }
        }
    }

    /// Puts another chain on offer. Requests wait until something answers them.
    pub(crate) fn offer(&mut self, library: &Arc<Library>, tip: &Arc<Block>) {
        (self.tip, self.aimed, self.was_handed) = (tip.clone(), false, false);
        self.provoked |= !tip.valid;
        // A node may answer nothing while it imports a batch, even once another chain is on offer.
        self.longest = self.longest.max(tip.height.saturating_sub(self.base.height) as usize);
        (self.api, self.peer.wait) = (self.api.with_wait(self.import()), self.import());
        self.said.clear();
        self.decisions.clear();
        let mut desk = self.peer.desk.lock();
        (desk.library, desk.tip, desk.automatic) = (library.clone(), tip.clone(), false);
        desk.forget_what_was_served();
        self.losses = [self.losses[1], desk.losses];
    }

    /// It has reason to sync the chain on offer.
    pub(crate) fn is_behind(&self) -> bool {
        let height = if self.base.height == 0 { self.first_height } else { self.base.height };
        !self.quirks.syncs_only_higher_chains || self.tip.height > height
    }

    pub(crate) fn deadline(&self, wait: Wait) -> Deadline {
        self.node.timer().deadline(wait)
    }

    /// For pauses. Only a deadline can tell that the node is late.
    pub(crate) fn budget(&self, wait: Wait) -> Duration {
        self.node.timer().budget(wait)
    }

    fn import(&self) -> Wait {
        Wait::Import { blocks: self.longest }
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
        self.call.as_ref().is_some_and(|call| call.wronged && call.blocked.has_passed())
    }

    pub(crate) fn has_accepted(&self, block: B256) -> bool {
        self.decisions.contains(&(block, Status::Valid))
    }

    pub(crate) fn has_rejected(&self, block: B256) -> bool {
        self.decisions.iter().any(|(hash, status)| *hash == block && *status != Status::Valid)
    }

    /// Its reason, if it has ever rejected one of the chain on offer.
    pub(crate) fn rejection_of_a_valid_block(&self) -> Option<String> {
        self.decisions.iter().find_map(|(hash, status)| match status {
            Status::Invalid(reason) | Status::Refused(reason) => {
                self.tip.lineage().any(|it| it.valid && it.hash == *hash).then(|| reason.clone())
            }
            _ => None,
        })
    }

    /// It has been sent the honest body of a block whose body was forged.
    pub(crate) fn may_have_twin(&self, block: B256) -> bool {
        self.peer.desk.lock().has_ever_served_twin(block)
    }

    /// Its sync may then still be running blocks that it has already made its head.
    pub(crate) fn has_synced_and_been_handed_blocks(&self) -> bool {
        self.was_handed && !self.peer.desk.lock().served.is_empty()
    }

    /// Nothing, if that is no block of the library.
    pub(crate) fn head(&mut self) -> Result<Option<Arc<Block>>, Fault> {
        let hash = match self.api.head() {
            // What it shows of its head is judged once it has accepted a chain.
            Err(error) if error.is_answer() => None,
            head => head.map_err(|error| self.fault(error))?,
        };
        Ok(hash.and_then(|hash| self.peer.desk.lock().library.get(hash).cloned()))
    }

    pub(crate) fn has_head(&mut self, block: &Block) -> Result<bool, Fault> {
        Ok(self.head()?.is_some_and(|head| head.hash == block.hash))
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
        // A node may refuse a connection while it is still clearing away the last one.
        let (deadline, mut pause) = (self.deadline(Wait::Rpc), Duration::ZERO);
        while !deadline.has_passed() {
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause + POLL_INTERVAL);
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
    pub(crate) fn deliver(&mut self, block: &Arc<Block>) -> Result<Option<Status>, Fault> {
        let Some(payload) = block.payload() else { return Ok(None) };
        let answer = self.api.with_wait(self.import()).new_payload(&payload, self.fork(block));
        let answer = answer.or_else(|error| self.unanswered(Call::NewPayload, error))?;
        self.was_handed |= block.valid && answer.status == Status::Valid;
        Ok(Some(self.note(block, answer)))
    }

    /// Tells the node to make the tip its head.
    pub(crate) fn aim(&mut self) -> Result<Status, Fault> {
        let status = self.set_head(&self.tip.clone())?;
        self.aimed = true;
        self.said.insert(self.tip.hash, status.clone());
        Ok(status)
    }

    /// Says whether the node calls the block valid, and now shows it as its head.
    pub(crate) fn move_head(&mut self, block: &Arc<Block>) -> Result<bool, Fault> {
        let has_moved = self.set_head(block)? == Status::Valid && self.has_head(block)?;
        if has_moved {
            self.base = block.clone();
        }
        Ok(has_moved)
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

    fn note(&mut self, block: &Arc<Block>, answer: Answer) -> Status {
        let status = answer.status.clone();
        if matches!(status, Status::Valid | Status::Invalid(_) | Status::Refused(_)) {
            self.decisions.push((block.hash, status.clone()));
        }
        self.said.insert(block.hash, status.clone());
        self.unjudged.extend((status != Status::Undecided).then(|| (block.clone(), answer)));
        status
    }

    fn set_head(&mut self, head: &Arc<Block>) -> Result<Status, Fault> {
        loop {
            let mut call = self.call.take().unwrap_or_else(|| self.open_call(head));
            let is_late = call.late.has_passed();
            if let Ok(answer) = call.answer.recv_timeout(POLL_INTERVAL) {
                let has_failed = answer.as_ref().is_ok_and(Answer::may_be_a_failed_sync);
                // A call that its server has given up on may still hold up the next.
                self.is_held_up = has_failed && call.wronged;
                let status = if has_failed && (call.wronged || !call.has_head) {
                    Status::Undecided
                } else if answer.as_ref().is_ok_and(Answer::has_timed_out)
                    && call.blocked.has_passed()
                {
                    return Err(Fault::Hung);
                } else {
                    self.take_answer(&call.head, answer)?
                };
                if call.head.hash == head.hash {
                    return Ok(status);
                }
                continue;
            }
            let desk = self.peer.desk.lock();
            let has_honest_peers = desk.lines.iter().any(|line| line.phase == Phase::Ready)
                && desk.lines.iter().all(|line| !line.tainted);
            let was_failed = desk.losses != self.losses[0] || !has_honest_peers;
            call.wronged |= self.quirks.blocking_forkchoice && was_failed;
            let waits_for_us = !desk.waiting.is_empty();
            drop(desk);
            // Any other node answers whether or not its requests are.
            let waits_for_us = waits_for_us && self.quirks.blocking_forkchoice;
            if waits_for_us {
                call.late.restart();
                call.blocked.restart();
            } else if is_late && !call.wronged {
                return Err(Fault::Hung);
            }
            self.call = Some(call);
            if waits_for_us || self.is_blocked() {
                return Ok(Status::Undecided);
            }
        }
    }

    fn take_answer(
        &mut self,
        head: &Arc<Block>,
        answer: Result<Answer, ApiError>,
    ) -> Result<Status, Fault> {
        let mut answer = answer.or_else(|error| self.unanswered(Call::Forkchoice, error))?;
        if answer.status == Status::TooDeep
            && self.head()?.is_some_and(|old| old.not_in(head).is_empty())
        {
            answer = Answer::without_a_reorg();
        }
        // A node that has the state of a new head is not snap syncing.
        if answer.status == Status::Valid && head.hash == self.tip.hash && head.height > 0 {
            self.peer.desk.lock().wants_state = false;
        }
        // A late answer, on a chain that is no longer on offer, says nothing of a sync under way.
        if answer.status == Status::Undecided && head.hash != self.tip.hash {
            return Ok(Status::Undecided);
        }
        if answer.status == Status::Valid && !head.valid && head.hash != self.tip.hash {
            self.accepted_late.push(head.clone());
        }
        Ok(self.note(head, answer))
    }

    fn open_call(&self, head: &Arc<Block>) -> OpenCall {
        let api = self.api.with_wait(Wait::Recover { blocks: self.longest });
        let (hash, fork) = (head.hash, self.fork(head));
        let (sender, answer) = mpsc::channel();
        thread::spawn(move || drop(sender.send(api.set_head(hash, fork))));
        let [late, blocked] = [self.import(), Wait::Idle { blocks: 0 }].map(|it| self.deadline(it));
        let has_head = self.has_accepted(hash) || hash == self.base.hash;
        OpenCall { head: head.clone(), answer, late, blocked, wronged: self.is_held_up, has_head }
    }

    pub(crate) fn check_alive(&mut self, grace: Duration) -> Result<(), Fault> {
        self.node.death(grace).map_or(Ok(()), |death| Err(Fault::Crashed(death)))
    }

    /// A node that drops one call and answers the next has left that one without a reply.
    fn unanswered(&mut self, call: Call, error: ApiError) -> Result<Answer, Fault> {
        let was_dropped = matches!(&error, ApiError::Unreachable(ureq::Error::Io(cause)) if cause.kind() != ErrorKind::ConnectionRefused);
        let answer = Answer::dropped(call, &error);
        match self.fault(error) {
            Fault::Broken(_) if was_dropped && self.api.head().is_ok() => Ok(answer),
            fault => Err(fault),
        }
    }

    pub(crate) fn fault(&mut self, error: ApiError) -> Fault {
        match error {
            ApiError::Late | ApiError::Unreachable(ureq::Error::Timeout(_)) => {
                self.check_alive(Duration::ZERO).err().unwrap_or(Fault::Hung)
            }
            ApiError::Unreachable(_) => {
                self.node.await_death().map_or(Fault::Broken(error.to_string()), Fault::Crashed)
            }
            _ => Fault::Broken(error.to_string()),
        }
    }
}
