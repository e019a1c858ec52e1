//! After any script, an honest peer can still bring a node to the right head.

use super::answers;
use crate::LANE;
use RecoveryOutcome::{Failed, Followed, TooDeep};
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_chain::Genesis;
use dissent_eth_node::properties::{DEEPEST_OWED_REORG, TRIES};
use dissent_eth_node::{NodeUnderTest, Violation, chain_facts};
use dissent_eth_peer::{BlockStatus, BlockStore, ChainBlock};
use dissent_live::Recovery;
use dissent_oracle::{
    Check, ClientResult, FindingKind, InconclusiveReason, Mismatch, Property, Rules, RunReport,
};
use dissent_process::Wait;
use dissent_util::Counters;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

dissent_oracle::properties! {
    /// It takes the next block through the Engine API.
    NO_RECOVERY = Property::timeout("no-recovery", "does not follow an honest peer after the script");
    /// It takes an honest chain in neither way, which no slow machine explains.
    STOPS_FOLLOWING = Property::new("stops-following", "stops following the chain");
}

const FIRST_POLL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_secs(1);

/// The chain that an honest peer offers.
#[derive(Clone)]
pub(crate) struct RecoveryChain {
    pub(crate) genesis: Arc<Genesis>,
    pub(crate) store: Arc<BlockStore>,
    pub(crate) rules: Arc<Rules>,
    /// The head that the script ended on.
    pub(crate) base: Arc<ChainBlock>,
    pub(crate) tip: Arc<ChainBlock>,
}

enum RecoveryOutcome {
    Followed,
    /// It would have to go back further than a node need be able to.
    TooDeep,
    Failed(Box<Mismatch>),
}

impl RecoveryChain {
    /// For a node that hangs before there is any honest chain to check it on, so that the tip is genesis.
    pub(crate) fn check_answers(&self, node: &mut NodeUnderTest) -> Result<RunReport> {
        node.offer(&self.store, &self.tip);
        let mut tries =
            (0..2).map(|_| node.deliver(&self.tip).and_then(|_| node.set_head_to_tip()));
        let mismatch = match tries.find(|status| *status != Err(ClientError::Hung)) {
            None => self.broken(node, STOPS_FOLLOWING, "it no longer answers"),
            Some(Err(error)) => self.failure(node, error)?,
            Some(Ok(_)) => return Ok(RunReport::default()),
        };
        Ok(RunReport::of(Check::Following, [&node.name], self.rules.judge(*mismatch)))
    }

    /// [`Self::check`], for a node that is replaced.
    pub(crate) fn recovery(&self, mut node: NodeUnderTest, has_stalled: bool) -> Recovery {
        let (chain, name) = (self.clone(), node.name.clone());
        Recovery {
            check: Box::new(move |counters| chain.check(&mut node, has_stalled, counters)),
            unfinished: Box::new(move |_| {
                let mut report = RunReport::default();
                report.note(&name, Check::Following, InconclusiveReason::Interrupted);
                report
            }),
            grace: Duration::ZERO,
        }
    }

    /// Offers it, and judges what comes of that and all that the node has answered.
    pub(crate) fn check(
        &self,
        node: &mut NodeUnderTest,
        has_stalled: bool,
        counters: &mut Counters,
    ) -> Result<RunReport> {
        let hung = |recovery: &RecoveryOutcome| matches!(recovery, Failed(it) if it.kind == FindingKind::Hang);
        let mut attempt = || {
            let followed = self.deliver_if_no_higher(node).and_then(|()| self.follow(node));
            followed.or_else(|error| self.failure(node, error).map(Failed))
        };
        let mut recovery = attempt()?;
        if hung(&recovery) {
            recovery = match attempt()? {
                again if hung(&again) => {
                    Failed(self.broken(node, STOPS_FOLLOWING, "it no longer answers"))
                }
                // It came back, but it did hang.
                Followed | TooDeep => recovery,
                failed => failed,
            };
        }
        let (mut report, name) = (RunReport::default(), node.name.clone());
        answers::record(node, &self.genesis, &self.rules, &mut report);
        let took_state = node.peer.server.lock().state_requests > 0;
        counters.add(&["clients", &name, "snap_syncs"], took_state.into());
        let (counter, result) = match recovery {
            Followed => (has_stalled.then_some("recoveries"), ClientResult::Passed),
            TooDeep => (Some("deep_reorgs"), InconclusiveReason::DeepReorg.into()),
            Failed(mismatch) => {
                report.record_vote(Check::Following, [name], self.rules.judge(*mismatch));
                return Ok(report);
            }
        };
        counter.iter().for_each(|counter| counters.add(&["clients", &name, counter], 1));
        report.note(&name, Check::Following, result);
        Ok(report)
    }

    /// A script that was cut short may leave a node's head above this chain, which it need not sync then.
    fn deliver_if_no_higher(&self, node: &mut NodeUnderTest) -> Result<(), ClientError> {
        node.offer(&self.store, &self.tip);
        node.peer.answer_from_now_on();
        let Some(head) = node.head()?.filter(|head| head.height >= self.tip.height) else {
            return Ok(());
        };
        self.tip.not_in(&head).iter().try_for_each(|block| node.deliver(block).map(drop))
    }

    fn follow(&self, node: &mut NodeUnderTest) -> Result<RecoveryOutcome, ClientError> {
        node.offer(&self.store, &self.tip);
        node.peer.answer_from_now_on();
        node.connect_afresh()?;
        node.deliver(&self.tip)?;
        let recovery = self.await_head(node)?;
        node.check_alive(Duration::ZERO).map(|()| recovery)
    }

    fn await_head(&self, node: &mut NodeUnderTest) -> Result<RecoveryOutcome, ClientError> {
        let blocks = node.head()?.map_or(self.tip.height as usize, |it| self.tip.not_in(&it).len());
        let [whole, mut idle, mut same_peer] =
            [Wait::Recover { blocks }, Wait::Import { blocks }, Wait::Rpc]
                .map(|it| node.deadline(it));
        let (mut requests, mut was_probed, mut pause) = (None, false, FIRST_POLL);
        loop {
            // It may have stopped trusting this one.
            if same_peer.has_passed() {
                node.peer.hang_up_all();
                same_peer.restart();
            }
            node.connect()?;
            let (is_late, status) = (whole.has_passed(), node.set_head_to_tip()?);
            match &status {
                BlockStatus::Valid if node.has_head(&self.tip)? => {
                    return Ok(Followed);
                }
                BlockStatus::Invalid(reason) => {
                    let detail = format!("rejected: {reason}");
                    return Ok(Failed(self.broken(node, STOPS_FOLLOWING, &detail)));
                }
                BlockStatus::TooDeep => return Ok(TooDeep),
                _ => {}
            }
            let asked = node.peer.server.lock().requests;
            if requests.replace(asked) != Some(asked) || node.is_blocked() {
                idle.restart();
            }
            if is_late || !was_probed && idle.has_passed() {
                if node
                    .head()?
                    .is_some_and(|head| head.not_in(&self.tip).len() > DEEPEST_OWED_REORG)
                {
                    return Ok(TooDeep);
                }
                // A node takes no payload in the middle of a snap sync.
                if !node.peer.is_asked_for_state()
                    && let Some(detail) = self.next_block_refusal(node)?
                {
                    return Ok(Failed(self.broken(node, STOPS_FOLLOWING, &detail)));
                }
                was_probed = true;
            }
            if is_late && node.is_blocked() {
                return Err(ClientError::Hung);
            }
            if is_late {
                let detail = format!("after {:.0?}: {status:?}", whole.budget());
                return Ok(Failed(self.broken(node, NO_RECOVERY, &detail)));
            }
            thread::sleep(pause);
            pause = SLOWEST_POLL.min(2 * pause);
        }
    }

    /// However its sync stands, a node must take the block on top of its head through the Engine API.
    /// Where the chain has none, the head itself stands in.
    fn next_block_refusal(&self, node: &mut NodeUnderTest) -> Result<Option<String>, ClientError> {
        let Some(head) = node.head()?.filter(|head| head.valid) else { return Ok(None) };
        let is_next =
            |it: &&Arc<ChainBlock>| it.parent.as_ref().is_some_and(|it| it.hash == head.hash);
        let next = self.tip.ancestry().find(is_next).unwrap_or(&head);
        let mut detail = None;
        for _ in 0..TRIES {
            let Some(status) = node.deliver(next)? else { return Ok(None) };
            let is_taken =
                status == BlockStatus::Valid && (node.move_head(next)? || node.is_blocked());
            if is_taken
                || node.head()?.is_some_and(|now| ![head.hash, next.hash].contains(&now.hash))
            {
                return Ok(None);
            }
            detail = Some(format!(
                "with its head at block {}, it does not take block {}, for which newPayload gives {status:?}",
                head.height, next.height
            ));
            node.pause();
        }
        Ok(detail)
    }

    fn broken(&self, node: &NodeUnderTest, property: Property, detail: &str) -> Box<Mismatch> {
        let violation = Violation::by(&node.name, property.cause(), detail);
        violation.mismatch(LANE, &self.tip, &self.genesis).into()
    }

    fn failure(&self, node: &NodeUnderTest, error: ClientError) -> Result<Box<Mismatch>> {
        Ok(dissent_clients::failure(error, LANE, &node.name, chain_facts(&self.genesis))?.into())
    }
}
