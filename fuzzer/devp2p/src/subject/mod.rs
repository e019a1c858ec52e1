//! One node under test: its process, its APIs, the fake peer's connections to it, and what it has
//! said of the chain that it is being offered.

mod engine_calls;

use crate::api::{Answer, Api, ApiError, Status};
use crate::library::{Block, Library};
use crate::peer::{Peer, Seat};
use crate::reaction::Reaction;
use crate::wire::eth::{Query, USUAL_VERSION};
use alloy_primitives::{B256, map::B256Map};
use dissent_adapter::Fault;
use dissent_chain::{Fork, Schedule};
use dissent_devnet::{Client, Deadline, Node, Quirks, Wait};
use engine_calls::OpenCall;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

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

    pub(crate) fn check_alive(&mut self, grace: Duration) -> Result<(), Fault> {
        self.node.death(grace).map_or(Ok(()), |death| Err(Fault::Crashed(death)))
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
