//! Bringing a node to a valid block while no fault strikes.

use super::watch::POLL_INTERVAL;
use super::{ClusterNode, FIRST_REPEAT_PAUSE};
use dissent_adapter::ClientError;
use dissent_eth_node::properties::CHAIN_NOT_TAKEN;
use dissent_eth_peer::BlockStatus;
use dissent_live::Checked;
use dissent_oracle::{InconclusiveReason, Property};
use dissent_process::{Deadline, Wait};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

dissent_oracle::properties! {
    LOST_STATE = Property::new("lost-state", "loses its state in a clean stop, and turns to snap sync");
}

/// One that has dropped its peer is dialled again this often.
const DIAL_PAUSE: Duration = Duration::from_millis(250);

/// When to replace the honest peer, and when it was last dialled.
struct PeerTimers {
    /// A node may have stopped trusting one peer, so it gets a new one after this.
    replaced: Deadline,
    last: Instant,
}

impl ClusterNode {
    /// Through the Engine API. The head moves along on the way, for a node that needs that.
    pub(crate) fn import_chain(&mut self, block: usize) -> Checked {
        let mut path = self.served.path(block);
        path.retain(|block| !self.answered.accepted.contains(block));
        let stride = self.client.quirks.max_blocks_above_head.map_or(usize::MAX, usize::from);
        for stop in path.into_iter().skip(stride).step_by(stride).chain([block]) {
            self.deliver(stop, false);
            self.await_choice(CHAIN_NOT_TAKEN, None)?;
        }
        Ok(())
    }

    /// From an honest peer alone, and then the head is made final.
    pub(crate) fn reach_the_head(&mut self, otherwise: Property) -> Checked {
        let head = self.served.chain.head;
        self.choose(head);
        let timers = self.offer_a_peer()?;
        self.repeat_pause = FIRST_REPEAT_PAUSE;
        self.call_engine(vec![head], true);
        self.await_choice(otherwise, Some(timers))?;
        self.finalize_the_head(otherwise)
    }

    pub(crate) fn finalize_the_head(&mut self, otherwise: Property) -> Checked {
        self.finalize(self.served.chain.head);
        self.await_choice(otherwise, None)?;
        self.read_head()
    }

    /// Waits for VALID on the head and the final block that it was last told. Every answer on the way is
    /// judged.
    fn await_choice(&mut self, otherwise: Property, mut timers: Option<PeerTimers>) -> Checked {
        let wanted = (self.told.load(Relaxed), self.finalized);
        let deadline = self.timer.deadline(Wait::Recover { blocks: self.served.blocks.len() });
        loop {
            let is_late = deadline.has_passed();
            self.take_replies_in_time()?;
            let answer = self.answered.last_choice.clone().filter(|(choice, _)| *choice == wanted);
            let has_lost_state = self.lost_state_in_stop && self.tested.peer.is_asked_for_state();
            match answer.map(|(_, status)| status) {
                Some(BlockStatus::Valid) if !self.consensus.is_busy() => return Ok(()),
                Some(BlockStatus::TooDeep) => return Err(InconclusiveReason::DeepReorg.into()),
                Some(BlockStatus::Undecided | BlockStatus::Error) if has_lost_state => {
                    let detail = "it showed its head's state before the stop and not after it, and asks its peer for state";
                    return Err(self.violation(LOST_STATE.cause(), detail.into()));
                }
                Some(BlockStatus::Undecided | BlockStatus::Error) if timers.is_none() => {
                    timers = Some(self.offer_a_peer()?)
                }
                status if is_late => {
                    let last = status.map_or("none".into(), |status| format!("{status:?}"));
                    let (budget, log) = (deadline.budget(), self.tested.process.last_lines());
                    let detail = format!("after {budget:?}, its last answer is {last}\n{log}");
                    return Err(self.violation(otherwise.cause(), detail));
                }
                Some(BlockStatus::Valid) => {}
                _ => self.repeat_forkchoice(),
            }
            timers.iter_mut().try_for_each(|timers| self.keep_a_peer(timers))?;
            self.config.cancel.sleep(POLL_INTERVAL)?;
        }
    }

    fn offer_a_peer(&mut self) -> Checked<PeerTimers> {
        let node = &mut self.tested;
        node.may_distrust_peer = true;
        node.offer(&self.served.store, &self.served.blocks[self.told.load(Relaxed)]);
        node.peer.answer_from_now_on();
        let connected = node.connect_afresh();
        self.unless_crashed(connected.err())?;
        Ok(PeerTimers { replaced: self.timer.deadline(Wait::Rpc), last: Instant::now() })
    }

    fn keep_a_peer(&mut self, timers: &mut PeerTimers) -> Checked {
        if timers.last.elapsed() < DIAL_PAUSE {
            return Ok(());
        }
        if timers.replaced.has_passed() {
            self.tested.peer.hang_up_all();
            timers.replaced.restart();
        }
        let connected = self.tested.connect();
        timers.last = Instant::now();
        self.unless_crashed(connected.err())
    }

    /// A node that takes no peer is dialled again, and shows by not reaching its head.
    fn unless_crashed(&self, error: Option<ClientError>) -> Checked {
        match error {
            Some(crash @ ClientError::Crashed(_)) => Err(self.failure(crash)),
            _ => Ok(()),
        }
    }
}
