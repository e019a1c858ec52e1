//! What a node shows while faults strike, and how long it may be silent.

use super::ClusterNode;
use crate::case::chain::GENESIS;
use crate::cluster::execution::readers;
use crate::cluster::interface::ProcessState;
use crate::cluster::timeline::Event;
use alloy_primitives::U64;
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_eth_node::properties::LOST_FINALITY;
use dissent_eth_peer::{RpcClient, RpcError, code};
use dissent_live::{Abort, Checked};
use dissent_oracle::Property;
use dissent_process::Wait;
use serde_json::json;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

dissent_oracle::properties! {
    NO_HEAD = Property::new("no-head", "shows no head block");
    UNKNOWN_HEAD = Property::new("unknown-head", "its head is no block that it was sent");
}

const LONGEST_REPEAT_PAUSE: Duration = Duration::from_secs(1);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(2);

impl ClusterNode {
    /// Takes in what the node has said and shows, and reminds it of its head if it is not there.
    pub(crate) fn poll(&mut self) -> Checked {
        if self.process_state != ProcessState::Up {
            return Ok(());
        }
        self.take_replies_in_time()?;
        self.read_head()?;
        if self.head != self.told.load(Relaxed) || self.answered.confirmed != self.finalized {
            self.repeat_forkchoice();
        }
        Ok(())
    }

    /// As [`Self::take_replies`], and a call that has been open for too long is a hang.
    pub(crate) fn take_replies_in_time(&mut self) -> Checked {
        let was_late = self.consensus.silence.has_passed();
        self.take_replies()?;
        let is_silent = was_late && self.consensus.is_busy() && self.consensus.silence.has_passed();
        if is_silent && !self.may_block() { Err(self.failure(ClientError::Hung)) } else { Ok(()) }
    }

    pub(crate) fn take_replies(&mut self) -> Checked {
        self.tested.check_alive(Duration::ZERO).map_err(|error| self.failure(error))?;
        while let Some(reply) = self.consensus.reply() {
            self.check_reply(reply)?;
        }
        if !self.consensus.is_busy() {
            self.widest_skew = self.skew.unsigned_abs();
        }
        Ok(())
    }

    /// Its calls may wait for a peer, which the faults can keep from it.
    fn may_block(&self) -> bool {
        self.client.quirks.blocking_forkchoice && self.answered.may_lack_blocks
    }

    /// It has calls to answer, and nothing keeps it from that.
    pub(crate) fn is_working(&self) -> bool {
        let is_blocked = || {
            let idle = self.timer.budget(Wait::Idle { blocks: self.served.blocks.len() });
            self.may_block() && self.consensus.silence.elapsed() > idle
        };
        self.process_state == ProcessState::Up && self.consensus.is_busy() && !is_blocked()
    }

    pub(crate) fn repeat_forkchoice(&mut self) {
        if !self.consensus.is_busy() && self.consensus.silence.elapsed() > self.repeat_pause {
            let told = self.told.load(Relaxed);
            self.repeat_pause = LONGEST_REPEAT_PAUSE.min(self.repeat_pause * 3 / 2);
            self.note_choice_sent(told);
            self.call_engine(Vec::from_iter((told != GENESIS).then_some(told)), true);
        }
    }

    /// Makes reads until the node answers them, be it with an error. Its own timeout is no answer.
    pub(crate) fn read<T: Send + 'static>(
        &mut self,
        read: impl Fn(&RpcClient) -> Result<T, RpcError> + Clone + Send + 'static,
    ) -> Checked<Result<T, RpcError>> {
        let deadline = self.timer.deadline(Wait::Import { blocks: self.served.blocks.len() });
        loop {
            let (rpc, read) = (self.tested.rpc.with_time(deadline.wall_limit()), read.clone());
            match deadline.run(move || read(&rpc)) {
                Some(Err(
                    RpcError::Unreachable(_) | RpcError::Rpc { code: code::TIMED_OUT, .. },
                ))
                | None => {}
                Some(answer) => return Ok(answer),
            }
            if let Some(death) = self.tested.process.await_death() {
                return Err(self.failure(ClientError::Crashed(death)));
            }
            if deadline.has_passed() {
                return Err(self.failure(ClientError::Hung));
            }
            self.config.cancel.check()?;
        }
    }

    pub(crate) fn has_state_of(&mut self, block: usize) -> Checked<bool> {
        let number = json!(U64::from(self.served.chain.height(block)));
        Ok(self.read(move |rpc| readers::read_list(rpc, &number))?.is_ok())
    }

    /// A node has a head at all times, if only genesis.
    pub(crate) fn read_head(&mut self) -> Checked {
        let shown = self.read(RpcClient::head)?.map_err(|error| error.to_string());
        let hash = shown.and_then(|hash| hash.ok_or("its latest block is null".into()));
        let hash = hash.map_err(|detail| self.violation(NO_HEAD.cause(), detail))?;
        let (chain, head) = (self.served.chain.clone(), self.served.index_of(hash));
        let head = head.ok_or_else(|| self.violation(UNKNOWN_HEAD.cause(), hash.to_string()))?;
        if !chain.is_valid(head) {
            return Err(self.accepts_forgery(head));
        }
        let last = std::mem::replace(&mut self.head, head);
        if last != head {
            self.note(Event::of_move(chain.descends(head, last), chain.descends(last, head)));
        }
        if !chain.descends(head, self.answered.confirmed) {
            return Err(self.lost("while it runs", self.answered.confirmed));
        }
        Ok(())
    }

    pub(crate) fn lost(&self, when: &str, block: usize) -> Abort {
        let [lost, head] = [block, self.head].map(|block| &self.served.blocks[block]);
        let detail = format!(
            "block {} ({}) is final, and its head is block {} ({})",
            lost.height, lost.hash, head.height, head.hash
        );
        self.violation(LOST_FINALITY.about(when), detail)
    }
}
