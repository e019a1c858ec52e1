//! One node of a fault case, and what it has been told.

pub(crate) mod answers;
pub(crate) mod follow;
pub(crate) mod lifecycle;
pub(crate) mod watch;

use super::consensus::{ConsensusClient, EngineCall};
use super::history::{HeadChoice, ProcessHistory};
use super::readers::Readers;
use super::served_chain::ServedChain;
use crate::LANE;
use crate::case::chain::GENESIS;
use crate::cluster::checks::{failure, violation};
use crate::cluster::config::ClusterConfig;
use crate::cluster::interface::{NodeFlag, NodeStatus, ProcessState};
use crate::cluster::timeline::Event;
use dissent_adapter::ClientError;
use dissent_clients::{Client, Node, Ports};
use dissent_eth_node::{NodeUnderTest, Violation, forgeries, messages, wrong_reaction};
use dissent_eth_peer::{BlockStatus, ChainBlock, Payload, Reaction};
use dissent_live::{Abort, Checked};
use dissent_oracle::{Cause, Fact, InconclusiveReason};
use dissent_process::{Timer, Wait};
use dissent_util::{Counters, bad_input};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A consensus client repeats its choice. Each call can restart a sync, so the pauses grow.
const FIRST_REPEAT_PAUSE: Duration = Duration::from_millis(30);

/// What a node had when it was stopped cleanly.
struct StateAtStop {
    finalized: usize,
    /// Its head, if it showed that block's state.
    state: Option<usize>,
}

/// What a node's process has answered since it started.
#[derive(Default)]
struct Answered {
    /// The final block that it has confirmed.
    confirmed: usize,
    /// Its last answer to `forkchoiceUpdated`, with the head and the final block of that call.
    last_choice: Option<((usize, usize), BlockStatus)>,
    /// It has said so, or has given up on a `newPayload`.
    may_lack_blocks: bool,
    accepted: BTreeSet<usize>,
}

pub(crate) struct ClusterNode {
    pub(crate) client: Client,
    pub(crate) config: ClusterConfig,
    pub(crate) tested: NodeUnderTest,
    pub(crate) served: Arc<ServedChain>,
    pub(crate) process_state: ProcessState,
    pub(crate) runs: Vec<ProcessHistory>,
    pub(crate) counters: Counters,
    pub(crate) timer: Timer,
    /// The invalid blocks that it has rejected, and those that it could have run and left undecided.
    pub(crate) rejections: BTreeMap<usize, bool>,
    /// Why the healed phase could not bring it to the head, through no fault of its own.
    pub(crate) kept_from_head: Option<InconclusiveReason>,
    /// Its number in the fault case. A twin has none, and no readers.
    index: Option<usize>,
    skew: i32,
    /// The furthest that its clock has been off since its open calls were made.
    widest_skew: u32,
    has_movable_clock: bool,
    /// The head and the final block that its consensus client has chosen.
    pub(crate) told: Arc<AtomicUsize>,
    finalized: usize,
    /// The last valid head among those, to go back to.
    fallback: usize,
    answered: Answered,
    at_stop: Option<StateAtStop>,
    /// A clean stop took its head's state, and it has not taken a head since.
    lost_state_in_stop: bool,
    head: usize,
    consensus: ConsensusClient,
    repeat_pause: Duration,
    readers: Readers,
}

impl ClusterNode {
    pub(crate) fn start(
        client: &Client,
        config: &ClusterConfig,
        served: &Arc<ServedChain>,
        index: Option<usize>,
    ) -> Checked<Self> {
        config.cancel.check()?;
        let (client, genesis) = (client.for_faults(), &served.chain.genesis);
        let (limits, scratch) = (config.setup.comparison.limits, &config.setup.scratch);
        let mut node = Node::start(&client, genesis, Ports::default(), limits, scratch)?;
        let timer = node.timer().clone();
        let mut node = Self {
            has_movable_clock: node.launched()?.skew(0)?,
            tested: NodeUnderTest::new(&client, node, &served.store, &genesis.schedule)?,
            client,
            config: config.clone(),
            served: served.clone(),
            consensus: ConsensusClient::start(served.clone(), &timer),
            timer,
            process_state: ProcessState::Up,
            runs: Vec::new(),
            counters: Counters::default(),
            rejections: BTreeMap::new(),
            kept_from_head: None,
            index: None,
            skew: 0,
            widest_skew: 0,
            told: Arc::default(),
            finalized: GENESIS,
            fallback: GENESIS,
            answered: Answered::default(),
            at_stop: None,
            lost_state_in_stop: false,
            head: GENESIS,
            repeat_pause: FIRST_REPEAT_PAUSE,
            readers: Readers::default(),
        };
        if index.is_some() {
            node.import_base_block()?;
        }
        node.index = index;
        node.begin_run();
        node.note_choice_sent(served.chain.base_block());
        node.close_choices(served.chain.base_block());
        Ok(node)
    }

    pub(crate) fn status(&self) -> NodeStatus {
        let (told, is_up) = (self.told.load(Relaxed), self.process_state != ProcessState::Down);
        let position = match self.head {
            head if head == told => NodeFlag::AtHead,
            head if self.served.chain.descends(told, head) => NodeFlag::Behind,
            _ => NodeFlag::OnOtherFork,
        };
        let (head, flags) =
            (is_up.then_some(self.head), is_up.then_some(position).into_iter().collect());
        NodeStatus {
            process_state: self.process_state,
            head,
            told,
            finalized: self.finalized,
            flags,
        }
    }

    /// A consensus client chooses no head that it has been told is invalid, so only a sync aims for one.
    pub(crate) fn deliver(&mut self, block: usize, by_sync: bool) {
        let path = self.served.path(block);
        let needs_a_peer = |&block: &usize| {
            let ChainBlock { raw, requests, .. } = &*self.served.blocks[block];
            !self.served.chain.is_valid(block) && Payload::of(raw, requests).is_none()
        };
        // Some forgeries can only come from a peer.
        let by_sync = by_sync || path.iter().any(needs_a_peer);
        let mut blocks = if by_sync { vec![block] } else { path };
        blocks.retain(|block| !self.answered.accepted.contains(block));
        let sets_head = by_sync || self.served.chain.is_valid(block);
        if sets_head {
            self.choose(block);
        } else {
            self.note_choice_sent(block);
            self.close_choices(block);
        }
        self.repeat_pause = FIRST_REPEAT_PAUSE;
        self.call_engine(blocks, sets_head);
    }

    pub(crate) fn finalize(&mut self, block: usize) {
        self.finalized = block;
        self.call_engine(Vec::new(), true);
    }

    pub(crate) fn choose(&mut self, block: usize) {
        self.told.store(block, Relaxed);
        self.fallback = if self.served.chain.is_valid(block) { block } else { self.fallback };
        self.note_choice_sent(block);
    }

    fn note_choice_sent(&mut self, block: usize) {
        if let Some(run) = self.runs.last_mut() {
            run.choices.push(HeadChoice { at: Instant::now(), block, answered: None });
        }
    }

    /// A later choice of the same block may still be on its way, so nothing is closed until all are answered.
    fn close_choices(&mut self, block: usize) {
        let choices = self.runs.last_mut().into_iter().flat_map(|run| &mut run.choices);
        for choice in choices.filter(|it| it.block == block && !self.consensus.has_more_calls()) {
            choice.answered.get_or_insert_with(Instant::now);
        }
    }

    fn call_engine(&mut self, blocks: Vec<usize>, sets_head: bool) {
        let seeming_skew = if self.has_movable_clock { 0 } else { self.skew };
        // A call that was given up could still take effect, after a later one.
        let deadline = self.timer.deadline(Wait::Recover { blocks: self.served.blocks.len() });
        let rpc = self.tested.rpc.with_time(deadline.wall_limit()).with_skew(seeming_skew);
        let choice = sets_head.then(|| (self.told.load(Relaxed), self.finalized));
        self.consensus.send(EngineCall { rpc, blocks, choice });
    }

    pub(crate) fn send(&mut self, name: &str, variant: u32) -> Checked {
        let message = messages::all().find(|message| message.name == name).ok_or_else(|| {
            let names = messages::all().map(|message| message.name).join(", ");
            bad_input(format!("there is no message {name:?}; choose from {names}"))
        })?;
        let (node, started) = (&mut self.tested, Instant::now());
        node.offer(&self.served.store, &self.served.blocks[self.told.load(Relaxed)]);
        node.may_distrust_peer = true;
        let sent = node.connect_afresh().and_then(|_| {
            message.can_be_sent(node, true).then(|| message.send(node, variant)).transpose()
        });
        node.peer.answer_from_now_on();
        let reaction = match sent.map_err(|error| self.failure(error))? {
            Some(Reaction::Failed(Some(_))) if self.token_may_be_stale(started.elapsed()) => {
                Reaction::Refused
            }
            Some(reaction) => reaction,
            None => {
                let remedy = "`dissent fuzz --lane devp2p` sends it";
                return Err(bad_input(format!("{name} cannot open a dialogue; {remedy}")).into());
            }
        };
        for (block, answer) in std::mem::take(&mut self.tested.answers.unjudged) {
            let index = self.served.index_of(block.hash);
            index.map_or(Ok(()), |block| self.check_answer(block, &answer, started.elapsed()))?;
        }
        let reactions = [(self.client.name.as_str(), reaction.name())];
        forgeries::count(&mut self.counters, message.name, reactions.into_iter());
        let violation = wrong_reaction(message, &[(self.client.name.clone(), reaction)]);
        violation.map_or(Ok(()), |violation| Err(self.abort(violation, GENESIS)))
    }

    fn note(&self, event: Event) {
        self.index.iter().for_each(|&node| self.config.network.note(node, event));
    }

    /// With the facts of the chain that ends in `block`.
    fn violation_on(&self, block: usize, cause: Cause, detail: String) -> Abort {
        self.abort(Violation::by(&self.client.name, cause, &detail), block)
    }

    fn abort(&self, violation: Violation, block: usize) -> Abort {
        let tip = &self.served.blocks[block];
        let mut mismatch = violation.mismatch(LANE, tip, &self.served.chain.genesis);
        mismatch.facts.insert(Fact::BlocksAdded, tip.height.into());
        mismatch.into()
    }

    pub(crate) fn violation(&self, cause: Cause, detail: String) -> Abort {
        violation(&self.client.name, cause, detail)
    }

    pub(crate) fn failure(&self, error: ClientError) -> Abort {
        failure(&self.client.name, error)
    }
}
