//! What a node says and shows while faults strike, and what must hold of that.

use super::{CALLS_PER_LIMIT, Host};
use crate::api::Status;
use crate::forgeries;
use crate::properties::Breach;
use crate::settle::Verdict;
use crate::stage::consensus::Report;
use dissent_faults::{Event, GENESIS, Outcome, Power, Trouble};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const SLOWEST_REMINDER: Duration = Duration::from_secs(1);

impl Host {
    /// Takes in what the node has said and shows, and reminds it of its head if it is not there.
    pub(in crate::stage) fn tend(&mut self) -> Outcome {
        if self.power != Power::Up {
            return Ok(());
        }
        self.hear()?;
        self.read_head()?;
        let told = self.told.load(Relaxed);
        let is_unsettled = self.head != told || self.confirmed != self.finalized;
        if is_unsettled
            && !self.consensus.is_busy()
            && self.consensus.last_sign.elapsed() > self.reminder
        {
            self.reminder = SLOWEST_REMINDER.min(self.reminder * 3 / 2);
            self.order(told);
            self.run(Vec::from_iter((told != GENESIS).then_some(told)), true);
        }
        Ok(())
    }

    pub(super) fn hear(&mut self) -> Outcome {
        self.subject.check_alive(Duration::ZERO).map_err(|fault| self.failure(fault))?;
        while let Some(report) = self.consensus.report() {
            match report {
                Report::Payload(block, status) => self.judge(block, status)?,
                Report::Choice(head, finalized, status) => {
                    if status == Status::Valid
                        && std::mem::replace(&mut self.confirmed, finalized) != finalized
                    {
                        self.note(Event::Finalized);
                    }
                    if matches!(status, Status::Valid | Status::Invalid(_)) {
                        self.close_orders(head);
                    }
                    self.judge(head, status)?;
                }
                Report::Done => {}
            }
        }
        Ok(())
    }

    /// No fault makes an invalid block valid, or a valid one invalid.
    fn judge(&mut self, block: usize, status: Status) -> Outcome {
        let (name, is_valid) = (self.client.name.clone(), self.tree.chain.is_valid(block));
        let verdict = match status {
            Status::Valid if is_valid => {
                self.accepted.insert(block).then(|| self.note(Event::Accepted));
                return Ok(());
            }
            Status::Invalid(_) if !is_valid => {
                self.note(Event::Rejected);
                (self.told.load(Relaxed) == block).then(|| self.choose(self.fallback));
                return Ok(());
            }
            Status::Undecided | Status::Refused(_) | Status::TooDeep | Status::Error => {
                return Ok(());
            }
            wrong => Verdict::from(wrong),
        };
        Err(self.wrong_verdict(name, block, verdict))
    }

    fn wrong_verdict(&self, name: String, block: usize, verdict: Verdict) -> Trouble {
        let breach = match (
            verdict,
            self.tree.blocks[block].culprit().and_then(|culprit| culprit.forgery.as_ref()),
        ) {
            (Verdict::Invalid(reason), _) => Breach::by(
                &name,
                format!("rejects a valid block: {}", dissent_oracle::generalise(&reason)),
                &reason,
            ),
            (_, forgery) => {
                let forgery = forgery.map_or(forgeries::INVALID_TRANSACTION, String::as_str);
                Breach::by(&name, format!("accepts a forged block: {forgery}"), "accepted")
            }
        };
        self.trouble(breach, block)
    }

    /// A node that is too busy to answer is asked again later.
    pub(super) fn read_head(&mut self) -> Outcome {
        let (api, chain) = (
            self.subject.api.with_time(self.limits.time / CALLS_PER_LIMIT),
            self.tree.chain.clone(),
        );
        let Ok(Some(hash)) = api.head() else { return Ok(()) };
        let head = self.tree.place(hash).ok_or_else(|| {
            self.breach("its head is no block that it was sent", hash.to_string())
        })?;
        if !chain.is_valid(head) {
            return Err(self.wrong_verdict(self.client.name.clone(), head, Verdict::Valid));
        }
        let last = std::mem::replace(&mut self.head, head);
        if last != head {
            self.note(Event::of_move(chain.descends(head, last), chain.descends(last, head)));
        }
        if !chain.descends(head, self.confirmed) {
            return Err(self.lost("while it runs", self.confirmed));
        }
        Ok(())
    }

    pub(super) fn lost(&self, when: &str, block: usize) -> Trouble {
        let [lost, head] = [block, self.head].map(|block| &self.tree.blocks[block]);
        let says = format!(
            "block {} ({}) is final, and its head is block {} ({})",
            lost.height, lost.hash, head.height, head.hash
        );
        self.breach(&format!("loses a final block {when}"), says)
    }
}
