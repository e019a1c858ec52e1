//! One node of a drill, and what it has been told.

mod power;
mod watch;

use super::consensus::{Consensus, Errand};
use super::link::{End, Source};
use super::readers::Readers;
use super::tree::Tree;
use crate::api::Payload;
use crate::properties::{self, Breach};
use crate::subject::{LONGEST_BLOCK, Subject};
use crate::{forgeries, messages};
use dissent_adapter::Fault;
use dissent_devnet::{Client, Node, Ports};
use dissent_faults::history::{Life, Order};
use dissent_faults::{Event, GENESIS, Network, Outcome, Party, Power, Standing, Trait, Trouble};
use dissent_oracle::{Limits, Tally, bad_input};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A consensus client repeats its choice. Each call can restart a sync, so the pauses grow.
const FIRST_REMINDER: Duration = Duration::from_millis(30);
/// A node that has left a call open for this part of the time limit is left to it.
const CALLS_PER_LIMIT: u32 = 5;

pub(super) struct Host {
    pub(super) client: Client,
    pub(super) subject: Subject,
    pub(super) tree: Arc<Tree>,
    pub(super) power: Power,
    pub(super) lives: Vec<Life>,
    pub(super) tally: Tally,
    /// Its place in the drill. A twin has none, and no readers.
    seat: Option<(usize, Network)>,
    limits: Limits,
    skew: i32,
    has_movable_clock: bool,
    /// The head and the final block that its consensus client has chosen.
    told: Arc<AtomicUsize>,
    finalized: usize,
    /// The last valid head among those, to go back to.
    fallback: usize,
    /// The final block that this process has confirmed, and the one that a clean stop flushed.
    confirmed: usize,
    flushed: Option<usize>,
    head: usize,
    accepted: BTreeSet<usize>,
    consensus: Consensus,
    reminder: Duration,
    readers: Readers,
}

impl Host {
    pub(super) fn start(
        client: &Client,
        tree: &Arc<Tree>,
        seat: Option<(usize, Network)>,
        limits: Limits,
        scratch: &Path,
    ) -> Outcome<Self> {
        let (client, genesis) = (client.for_faults(), &tree.chain.genesis);
        let mut node = Node::start(&client, genesis, Ports::default(), limits, scratch)?;
        let has_movable_clock = node.launched()?.skew(0)?;
        let subject =
            Subject::new(&client.name, node, &tree.library, genesis.schedule.clone(), limits.time);
        let subject = subject.map_err(|fault| anyhow::anyhow!("{} {fault}", client.name))?;
        let (lives, tally, skew, told, flushed, accepted, readers) = Default::default();
        let mut host = Self {
            client,
            subject,
            tree: tree.clone(),
            power: Power::Up,
            lives,
            tally,
            seat: None,
            limits,
            skew,
            has_movable_clock,
            told,
            finalized: GENESIS,
            fallback: GENESIS,
            confirmed: GENESIS,
            flushed,
            head: GENESIS,
            accepted,
            consensus: Consensus::start(tree.clone()),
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

    /// It has calls to answer, and is getting on with them.
    pub(super) fn is_working(&self) -> bool {
        self.power == Power::Up
            && self.consensus.is_busy()
            && self.consensus.last_sign.elapsed() < self.limits.time / CALLS_PER_LIMIT
    }

    /// Waits until its consensus client has had every answer.
    pub(super) fn drain(&mut self) -> Outcome {
        while self.consensus.is_busy() {
            if self.consensus.last_sign.elapsed() > LONGEST_BLOCK {
                return Err(self.failure(Fault::Hung));
            }
            std::thread::sleep(Duration::from_millis(2));
            self.hear()?;
        }
        Ok(())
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

    /// The head moves along on the way, as under a consensus client. A node keeps only so many states:
    /// Geth drops its head's after 128 blocks above it, and turns to snap sync.
    pub(super) fn hand_over(&mut self, block: usize) -> Outcome {
        const STRIDE: usize = 64;
        let mut path = self.tree.path(block);
        path.retain(|block| !self.accepted.contains(block));
        let mut stops = path.into_iter().skip(STRIDE).step_by(STRIDE).chain([block]);
        stops.try_for_each(|stop| {
            self.deliver(stop, false);
            self.drain()
        })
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
        let api = self.subject.api.with_time(2 * LONGEST_BLOCK).with_skew(seeming_skew);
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
        let node = &mut self.subject;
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

    pub(super) fn trouble(&self, breach: Breach, block: usize) -> Trouble {
        let tip = &self.tree.blocks[block];
        let mut dispute = breach.dispute(tip, &self.tree.chain.genesis);
        dispute.facts.insert(dissent_oracle::Fact::BlocksAdded, tip.height.into());
        dispute.into()
    }

    pub(super) fn breach(&self, cause: &str, says: String) -> Trouble {
        Trouble::breach(&self.client.name, cause, says)
    }

    pub(super) fn failure(&self, fault: Fault) -> Trouble {
        Trouble::failure(&self.client.name, fault)
    }
}
