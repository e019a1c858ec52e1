//! A node's `forkchoiceUpdated` calls. Each is made on a thread of its own, since a node may fetch
//! the head from the fake peer before it answers.

use super::answers::AnswerLog;
use super::chain::OfferedChain;
use anyhow::Result;
use dissent_eth_peer::{ChainBlock, EngineAnswer, EthPeer, RpcClient, RpcError};
use dissent_process::{Deadline, Timer, Wait};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(3);

#[derive(Default)]
pub(super) struct ForkchoiceCalls {
    open: Option<OpenCall>,
    /// A call that its server has given up on may still hold up the next.
    is_held_up: bool,
}

/// The parts of a node that its calls depend on.
pub(super) struct Callee<'a> {
    pub(super) rpc: &'a RpcClient,
    pub(super) peer: &'a EthPeer,
    pub(super) timer: &'a Timer,
    pub(super) chain: &'a OfferedChain,
    pub(super) answers: &'a AnswerLog,
    /// Any other node answers whether or not its requests are.
    pub(super) waits_for_peers: bool,
}

/// How a call stands. One that has ended comes with its head, which may be an earlier one.
pub(super) enum CallState {
    Answered(Arc<ChainBlock>, Result<EngineAnswer, RpcError>),
    /// Its error says no more than SYNCING.
    SyncFailed(Arc<ChainBlock>),
    WaitsForPeer,
    Late,
}

struct OpenCall {
    head: Arc<ChainBlock>,
    answer: Receiver<Result<EngineAnswer, RpcError>>,
    /// After this it is a hang, unless its peer failed it.
    late: Deadline,
    blocked: Deadline,
    /// The node fetches a head before it answers, and its peer may have failed it.
    peer_failed: bool,
    /// The node had called the head valid, and so needs no sync.
    has_head: bool,
}

impl ForkchoiceCalls {
    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.open.as_ref().is_some_and(|call| call.peer_failed && call.blocked.has_passed())
    }

    /// Waits for the open call, or else for a new one that names `head`.
    pub(super) fn wait(&mut self, head: &Arc<ChainBlock>, node: &Callee) -> CallState {
        loop {
            let mut call = self.open.take().unwrap_or_else(|| self.make(head, node));
            let is_late = call.late.has_passed();
            if let Ok(answer) = call.answer.recv_timeout(POLL_INTERVAL) {
                let has_failed = answer.as_ref().is_ok_and(EngineAnswer::may_be_a_failed_sync);
                self.is_held_up = has_failed && call.peer_failed;
                if has_failed && (call.peer_failed || !call.has_head) {
                    return CallState::SyncFailed(call.head);
                }
                if !answer.as_ref().is_ok_and(EngineAnswer::has_timed_out)
                    || !call.blocked.has_passed()
                {
                    return CallState::Answered(call.head, answer);
                }
                if is_late {
                    return CallState::Late;
                }
                // Its server has given up by the wall clock, and its own time is not up.
                self.open = Some(OpenCall { answer: self.make(&call.head, node).answer, ..call });
                continue;
            }
            let server = node.peer.server.lock();
            let was_failed =
                server.has_lost_a_connection() || !server.has_only_honest_connections();
            drop(server);
            call.peer_failed |= node.waits_for_peers && was_failed;
            let waits_for_us = node.waits_for_peers && node.peer.is_asked();
            if waits_for_us {
                call.late.restart();
                call.blocked.restart();
            } else if is_late && !call.peer_failed {
                return CallState::Late;
            }
            self.open = Some(call);
            if waits_for_us || self.is_blocked() {
                return CallState::WaitsForPeer;
            }
        }
    }

    fn make(
        &self,
        head: &Arc<ChainBlock>,
        Callee { rpc, timer, chain, answers, .. }: &Callee,
    ) -> OpenCall {
        let rpc = rpc.with_wait(Wait::Recover { blocks: chain.longest });
        let (hash, fork) = (head.hash, chain.fork(head));
        let (sender, answer) = mpsc::channel();
        thread::spawn(move || drop(sender.send(rpc.set_head(hash, fork))));
        let [late, blocked] =
            [chain.import_wait(), Wait::Silence { blocks: 0 }].map(|it| timer.deadline(it));
        let has_head = answers.has_accepted(hash) || hash == chain.base.hash;
        OpenCall {
            head: head.clone(),
            answer,
            late,
            blocked,
            peer_failed: self.is_held_up,
            has_head,
        }
    }
}
