//! dissent as one node's consensus client. It makes its calls in order, on a thread of its own, so that
//! a fault can strike while one is open.

use super::tree::Tree;
use crate::api::{Api, Payload, Status};
use alloy_primitives::B256;
use dissent_faults::GENESIS;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

pub(super) struct Errand {
    pub(super) api: Api,
    /// For `newPayload`.
    pub(super) blocks: Vec<usize>,
    /// For `forkchoiceUpdated`: the head and the final block.
    pub(super) choice: Option<(usize, usize)>,
}

pub(super) enum Report {
    Payload(usize, Status),
    Choice(usize, usize, Status),
    Done,
}

/// Its thread ends once it has been dropped, and its node has died.
pub(super) struct Consensus {
    errands: Sender<Errand>,
    reports: Receiver<Report>,
    open: usize,
    pub(super) last_sign: Instant,
}

impl Consensus {
    pub(super) fn start(tree: Arc<Tree>) -> Self {
        let ((errands, given), (reporter, reports)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            given.into_iter().try_for_each(|errand| {
                run(&errand, &tree, &reporter);
                reporter.send(Report::Done)
            })
        });
        Self { errands, reports, open: 0, last_sign: Instant::now() }
    }

    pub(super) fn send(&mut self, errand: Errand) {
        self.open += usize::from(self.errands.send(errand).is_ok());
        self.last_sign = Instant::now();
    }

    pub(super) fn is_busy(&self) -> bool {
        self.open > 0
    }

    /// Beyond the one that it is on.
    pub(super) fn has_more_errands(&self) -> bool {
        self.open > 1
    }

    pub(super) fn report(&mut self) -> Option<Report> {
        let report = self.reports.try_recv().ok()?;
        self.open -= usize::from(matches!(report, Report::Done));
        self.last_sign = Instant::now();
        Some(report)
    }
}

/// A call that fails is no verdict: the node may be dead, or its clock too far off.
fn run(
    Errand { api, blocks, choice }: &Errand,
    tree: &Tree,
    reporter: &Sender<Report>,
) -> Option<()> {
    for &index in blocks {
        let block = &tree.blocks[index];
        if let Some(payload) = Payload::of(&block.raw, &block.requests) {
            reporter
                .send(Report::Payload(index, api.new_payload(&payload, tree.fork()).ok()?.status))
                .ok()?;
        }
    }
    let (head, finalized) = (*choice)?;
    let last = if finalized == GENESIS { B256::ZERO } else { tree.blocks[finalized].hash };
    let status = api.set_head_and_final(tree.blocks[head].hash, last, tree.fork()).ok()?.status;
    reporter.send(Report::Choice(head, finalized, status)).ok()
}
