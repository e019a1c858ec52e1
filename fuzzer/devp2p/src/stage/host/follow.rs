//! Bringing a node to a valid block while no fault strikes.

use super::watch::POLL_INTERVAL;
use super::{FIRST_REMINDER, Host};
use crate::api::Status;
use crate::peer::SEATS;
use dissent_adapter::Fault;
use dissent_devnet::{Deadline, Wait};
use dissent_faults::Outcome;
use dissent_faults::properties::{CHAIN_NOT_TAKEN, LOST_STATE};
use dissent_oracle::{Property, Reason};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// One that has dropped its peer is dialled again this often.
const DIAL_PAUSE: Duration = Duration::from_millis(250);

/// The honest peer.
struct Dialled {
    /// A node may have stopped trusting one peer, so it gets a new one after this.
    replaced: Deadline,
    last: Instant,
}

impl Host {
    /// Through the Engine API. The head moves along on the way, for a node that needs that.
    pub(in crate::stage) fn hand_over(&mut self, block: usize) -> Outcome {
        let mut path = self.tree.path(block);
        path.retain(|block| !self.accepted.contains(block));
        let stride = self.client.quirks.max_blocks_above_head.map_or(usize::MAX, usize::from);
        for stop in path.into_iter().skip(stride).step_by(stride).chain([block]) {
            self.deliver(stop, false);
            self.await_choice(CHAIN_NOT_TAKEN, None)?;
        }
        Ok(())
    }

    /// From an honest peer alone, and then the head is made final.
    pub(in crate::stage) fn reach_the_head(&mut self, otherwise: Property) -> Outcome {
        let head = self.tree.chain.head;
        self.choose(head);
        let dialled = self.offer_a_peer()?;
        self.reminder = FIRST_REMINDER;
        self.run(vec![head], true);
        self.await_choice(otherwise, Some(dialled))?;
        self.finalize_the_head(otherwise)
    }

    pub(in crate::stage) fn finalize_the_head(&mut self, otherwise: Property) -> Outcome {
        self.finalize(self.tree.chain.head);
        self.await_choice(otherwise, None)?;
        self.read_head()
    }

    /// Waits for VALID on the head and the final block that it was last told. Every answer on the way is
    /// judged, so snap sync excuses only that this one does not come.
    fn await_choice(&mut self, otherwise: Property, mut dialled: Option<Dialled>) -> Outcome {
        let wanted = (self.told.load(Relaxed), self.finalized);
        let deadline = self.timer.deadline(Wait::Recover { blocks: self.tree.blocks.len() });
        loop {
            let is_late = deadline.has_passed();
            self.listen()?;
            let answer = self.last_choice.clone().filter(|(choice, _)| *choice == wanted);
            match answer.map(|(_, status)| status) {
                Some(Status::Valid) if !self.consensus.is_busy() => return Ok(()),
                Some(Status::TooDeep) => return Err(Reason::DeepReorg.into()),
                Some(Status::Undecided | Status::Error) if self.subject.wants_state() => {
                    return self.turned_to_snap_sync();
                }
                Some(Status::Undecided | Status::Error) if dialled.is_none() => {
                    dialled = Some(self.offer_a_peer()?)
                }
                status if is_late => {
                    let last = status.map_or("none".into(), |status| format!("{status:?}"));
                    let says = format!(
                        "after {:?}, its last answer is {last}\n{}",
                        deadline.budget(),
                        self.subject.node.last_lines()
                    );
                    return Err(self.breach(otherwise.cause(), says));
                }
                Some(Status::Valid) => {}
                _ => self.remind(),
            }
            dialled.iter_mut().try_for_each(|dialled| self.keep_a_peer(dialled))?;
            self.hurry.sleep(POLL_INTERVAL)?;
        }
    }

    fn turned_to_snap_sync(&self) -> Outcome {
        if !self.lost_state_in_stop {
            return Err(Reason::SnapSync.into());
        }
        let says = "it showed its head's state before the stop and not after it, and asks its peer for state";
        Err(self.breach(LOST_STATE.cause(), says.into()))
    }

    fn offer_a_peer(&mut self) -> Outcome<Dialled> {
        let node = &mut self.subject;
        node.provoked = true;
        node.offer(&self.tree.library, &self.tree.blocks[self.told.load(Relaxed)]);
        node.peer.desk.lock().answer_from_now_on();
        let connected = node.connect_afresh();
        self.unless_crashed(connected.err())?;
        Ok(Dialled { replaced: self.timer.deadline(Wait::Rpc), last: Instant::now() })
    }

    fn keep_a_peer(&mut self, dialled: &mut Dialled) -> Outcome {
        if dialled.last.elapsed() < DIAL_PAUSE {
            return Ok(());
        }
        if dialled.replaced.has_passed() {
            (0..SEATS).for_each(|seat| self.subject.peer.hang_up(seat));
            dialled.replaced.restart();
        }
        let connected = self.subject.connect();
        dialled.last = Instant::now();
        self.unless_crashed(connected.err())
    }

    /// A node that takes no peer is dialled again, and shows by not reaching its head.
    fn unless_crashed(&self, fault: Option<Fault>) -> Outcome {
        match fault {
            Some(crash @ Fault::Crashed(_)) => Err(self.failure(crash)),
            _ => Ok(()),
        }
    }
}
