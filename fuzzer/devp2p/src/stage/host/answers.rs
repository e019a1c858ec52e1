//! What must hold of a node's answers to its consensus client, whatever the faults.

use super::Host;
use crate::api::{Status, Violation};
use crate::forgeries;
use crate::stage::consensus::Reply;
use dissent_devnet::Wait;
use dissent_faults::properties::{
    ENGINE_ERROR, ENGINE_RESULT, FORGED_BLOCK, LATEST_VALID_HASH, VALID_BLOCK_REJECTED,
};
use dissent_faults::{Event, Outcome, Trouble};
use dissent_oracle::generalise;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The Engine API has a node refuse a token that is a minute off, and tokens count whole seconds.
const TOKEN_LIFE: Duration = Duration::from_secs(58);
/// A JSON-RPC server's own timeout.
const TIMED_OUT: i64 = -32002;

impl Host {
    pub(super) fn judge(&mut self, Reply { block, finalized, answer, took }: Reply) -> Outcome {
        let may_be_stale = took + Duration::from_secs(self.widest_skew.into()) > TOKEN_LIFE;
        let answer = match answer {
            Ok(answer) => answer,
            Err(_) if may_be_stale => return Ok(()),
            Err(error) => {
                let cause = ENGINE_RESULT.about("a call of the Engine API");
                return Err(self.breach_on(block, cause, error.to_string()));
            }
        };
        self.judge_verdict(block, &answer.status)?;
        let was_slow = took > self.timer.budget(Wait::Idle { blocks: 0 });
        let broken = match answer.violation(&self.tree.blocks[block]) {
            None => None,
            Some(_) if answer.may_be_a_failed_sync() && !self.accepted.contains(&block) => None,
            Some(Violation::Error { code, .. })
                if may_be_stale || code == TIMED_OUT && was_slow =>
            {
                None
            }
            Some(Violation::Error { call, code, says }) => {
                Some((ENGINE_ERROR.about(format!("{} gives {code}", call.name())), says))
            }
            Some(Violation::Malformed { call, says }) => {
                Some((ENGINE_RESULT.about(call.name()), says))
            }
            Some(Violation::LatestValidHash { is_valid, says }) => {
                Some((LATEST_VALID_HASH.about(if is_valid { "VALID" } else { "INVALID" }), says))
            }
        };
        if let Some((cause, says)) = broken {
            return Err(self.breach_on(block, cause, says));
        }
        finalized
            .into_iter()
            .for_each(|finalized| self.note_choice(block, finalized, &answer.status));
        self.note_verdict(block, &answer.status);
        Ok(())
    }

    /// No fault makes an invalid block valid, or a valid one invalid.
    fn judge_verdict(&self, block: usize, status: &Status) -> Outcome {
        match (status, self.tree.chain.is_valid(block)) {
            (Status::Valid, false) => Err(self.accepts_forgery(block)),
            (Status::Invalid(reason) | Status::Refused(reason), true) => Err(self.breach_on(
                block,
                VALID_BLOCK_REJECTED.about(generalise(reason)),
                reason.clone(),
            )),
            (Status::TooDeep, _) if !self.may_take_a_reorg(block) => {
                let says =
                    "too deep a reorg, to a descendant of every head that it was told".into();
                Err(self.breach_on(
                    block,
                    ENGINE_ERROR.about("forkchoiceUpdated gives -38006"),
                    says,
                ))
            }
            _ => Ok(()),
        }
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
