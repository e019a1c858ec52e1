//! The healed phase: faults end, nodes recover, and each is compared with a twin, a node of the same
//! client that had no faults. To add an oracle, declare its property here, write a function that gives
//! a violation, and note it in [`Healing::check`].

use super::history::{self, Read};
use super::node::ClusterNode;
use super::snapshot::{Snapshot, SnapshotDifference};
use crate::LANE;
use crate::cluster::config::ClusterConfig;
use crate::cluster::interface::ProcessState;
use anyhow::Result;
use dissent_clients::Client;
use dissent_eth_node::properties::CHAIN_NOT_TAKEN;
use dissent_live::{Abort, Checked};
use dissent_oracle::{Check, InconclusiveReason, Property};
use dissent_process::Wait;
use dissent_util::in_parallel;
use std::collections::BTreeMap;
use std::time::Duration;

dissent_oracle::properties! {
    HEAD_AFTER_FAULTS = Property::timeout("head-after-faults", "does not reach the head after faults");
    HEAD_AFTER_STOP = Property::timeout("head-after-stop", "does not reach the head after a clean stop");
    NO_SYNC = Property::timeout("no-sync", "does not sync a valid chain");
    TWIN_AFTER_FAULTS = Property::new("twin-after-faults", "the {} differs from its undisturbed twin after faults");
    TWIN_AFTER_STOP = Property::new("twin-after-stop", "the {} differs from its undisturbed twin after a clean stop");
    DELIVERY_MATTERS = Property::new("delivery-matters", "the {} differs from a node that was handed the chain that it synced");
    ORDER_MATTERS = Property::new("order-matters", "the order of independent transactions changes its state");
    INDEX_LAGS = Property::timeout("index-lags", "its transaction index does not catch up with its twin's");
}

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The healed phase of one client. What another client does in its own has no bearing on it.
struct Healing<'a> {
    client: Client,
    nodes: Vec<&'a mut ClusterNode>,
    config: &'a ClusterConfig,
}

pub(crate) fn check(nodes: &mut [ClusterNode], config: &ClusterConfig) -> Result<()> {
    let mut by_client = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        by_client.entry(node.client.name.clone()).or_default().push(node);
    }
    let heal = |nodes: Vec<&mut ClusterNode>| {
        Healing { client: nodes[0].client.clone(), nodes, config }.check()
    };
    in_parallel(by_client.into_values(), heal).into_iter().collect()
}

impl Healing<'_> {
    fn check(&mut self) -> Result<()> {
        let recovered = in_parallel(&mut self.nodes, |node| node.recover());
        if self.note(Check::Healing, recovered)? {
            match self.start_twin() {
                Ok(mut twin) => {
                    self.check_against(&mut twin)?;
                    self.nodes[0].counters.merge(&twin.counters);
                }
                Err(abort) => _ = self.note(Check::Twin, [Err(abort)])?,
            }
        }
        let rejections = self.nodes.iter().flat_map(|node| node.rejections.values());
        let verdict = |was_rejected: &bool| {
            was_rejected.then_some(()).ok_or(InconclusiveReason::NoVerdict.into())
        };
        self.note(Check::Rejection, rejections.map(verdict))?;
        let histories: Vec<_> =
            self.nodes.iter_mut().map(|node| node.check_read_history()).collect();
        self.note(Check::ReadHistory, histories).map(drop)
    }

    /// It ends at the client's first violation.
    fn check_against(&mut self, twin: &mut ClusterNode) -> Result<()> {
        let ordered = self.config.equivalences.then(|| order_does_not_matter(twin));
        if !self.note(Check::TransactionOrder, ordered)? {
            return Ok(());
        }
        if !self.note(Check::Twin, twin.take_the_head().err().map(Err))? {
            return Ok(());
        }
        let delivered = self.config.equivalences.then(|| self.delivery_does_not_matter(twin));
        if !self.note(Check::Delivery, delivered)? {
            return Ok(());
        }
        let compare = |node: &mut &mut ClusterNode| node.matches(twin, "twin", TWIN_AFTER_FAULTS);
        let matched: Vec<_> = self.nodes.iter_mut().map(compare).collect();
        if self.note(Check::Twin, matched)? && self.client.is_durable() {
            let survived = in_parallel(&mut self.nodes, |node| node.survive_a_clean_stop());
            let match_again = |(node, survived): (&mut &mut ClusterNode, Checked)| {
                survived.and_then(|()| node.matches(twin, "twin", TWIN_AFTER_STOP))
            };
            let matched: Vec<_> = self.nodes.iter_mut().zip(survived).map(match_again).collect();
            self.note(Check::CleanStop, matched)?;
        }
        Ok(())
    }

    /// A new node of the same client, which no fault strikes.
    fn start_twin(&self) -> Checked<ClusterNode> {
        ClusterNode::start(&self.client, self.config, &self.nodes[0].served, None)
    }

    fn note(&self, check: Check, outcomes: impl IntoIterator<Item = Checked>) -> Result<bool> {
        self.config.checks.note(&self.client.name, check, outcomes)
    }

    /// A chain that is synced from a peer leaves the same node as one that came through the Engine API.
    fn delivery_does_not_matter(&mut self, twin: &mut ClusterNode) -> Checked {
        let mut synced = self.start_twin()?;
        synced.reach_the_head(NO_SYNC)?;
        let matched = synced.matches(twin, "delivery", DELIVERY_MATTERS);
        self.nodes[0].counters.merge(&synced.counters);
        matched
    }
}

/// Two blocks whose transactions are independent, and differ only in order, leave the same state.
fn order_does_not_matter(twin: &mut ClusterNode) -> Checked {
    let chain = twin.served.chain.clone();
    if chain.reordered == chain.head {
        return Err(InconclusiveReason::OutOfScope.into());
    }
    let mut state_at = |block| twin.import_chain(block).and_then(|()| Snapshot::of_state(twin));
    let reordered = state_at(chain.reordered)?;
    let difference = reordered.difference(&state_at(chain.head)?);
    twin.counters.add(&["lanes", LANE, "checks", "order"], 1);
    difference.map_or(reordered.ensure_shows_state(), |difference| {
        Err(twin.violation(ORDER_MATTERS.cause(), difference.detail))
    })
}

impl ClusterNode {
    /// Every node restarts, and reaches the declared head.
    fn recover(&mut self) -> Checked {
        self.set_skew(0)?;
        match self.process_state {
            ProcessState::Down => self.restart(None)?,
            ProcessState::Paused => self.set_paused(false)?,
            ProcessState::Up => {}
        }
        self.counters.add(&["lanes", LANE, "checks", "recovery"], 1);
        let reached = self.reach_the_head(HEAD_AFTER_FAULTS);
        self.note_sync_result(reached)
    }

    fn take_the_head(&mut self) -> Checked {
        let imported = self.import_chain(self.served.chain.head);
        let taken = imported.and_then(|()| self.finalize_the_head(CHAIN_NOT_TAKEN));
        self.note_sync_result(taken)
    }

    fn note_sync_result(&mut self, result: Checked) -> Checked {
        if let Err(Abort::Inconclusive(reason)) = result {
            self.kept_from_head = Some(reason);
            self.counters.add(&["clients", &self.client.name, "undecided_drills"], 1);
        }
        result
    }

    fn is_at_the_head(&self) -> Checked {
        self.kept_from_head.map_or(Ok(()), |reason| Err(reason.into()))
    }

    /// Nothing final is lost, which the restart checks. That holds of a node that is not at the head too.
    fn survive_a_clean_stop(&mut self) -> Checked {
        self.config.cancel.check()?;
        let was_clean = self.stop()?;
        self.restart(None)?;
        self.is_at_the_head()?;
        self.reach_the_head(if was_clean { HEAD_AFTER_STOP } else { HEAD_AFTER_FAULTS })?;
        if was_clean { Ok(()) } else { Err(InconclusiveReason::StopNotHandled.into()) }
    }

    /// Every read is explained by one block that the node held.
    fn check_read_history(&mut self) -> Checked {
        self.end_run();
        if self.runs.iter().all(|run| run.reads.is_empty()) {
            return Err(InconclusiveReason::NoReads.into());
        }
        self.counters.add(&["lanes", LANE, "checks", "history"], 1);
        let Some(conflict) = history::conflict(&self.runs, &self.served.chain) else {
            return Ok(());
        };
        let first = conflict.reads[0].began;
        let line = |Read { asked, began, ended, words }: &Read| {
            let [began, ended] = [began, ended].map(|time| time.duration_since(first));
            let shown = words.split_first().map_or("nothing".into(), |(number, list)| {
                format!("block {number} and the list {list:?}")
            });
            format!("from {began:.1?} to {ended:.1?}, a read of {asked:?} gave {shown}")
        };
        let lines: Vec<_> = conflict.reads.iter().map(line).collect();
        Err(self.violation(conflict.property.cause(), lines.join("\n")))
    }

    /// Both have confirmed the head as final, so only the transaction index, which a node builds in the
    /// background, gets a second look.
    fn matches(&mut self, twin: &mut ClusterNode, check: &str, otherwise: Property) -> Checked {
        self.is_at_the_head().and(twin.is_at_the_head())?;
        self.counters.add(&["lanes", LANE, "checks", check], 1);
        let wait = Wait::Import { blocks: self.served.blocks.len() };
        let (deadlines, mut pause) =
            ([&self.timer, &twin.timer].map(|it| it.deadline(wait)), FIRST_PAUSE);
        loop {
            let is_late = deadlines.iter().all(|deadline| deadline.has_passed());
            let own = Snapshot::of_chain(self)?;
            let Some(difference) = own.difference(&Snapshot::of_chain(twin)?) else {
                return own.ensure_shows_state();
            };
            let SnapshotDifference { what, detail, may_be_lag } = difference;
            if !may_be_lag || is_late {
                let cause = if may_be_lag { INDEX_LAGS.cause() } else { otherwise.about(what) };
                return Err(self.violation(cause, detail));
            }
            self.config.cancel.sleep(pause)?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
