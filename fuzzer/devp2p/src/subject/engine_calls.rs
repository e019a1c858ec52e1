//! Hands a node blocks and moves its head, and notes what it answers.

use super::{POLL_INTERVAL, Subject};
use crate::api::{Answer, ApiError, Call, Status};
use crate::library::Block;
use crate::peer::Phase;
use dissent_adapter::Fault;
use dissent_devnet::{Deadline, Wait};
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

/// How long a node that lacks blocks gets to ask for something, or to decide. A new node is slower
/// than a warm one, and a shorter wait would show the two in different states.
const REACTION_TIME: Duration = Duration::from_millis(150);

/// A `forkchoiceUpdated` that has no answer yet.
pub(super) struct OpenCall {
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
    /// It is still busy with an earlier `forkchoiceUpdated`, and takes no other.
    pub(crate) fn is_blocked(&self) -> bool {
        self.call.as_ref().is_some_and(|call| call.wronged && call.blocked.has_passed())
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
                    if is_late {
                        return Err(self.fault(ApiError::Late));
                    }
                    // Its server has given up by the wall clock, and its own time is not up.
                    let again = self.open_call(&call.head);
                    self.call = Some(OpenCall { answer: again.answer, ..call });
                    continue;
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

    /// A node that drops one call and answers the next has left that one without a reply.
    fn unanswered(&mut self, call: Call, error: ApiError) -> Result<Answer, Fault> {
        let was_dropped = matches!(&error, ApiError::Unreachable(ureq::Error::Io(cause)) if cause.kind() != ErrorKind::ConnectionRefused);
        let answer = Answer::dropped(call, &error);
        match self.fault(error) {
            Fault::Broken(_) if was_dropped && self.api.head().is_ok() => Ok(answer),
            fault => Err(fault),
        }
    }
}
