//! Seals steps on the worker's thread, a little ahead of the node, which plays them on another.

use crate::LANE;
use crate::chain::Chain;
use crate::node::{ChainNode, NodeContext, Progress, Stop};
use crate::seal::SequenceSealer;
use crate::sequence::{ChainStart, SealedStep, Step};
use crate::window::Window;
use anyhow::{Result, anyhow};
use dissent_eth_peer::Executor;
use dissent_live::Cancel;
use dissent_util::Counters;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Enough to keep a node busy while the next input is made.
const STEPS_AHEAD: usize = 24;
/// What a new node's sync gets once the chain has ended.
const TIME_TO_END_SYNC: Duration = Duration::from_secs(20);

enum Message {
    /// With how many of the chain's steps lead up to it, its own included.
    Step(usize, Box<SealedStep>),
    EndOfInput,
}

pub(super) struct InputResult {
    pub(super) progress: Progress,
    /// By the id of a finding, how many of the chain's steps led up to it.
    pub(super) sightings: BTreeMap<String, usize>,
}

pub(super) struct Feed {
    sealer: SequenceSealer,
    pub(super) window: Window,
    steps: Option<SyncSender<Message>>,
    results: Receiver<InputResult>,
    node: Option<JoinHandle<Result<()>>>,
    cancel: Cancel,
    counters: Counters,
    counted_cases: u64,
}

impl Feed {
    pub(super) fn start(start: ChainStart, context: NodeContext) -> Result<Self> {
        let (sealer, client) = (context.setup.sealer(&start)?, &context.setup.nodes[0]);
        let node = ChainNode::start(client, &sealer.chain, &context)?;
        let ((steps, messages), (sender, results)) =
            (mpsc::sync_channel(STEPS_AHEAD), mpsc::channel());
        let mut feed = Self {
            sealer,
            window: Window::new(start.clone()),
            steps: Some(steps.clone()),
            results,
            node: Some(thread::spawn(move || follow(node, messages, &sender))),
            cancel: context.cancel,
            counters: Counters::default(),
            counted_cases: 0,
        };
        feed.sealer.begin(&start, &mut |step| drop(steps.send(Message::Step(0, step.into()))))?;
        Ok(feed)
    }

    pub(super) fn chain(&self) -> &Arc<Chain> {
        &self.sealer.chain
    }

    pub(super) fn state_bytes(&self) -> usize {
        self.sealer.state().bytes()
    }

    /// As one input. It returns once the node is no more than a few steps behind, or has stopped.
    pub(super) fn send(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        let Some(sender) = &self.steps else { return Ok(()) };
        let (started, mut waited, mut is_heard) = (Instant::now(), Duration::ZERO, true);
        for mut step in steps {
            let (number, bytes) = (self.window.next_number() + 1, self.sealer.chain.bytes());
            self.sealer.seal(&mut step, &mut |sealed| {
                let ready = Instant::now();
                is_heard &= sender.send(Message::Step(number, sealed.into())).is_ok();
                waited += ready.elapsed();
            })?;
            self.window.push(step, bytes);
            if !is_heard {
                break;
            }
        }
        sender.send(Message::EndOfInput).ok();
        let cases =
            self.sealer.cases() - std::mem::replace(&mut self.counted_cases, self.sealer.cases());
        self.counters.add(&["lanes", LANE, "evm_cases"], cases);
        self.counters.add(&["clients", Executor::NAME, "cases"], 1);
        let sealing = started.elapsed().saturating_sub(waited).as_micros() as u64;
        self.counters.add(&["lanes", LANE, "microseconds", "sealing"], sealing);
        Ok(())
    }

    pub(super) fn take_counters(&mut self) -> Counters {
        std::mem::take(&mut self.counters)
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.node.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub(super) fn cancel(&self) {
        self.cancel.set();
    }

    /// Waits for the node to play what it has been sent, and to stop.
    pub(super) fn close(&mut self) -> Result<()> {
        self.steps = None;
        let panicked = |_| anyhow!("driving a node panicked, which is a bug in dissent");
        self.node.take().map_or(Ok(()), |thread| thread.join().map_err(panicked)?)
    }

    pub(super) fn results(&self) -> Vec<InputResult> {
        self.results.try_iter().collect()
    }
}

/// Plays until the chain ends or the node fails.
fn follow(
    mut node: ChainNode,
    messages: Receiver<Message>,
    results: &Sender<InputResult>,
) -> Result<()> {
    let (mut sightings, mut played) = (BTreeMap::new(), Ok(()));
    for message in messages {
        let Message::Step(number, step) = message else {
            node.count_own("cases", 1);
            let (progress, sightings) = (node.take_progress(), std::mem::take(&mut sightings));
            results.send(InputResult { progress, sightings }).ok();
            continue;
        };
        played = node.play(&step);
        node.findings().for_each(|id| _ = sightings.entry(id.clone()).or_insert(number));
        if played.is_err() {
            break;
        }
    }
    let synced = node.end_sync(if played.is_ok() { TIME_TO_END_SYNC } else { Duration::ZERO });
    results.send(InputResult { progress: node.take_progress(), sightings }).ok();
    played.or_else(Stop::into_error).and(synced.or_else(Stop::into_error))
}
