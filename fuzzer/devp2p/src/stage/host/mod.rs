//! One node of a drill, and what it has been told.

mod answers;
mod follow;
mod power;
mod watch;

use super::consensus::{Consensus, Errand};
use super::link::{End, Source};
use super::readers::Readers;
use super::tree::Tree;
use crate::api::{Payload, Status};
use crate::properties::{self, Breach};
use crate::reaction::Reaction;
use crate::subject::Subject;
use crate::{forgeries, messages};
use dissent_adapter::Fault;
use dissent_devnet::{Client, Node, Ports, Timer, Wait};
use dissent_faults::history::{Life, Order};
use dissent_faults::{
    Event, GENESIS, Hurry, Network, Outcome, Party, Power, Standing, Trait, Trouble,
};
use dissent_oracle::{Cause, Fact, Limits, Reason, Tally, bad_input};
use power::Flushed;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A consensus client repeats its choice. Each call can restart a sync, so the pauses grow.
const FIRST_REMINDER: Duration = Duration::from_millis(30);

/// What every node of a drill is started with.
pub(super) struct NodeSetup {
    pub(super) tree: Arc<Tree>,
    pub(super) limits: Limits,
    pub(super) scratch: PathBuf,
    pub(super) hurry: Hurry,
}

pub(super) struct Host {
    pub(super) client: Client,
    pub(super) subject: Subject,
    pub(super) tree: Arc<Tree>,
    pub(super) power: Power,
    pub(super) lives: Vec<Life>,
    pub(super) tally: Tally,
    pub(super) timer: Timer,
    pub(super) hurry: Hurry,
    /// The invalid blocks that it has rejected, and those that it could have run and left undecided.
    pub(super) rejections: BTreeMap<usize, bool>,
    /// Why the healed phase could not bring it to the head, through no fault of its own.
    pub(super) kept_from_head: Option<Reason>,
    /// Its place in the drill. A twin has none, and no readers.
    seat: Option<(usize, Network)>,
    skew: i32,
    /// The furthest that its clock has been off since its open calls were made.
    widest_skew: u32,
    has_movable_clock: bool,
    /// The head and the final block that its consensus client has chosen.
    told: Arc<AtomicUsize>,
    finalized: usize,
    /// The last valid head among those, to go back to.
    fallback: usize,
    /// The final block that this process has confirmed.
    confirmed: usize,
    /// Its last answer to `forkchoiceUpdated`, with the head and the final block of that call.
    last_choice: Option<((usize, usize), Status)>,
    /// This process has answered that it lacks blocks.
    has_synced: bool,
    flushed: Option<Flushed>,
    /// A clean stop took its head's state, and it has not taken a head since.
    lost_state_in_stop: bool,
    head: usize,
    accepted: BTreeSet<usize>,
    consensus: Consensus,
    reminder: Duration,
    readers: Readers,
}

impl Host {
    pub(super) fn start(
        client: &Client,
        setup: &NodeSetup,
        seat: Option<(usize, Network)>,
    ) -> Outcome<Self> {
        let NodeSetup { tree, limits, scratch, hurry } = setup;
        hurry.check()?;
        let (client, genesis) = (client.for_faults(), &tree.chain.genesis);
        let mut node = Node::start(&client, genesis, Ports::default(), *limits, scratch)?;
        let timer = node.timer().clone();
        let has_movable_clock = node.launched()?.skew(0)?;
        let subject = Subject::new(&client, node, &tree.library, genesis.schedule.clone());
        let subject = subject.map_err(|fault| anyhow::anyhow!("{} {fault}", client.name))?;
        let (lives, tally, skew, told, flushed, accepted, readers) = Default::default();
        let mut host = Self {
            client,
            subject,
            tree: tree.clone(),
            power: Power::Up,
            lives,
            tally,
            consensus: Consensus::start(tree.clone(), &timer),
            timer,
            hurry: hurry.clone(),
            rejections: BTreeMap::new(),
            kept_from_head: None,
            seat: None,
            skew,
            widest_skew: 0,
            has_movable_clock,
            told,
            finalized: GENESIS,
            fallback: GENESIS,
            confirmed: GENESIS,
            last_choice: None,
            has_synced: false,
            flushed,
            lost_state_in_stop: false,
            head: GENESIS,
            accepted,
            reminder: FIRST_REMINDER,
            readers,
        };
        if seat.is_some() {
            host.lay_the_foundation()?;
        }
        host.seat = seat;
        host.begin_life();
        host.order(host.tree.chain.foundation());
        host.close_orders(host.tree.chain.foundation());
        Ok(host)
    }

    pub(super) fn end(&self) -> End<'_> {
        let party = self.seat.as_ref().map_or(Party::Peer, |(node, _)| Party::Node(*node));
        End {
            party,
            peer: &self.subject.peer,
            source: Source { tree: self.tree.clone(), tip: self.told.clone() },
        }
    }

    pub(super) fn standing(&self) -> Standing {
        let (told, is_up) = (self.told.load(Relaxed), self.power != Power::Down);
        let position = match self.head {
            head if head == told => Trait::AtHead,
            head if self.tree.chain.descends(told, head) => Trait::Behind,
            _ => Trait::Astray,
        };
        let (head, traits) =
            (is_up.then_some(self.head), is_up.then_some(position).into_iter().collect());
        Standing { power: self.power, head, told, finalized: self.finalized, traits }
    }

    /// A consensus client chooses no head that it has been told is invalid, so only a sync aims for one.
    pub(super) fn deliver(&mut self, block: usize, by_sync: bool) {
        let path = self.tree.path(block);
        let fits_a_payload = |&block: &usize| {
            Payload::of(&self.tree.blocks[block].raw, &self.tree.blocks[block].requests).is_some()
        };
        // Some forgeries can only come from a peer.
        let by_sync = by_sync
            || !path.iter().filter(|&&block| !self.tree.chain.is_valid(block)).all(fits_a_payload);
        let mut blocks = if by_sync { vec![block] } else { path };
        blocks.retain(|block| !self.accepted.contains(block));
        let aims = by_sync || self.tree.chain.is_valid(block);
        if aims {
            self.choose(block);
        } else {
            self.order(block);
            self.close_orders(block);
        }
        self.reminder = FIRST_REMINDER;
        self.run(blocks, aims);
    }

    pub(super) fn finalize(&mut self, block: usize) {
        self.finalized = block;
        self.run(Vec::new(), true);
    }

    pub(super) fn choose(&mut self, block: usize) {
        self.told.store(block, Relaxed);
        self.fallback = if self.tree.chain.is_valid(block) { block } else { self.fallback };
        self.order(block);
    }

    fn order(&mut self, block: usize) {
        self.lives
            .last_mut()
            .into_iter()
            .for_each(|life| life.orders.push(Order { at: Instant::now(), block, answered: None }));
    }

    /// A later order for the same block may still be on its way, so nothing is closed until all are answered.
    fn close_orders(&mut self, block: usize) {
        let orders = self.lives.last_mut().into_iter().flat_map(|life| &mut life.orders);
        for order in
            orders.filter(|order| order.block == block && !self.consensus.has_more_errands())
        {
            order.answered.get_or_insert_with(Instant::now);
        }
    }

    fn run(&mut self, blocks: Vec<usize>, aims: bool) {
        let seeming_skew = if self.has_movable_clock { 0 } else { self.skew };
        // A call that was given up could still take effect, after a later one.
        let deadline = self.timer.deadline(Wait::Recover { blocks: self.tree.blocks.len() });
        let api = self.subject.api.with_time(deadline.wall_limit()).with_skew(seeming_skew);
        let choice = aims.then(|| (self.told.load(Relaxed), self.finalized));
        self.consensus.send(Errand { api, blocks, choice });
    }

    pub(super) fn send(&mut self, name: &str, variant: u32) -> Outcome {
        let Some(message) = messages::all().find(|message| message.name == name) else {
            let names = messages::all().map(|message| message.name).collect::<Vec<_>>().join(", ");
            return Err(
                bad_input(format!("there is no message {name:?}; choose from {names}")).into()
            );
        };
        let (node, started) = (&mut self.subject, Instant::now());
        node.offer(&self.tree.library, &self.tree.blocks[self.told.load(Relaxed)]);
        node.provoked = true;
        let sent = node.connect_afresh().and_then(|_| {
            message.can_be_sent(node, true).then(|| message.send(node, variant)).transpose()
        });
        node.peer.desk.lock().answer_from_now_on();
        let reaction = sent.map_err(|fault| self.failure(fault))?;
        let reaction = reaction.ok_or_else(|| {
            bad_input(format!(
                "{name} cannot open a dialogue; `dissent fuzz --lane devp2p` sends it"
            ))
        })?;
        let reaction = match reaction {
            Reaction::Failed(Some(_)) if self.token_may_be_stale(started.elapsed()) => {
                Reaction::Refused
            }
            reaction => reaction,
        };
        for (block, answer) in std::mem::take(&mut self.subject.unjudged) {
            let place = self.tree.place(block.hash);
            place.map_or(Ok(()), |block| self.judge_answer(block, &answer, started.elapsed()))?;
        }
        forgeries::count(
            &mut self.tally,
            message.name,
            [(self.client.name.as_str(), reaction.name())].into_iter(),
        );
        let breach = properties::does_its_duty(message, &[(self.client.name.clone(), reaction)]);
        breach.map_or(Ok(()), |breach| Err(self.trouble(breach, GENESIS)))
    }

    fn note(&self, event: Event) {
        self.seat.iter().for_each(|(node, network)| network.note(*node, event));
    }

    /// With the facts of the chain that ends in `block`.
    fn breach_on(&self, block: usize, cause: Cause, says: String) -> Trouble {
        self.trouble(Breach::by(&self.client.name, cause, &says), block)
    }

    fn trouble(&self, breach: Breach, block: usize) -> Trouble {
        let tip = &self.tree.blocks[block];
        let mut dispute = breach.dispute(tip, &self.tree.chain.genesis);
        dispute.facts.insert(Fact::BlocksAdded, tip.height.into());
        dispute.into()
    }

    pub(super) fn breach(&self, cause: Cause, says: String) -> Trouble {
        Trouble::breach(&self.client.name, cause, says)
    }

    pub(super) fn failure(&self, fault: Fault) -> Trouble {
        Trouble::failure(&self.client.name, fault)
    }
}
