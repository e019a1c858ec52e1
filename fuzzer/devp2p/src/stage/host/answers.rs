//! What must hold of a node's answers to its consensus client, whatever the faults.

use super::Host;
use crate::api::{Answer, Status, Violation, code};
use crate::forgeries;
use crate::properties::Breach;
use crate::stage::consensus::Reply;
use dissent_devnet::Wait;
use dissent_faults::properties::{ENGINE_RESULT, FORGED_BLOCK, VALID_BLOCK_REJECTED};
use dissent_faults::{Event, Outcome, Trouble};
use dissent_oracle::generalise;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The Engine API has a node refuse a token that is a minute off, and tokens count whole seconds.
const TOKEN_LIFE: Duration = Duration::from_secs(58);

impl Host {
    pub(super) fn judge(&mut self, Reply { block, finalized, answer, took }: Reply) -> Outcome {
        let answer = match answer {
            Ok(answer) => answer,
            Err(_) if self.token_may_be_stale(took) => return Ok(()),
            Err(error) => {
                let cause = ENGINE_RESULT.about("a call of the Engine API");
                return Err(self.breach_on(block, cause, error.to_string()));
            }
        };
        self.judge_answer(block, &answer, took)?;
        if let Some(finalized) = finalized {
            self.note_choice(block, finalized, &answer.status);
        }
        self.note_verdict(block, &answer.status);
        Ok(())
    }

    /// No fault makes an invalid block valid, or a valid one invalid.
    pub(super) fn judge_answer(&self, block: usize, answer: &Answer, took: Duration) -> Outcome {
        let violation = match (&answer.status, self.tree.chain.is_valid(block)) {
            (Status::Valid, false) => return Err(self.accepts_forgery(block)),
            (Status::Invalid(reason) | Status::Refused(reason), true) => {
                let cause = VALID_BLOCK_REJECTED.about(generalise(reason));
                return Err(self.breach_on(block, cause, reason.clone()));
            }
            (Status::TooDeep, _) if !self.may_take_a_reorg(block) => {
                Answer::without_a_reorg().violation(&self.tree.blocks[block])
            }
            _ => answer.violation(&self.tree.blocks[block]),
        };
        let is_legal_error = |code| {
            let was_slow = took > self.timer.budget(Wait::Idle { blocks: 0 });
            self.token_may_be_stale(took)
                || code == code::TIMED_OUT && was_slow
                || answer.may_be_a_failed_sync() && !self.accepted.contains(&block)
        };
        match violation {
            None => Ok(()),
            Some(Violation::Error { code, .. }) if is_legal_error(code) => Ok(()),
            Some(violation) => {
                Err(self.trouble(Breach::of_violation(&self.client.name, &violation), block))
            }
        }
    }

    /// Nodes refuse such a call each with an error of its own.
    pub(super) fn token_may_be_stale(&self, took: Duration) -> bool {
        took + Duration::from_secs(self.widest_skew.into()) > TOKEN_LIFE
    }

    pub(super) fn accepts_forgery(&self, block: usize) -> Trouble {
        let forgery =
            self.tree.blocks[block].culprit().and_then(|culprit| culprit.forgery.as_deref());
        let cause = FORGED_BLOCK.about(forgery.unwrap_or(forgeries::INVALID_TRANSACTION));
        self.breach_on(block, cause, "accepted".into())
    }

    fn may_take_a_reorg(&self, block: usize) -> bool {
        let mut orders = self.lives.iter().flat_map(|life| &life.orders);
        orders.any(|order| !self.tree.chain.descends(block, order.block))
    }

    fn note_choice(&mut self, head: usize, finalized: usize, status: &Status) {
        if *status == Status::Valid {
            self.lost_state_in_stop = false;
            if std::mem::replace(&mut self.confirmed, finalized) != finalized {
                self.note(Event::Finalized);
            }
        }
        if matches!(status, Status::Valid | Status::Invalid(_)) {
            self.close_orders(head);
        }
        self.last_choice = Some(((head, finalized), status.clone()));
    }

    fn note_verdict(&mut self, block: usize, status: &Status) {
        match status {
            Status::Valid => _ = self.accepted.insert(block).then(|| self.note(Event::Accepted)),
            Status::Invalid(_) | Status::Refused(_) => {
                self.note(Event::Rejected);
                self.rejections.insert(block, true);
                (self.told.load(Relaxed) == block).then(|| self.choose(self.fallback));
            }
            Status::Undecided => {
                self.has_synced = true;
                let parent = self.tree.chain.lineage(block).nth(1);
                let could_run = parent.is_some_and(|parent| self.accepted.contains(&parent));
                if could_run && !self.tree.chain.is_valid(block) {
                    self.rejections.entry(block).or_insert(false);
                }
            }
            Status::TooDeep | Status::Error => {}
        }
    }
}
