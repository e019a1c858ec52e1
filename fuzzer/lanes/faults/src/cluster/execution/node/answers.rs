//! What must hold of a node's answers to its consensus client, whatever the faults.

use super::ClusterNode;
use crate::cluster::execution::consensus::EngineReply;
use crate::cluster::timeline::Event;
use dissent_eth_node::{ENGINE_RESULT, Violation, forgeries};
use dissent_eth_peer::{AnswerError, BlockStatus, EngineAnswer, code};
use dissent_live::{Abort, Checked};
use dissent_oracle::{FORGED_BLOCK, generalise};
use dissent_process::Wait;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

dissent_oracle::properties! {
    VALID_BLOCK_REJECTED = dissent_oracle::VALID_BLOCK_REJECTED;
}

/// The Engine API has a node refuse a token that is a minute off, and tokens count whole seconds.
const TOKEN_LIFE: Duration = Duration::from_secs(58);

impl ClusterNode {
    pub(crate) fn check_reply(&mut self, reply: EngineReply) -> Checked {
        let EngineReply { block, finalized, answer, took } = reply;
        let answer = match answer {
            Ok(answer) => answer,
            Err(_) if self.token_may_be_stale(took) => return Ok(()),
            Err(error) => {
                let cause = ENGINE_RESULT.about("a call of the Engine API");
                return Err(self.violation_on(block, cause, error.to_string()));
            }
        };
        self.check_answer(block, &answer, took)?;
        match finalized {
            Some(finalized) => self.note_choice(block, finalized, &answer.status),
            None => self.answered.may_lack_blocks |= answer.has_timed_out(),
        }
        self.note_verdict(block, &answer.status);
        Ok(())
    }

    /// No fault makes an invalid block valid, or a valid one invalid.
    pub(crate) fn check_answer(
        &self,
        block: usize,
        answer: &EngineAnswer,
        took: Duration,
    ) -> Checked {
        let error = match (&answer.status, self.served.chain.is_valid(block)) {
            (BlockStatus::Valid, false) => return Err(self.accepts_forgery(block)),
            (BlockStatus::Invalid(reason) | BlockStatus::Refused(reason), true) => {
                let cause = VALID_BLOCK_REJECTED.about(generalise(reason));
                return Err(self.violation_on(block, cause, reason.clone()));
            }
            (BlockStatus::TooDeep, _) if !self.may_take_a_reorg(block) => {
                EngineAnswer::without_a_reorg().error_on(&self.served.blocks[block])
            }
            _ => answer.error_on(&self.served.blocks[block]),
        };
        let is_legal_error = |code| {
            let was_slow = took > self.timer.budget(Wait::Idle { blocks: 0 });
            self.token_may_be_stale(took)
                || code == code::TIMED_OUT && was_slow
                || answer.may_be_a_failed_sync() && !self.answered.accepted.contains(&block)
        };
        match error {
            None => Ok(()),
            Some(AnswerError::Error { code, .. }) if is_legal_error(code) => Ok(()),
            Some(error) => Err(self.abort(Violation::of_answer(&self.client.name, &error), block)),
        }
    }

    /// Nodes refuse such a call each with an error of its own.
    pub(crate) fn token_may_be_stale(&self, took: Duration) -> bool {
        took + Duration::from_secs(self.widest_skew.into()) > TOKEN_LIFE
    }

    pub(crate) fn accepts_forgery(&self, block: usize) -> Abort {
        let forged = self.served.blocks[block].first_invalid();
        let forgery = forged.and_then(|block| block.forgery.as_deref());
        let cause = FORGED_BLOCK.about(forgery.unwrap_or(forgeries::INVALID_TRANSACTION));
        self.violation_on(block, cause, "accepted".into())
    }

    fn may_take_a_reorg(&self, block: usize) -> bool {
        let mut choices = self.runs.iter().flat_map(|run| &run.choices);
        choices.any(|choice| !self.served.chain.descends(block, choice.block))
    }

    fn note_choice(&mut self, head: usize, finalized: usize, status: &BlockStatus) {
        if *status == BlockStatus::Valid {
            self.lost_state_in_stop = false;
            if std::mem::replace(&mut self.answered.confirmed, finalized) != finalized {
                self.note(Event::Finalized);
            }
        }
        if matches!(status, BlockStatus::Valid | BlockStatus::Invalid(_)) {
            self.close_choices(head);
        }
        self.answered.last_choice = Some(((head, finalized), status.clone()));
    }

    fn note_verdict(&mut self, block: usize, status: &BlockStatus) {
        match status {
            BlockStatus::Valid => {
                _ = self.answered.accepted.insert(block).then(|| self.note(Event::Accepted))
            }
            BlockStatus::Invalid(_) | BlockStatus::Refused(_) => {
                self.note(Event::Rejected);
                self.rejections.insert(block, true);
                (self.told.load(Relaxed) == block).then(|| self.choose(self.fallback));
            }
            BlockStatus::Undecided => {
                self.answered.may_lack_blocks = true;
                let parent = self.served.chain.ancestry(block).nth(1);
                let could_run =
                    parent.is_some_and(|parent| self.answered.accepted.contains(&parent));
                if could_run && !self.served.chain.is_valid(block) {
                    self.rejections.entry(block).or_insert(false);
                }
            }
            BlockStatus::TooDeep | BlockStatus::Error => {}
        }
    }
}
