//! dissent as one node's consensus client. It makes its calls in order, on a thread of its own, so that
//! a fault can strike while one is open.

use super::tree::Tree;
use crate::api::{Answer, Api, ApiError, Payload};
use alloy_primitives::B256;
use dissent_devnet::{Deadline, Timer, Wait};
use dissent_faults::GENESIS;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Errand {
    pub(super) api: Api,
    /// For `newPayload`.
    pub(super) blocks: Vec<usize>,
    /// For `forkchoiceUpdated`: the head and the final block.
    pub(super) choice: Option<(usize, usize)>,
}

/// What a node said of one block.
pub(super) struct Reply {
    pub(super) block: usize,
    /// Given in `forkchoiceUpdated`.
    pub(super) finalized: Option<usize>,
    pub(super) answer: Result<Answer, ApiError>,
    /// By the wall clock, with any pause.
    pub(super) took: Duration,
}

enum Report {
    Reply(Reply),
    /// A connection was lost. Sending this also shows whether anybody still listens.
    Retrying,
    Done,
}

/// Its thread ends once it has been dropped, and its node has died.
pub(super) struct Consensus {
    errands: Sender<Errand>,
    reports: Receiver<Report>,
    open: usize,
    /// It runs from the node's last answer, or from the first call after that.
    pub(super) silence: Deadline,
}

impl Consensus {
    pub(super) fn start(tree: Arc<Tree>, timer: &Timer) -> Self {
        let silence = timer.deadline(Wait::Import { blocks: tree.blocks.len() });
        let ((errands, given), (reporter, reports)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            given.into_iter().try_for_each(|errand| run(&errand, &tree, &reporter))
        });
        Self { errands, reports, open: 0, silence }
    }

    pub(super) fn send(&mut self, errand: Errand) {
        if !self.is_busy() {
            self.silence.restart();
        }
        self.open += usize::from(self.errands.send(errand).is_ok());
    }

    pub(super) fn is_busy(&self) -> bool {
        self.open > 0
    }

    /// Beyond the one that it is on.
    pub(super) fn has_more_errands(&self) -> bool {
        self.open > 1
    }

    pub(super) fn reply(&mut self) -> Option<Reply> {
        loop {
            match self.reports.try_recv().ok()? {
                Report::Reply(reply) => {
                    self.silence.restart();
                    return Some(reply);
                }
                Report::Retrying => {}
                Report::Done => self.open -= 1,
            }
        }
    }
}

/// Gives nothing once the consensus client has been dropped.
fn run(
    Errand { api, blocks, choice }: &Errand,
    tree: &Tree,
    reporter: &Sender<Report>,
) -> Option<()> {
    // A node may close an idle connection just as it is used again. One that drops every call is silent.
    let ask = |block, finalized, call: &dyn Fn() -> Result<Answer, ApiError>| loop {
        let started = Instant::now();
        match call() {
            Err(ApiError::Unreachable(_)) => {
                std::thread::sleep(RETRY_PAUSE);
                reporter.send(Report::Retrying).ok()?;
            }
            answer => {
                let reply = Reply { block, finalized, answer, took: started.elapsed() };
                return reporter.send(Report::Reply(reply)).ok();
            }
        }
    };
    for &index in blocks {
        let block = &tree.blocks[index];
        if let Some(payload) = Payload::of(&block.raw, &block.requests) {
            ask(index, None, &|| api.new_payload(&payload, tree.fork()))?;
        }
    }
    if let &Some((head, finalized)) = choice {
        let last = if finalized == GENESIS { B256::ZERO } else { tree.blocks[finalized].hash };
        ask(head, Some(finalized), &|| {
            api.set_head_and_final(tree.blocks[head].hash, last, tree.fork())
        })?;
    }
    reporter.send(Report::Done).ok()
}
