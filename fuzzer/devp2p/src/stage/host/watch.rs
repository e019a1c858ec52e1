//! What a node shows while faults strike, and how long it may be silent.

use super::Host;
use crate::api::{Api, ApiError, code};
use crate::stage::readers;
use alloy_primitives::U64;
use dissent_adapter::Fault;
use dissent_devnet::Wait;
use dissent_faults::properties::{LOST_FINALITY, NO_HEAD, UNKNOWN_HEAD};
use dissent_faults::{Event, GENESIS, Outcome, Power, Trouble};
use serde_json::json;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const SLOWEST_REMINDER: Duration = Duration::from_secs(1);
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(2);

impl Host {
    /// Takes in what the node has said and shows, and reminds it of its head if it is not there.
    pub(in crate::stage) fn tend(&mut self) -> Outcome {
        if self.power != Power::Up {
            return Ok(());
        }
        self.listen()?;
        self.read_head()?;
        if self.head != self.told.load(Relaxed) || self.confirmed != self.finalized {
            self.remind();
        }
        Ok(())
    }

    /// As [`Self::hear`], and a call that has been open for too long is a hang.
    pub(super) fn listen(&mut self) -> Outcome {
        let is_late = self.consensus.silence.has_passed();
        self.hear()?;
        if is_late
            && self.consensus.is_busy()
            && self.consensus.silence.has_passed()
            && !self.may_block()
        {
            return Err(self.failure(Fault::Hung));
        }
        Ok(())
    }

    pub(super) fn hear(&mut self) -> Outcome {
        self.subject.check_alive(Duration::ZERO).map_err(|fault| self.failure(fault))?;
        while let Some(reply) = self.consensus.reply() {
            self.judge(reply)?;
        }
        if !self.consensus.is_busy() {
            self.widest_skew = self.skew.unsigned_abs();
        }
        Ok(())
    }

    /// Its calls may wait for a peer, which the faults can keep from it.
    fn may_block(&self) -> bool {
        self.client.quirks.blocking_forkchoice && self.has_synced
    }

    /// It has calls to answer, and nothing keeps it from that.
    pub(in crate::stage) fn is_working(&self) -> bool {
        let is_blocked = || {
            let idle = self.timer.budget(Wait::Idle { blocks: self.tree.blocks.len() });
            self.may_block() && self.consensus.silence.elapsed() > idle
        };
        self.power == Power::Up && self.consensus.is_busy() && !is_blocked()
    }

    pub(super) fn remind(&mut self) {
        if !self.consensus.is_busy() && self.consensus.silence.elapsed() > self.reminder {
            let told = self.told.load(Relaxed);
            self.reminder = SLOWEST_REMINDER.min(self.reminder * 3 / 2);
            self.order(told);
            self.run(Vec::from_iter((told != GENESIS).then_some(told)), true);
        }
    }

    /// Makes reads until the node answers them, be it with an error. Its own timeout is no answer.
    pub(in crate::stage) fn read<T: Send + 'static>(
        &mut self,
        read: impl Fn(&Api) -> Result<T, ApiError> + Clone + Send + 'static,
    ) -> Outcome<Result<T, ApiError>> {
        let deadline = self.timer.deadline(Wait::Import { blocks: self.tree.blocks.len() });
        loop {
            let (api, read) = (self.subject.api.with_time(deadline.wall_limit()), read.clone());
            match deadline.run(move || read(&api)) {
                Some(Err(
                    ApiError::Unreachable(_) | ApiError::Rpc { code: code::TIMED_OUT, .. },
                ))
                | None => {}
                Some(answer) => return Ok(answer),
            }
            if let Some(death) = self.subject.node.await_death() {
                return Err(self.failure(Fault::Crashed(death)));
            }
            if deadline.has_passed() {
                return Err(self.failure(Fault::Hung));
            }
            self.hurry.check()?;
        }
    }

    pub(super) fn has_state_of(&mut self, block: usize) -> Outcome<bool> {
        let number = json!(U64::from(self.tree.chain.height(block)));
        Ok(self.read(move |api| readers::read_list(api, &number))?.is_ok())
    }

    /// A node has a head at all times, if only genesis.
    pub(in crate::stage) fn read_head(&mut self) -> Outcome {
        let hash = match self.read(Api::head)? {
            Ok(Some(hash)) => hash,
            Ok(None) => return Err(self.breach(NO_HEAD.cause(), "its latest block is null".into())),
            Err(error) => return Err(self.breach(NO_HEAD.cause(), error.to_string())),
        };
        let (chain, head) = (self.tree.chain.clone(), self.tree.place(hash));
        let head = head.ok_or_else(|| self.breach(UNKNOWN_HEAD.cause(), hash.to_string()))?;
        if !chain.is_valid(head) {
            return Err(self.accepts_forgery(head));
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
        self.breach(LOST_FINALITY.about(when), says)
    }
}
