//! After any script, an honest peer can still bring a node to the right head.

use crate::api::Status;
use crate::hand_over::TRIES;
use crate::library::{Block, Library};
use crate::peer::SEATS;
use crate::properties::{self, Breach, NO_RECOVERY, STOPS_FOLLOWING};
use crate::subject::Subject;
use crate::{LANE, answers};
use anyhow::Result;
use dissent_adapter::Fault;
use dissent_chain::Genesis;
use dissent_devnet::Wait;
use dissent_evm::Failure;
use dissent_oracle::{Check, ClientResult, Dispute, Kind, Property, Reason, Rules, RunReport};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

const FIRST_POLL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_millis(250);
/// Three epochs. A consensus client asks for no deeper reorg while the chain finalises, so a node may
/// have pruned the state that one would need.
const DEEPEST_REORG: usize = 96;

/// The chain that an honest peer offers.
#[derive(Clone)]
pub(crate) struct Encore {
    pub(crate) genesis: Arc<Genesis>,
    pub(crate) library: Arc<Library>,
    /// The head that the script ended on.
    pub(crate) base: Arc<Block>,
    pub(crate) tip: Arc<Block>,
}

enum Recovery {
    Followed,
    /// It has turned to snap sync, which the honest peer does not serve. That is no fault of the node's.
    WantsState,
    /// It would have to go back further than a node need be able to.
    TooDeep,
    Failed(Box<Dispute>),
}

impl Encore {
    /// Offers it, and judges what comes of that and all that the node has answered.
    pub(crate) fn check(&self, node: &mut Subject, rules: &Rules) -> Result<RunReport> {
        let hung =
            |recovery: &Recovery| matches!(recovery, Recovery::Failed(it) if it.kind == Kind::Hang);
        let mut attempt = || {
            let followed = self.hand_over_if_no_higher(node).and_then(|()| self.follow(node));
            followed.or_else(|fault| self.failure(node, fault))
        };
        let mut recovery = attempt()?;
        if hung(&recovery) {
            recovery = match attempt()? {
                again if hung(&again) => self.failed(node, STOPS_FOLLOWING, "it no longer answers"),
                // It came back, but it did hang.
                Recovery::Followed | Recovery::WantsState | Recovery::TooDeep => recovery,
                failed => failed,
            };
        }
        let (mut report, name) = (RunReport::default(), node.name.clone());
        answers::judge(node, &self.genesis, rules, &mut report);
        match recovery {
            Recovery::Followed => report.note(&name, Check::Following, ClientResult::Passed),
            Recovery::WantsState => report.note(&name, Check::Following, Reason::SnapSync),
            Recovery::TooDeep => report.note(&name, Check::Following, Reason::DeepReorg),
            Recovery::Failed(dispute) => {
                report.judge(Check::Following, [name], rules.judge(*dispute))
            }
        }
        Ok(report)
    }

    /// A script that was cut short may leave a node's head above this chain, which it need not sync then.
    fn hand_over_if_no_higher(&self, node: &mut Subject) -> Result<(), Fault> {
        node.offer(&self.library, &self.tip);
        node.peer.desk.lock().answer_from_now_on();
        let Some(head) = node.head()?.filter(|head| head.height >= self.tip.height) else {
            return Ok(());
        };
        self.tip.not_in(&head).iter().try_for_each(|block| node.deliver(block).map(drop))
    }

    fn follow(&self, node: &mut Subject) -> Result<Recovery, Fault> {
        node.offer(&self.library, &self.tip);
        node.peer.desk.lock().answer_from_now_on();
        node.connect_afresh()?;
        node.deliver(&self.tip)?;
        let recovery = self.await_head(node)?;
        node.check_alive(Duration::ZERO).map(|()| recovery)
    }

    fn await_head(&self, node: &mut Subject) -> Result<Recovery, Fault> {
        let blocks = node.head()?.map_or(self.tip.height as usize, |it| self.tip.not_in(&it).len());
        let [whole, mut idle, mut same_peer] =
            [Wait::Recover { blocks }, Wait::Import { blocks }, Wait::Rpc]
                .map(|it| node.deadline(it));
        let (mut requests, mut was_probed, mut pause) = (None, false, FIRST_POLL);
        loop {
            // It may have stopped trusting this one.
            if same_peer.has_passed() {
                (0..SEATS).for_each(|seat| node.peer.hang_up(seat));
                same_peer.restart();
            }
            node.connect()?;
            let (is_late, status) = (whole.has_passed(), node.aim()?);
            match &status {
                Status::Valid if node.has_head(&self.tip)? => return Ok(Recovery::Followed),
                Status::Invalid(reason) => {
                    return Ok(self.failed(node, STOPS_FOLLOWING, &format!("rejected: {reason}")));
                }
                Status::TooDeep => return Ok(Recovery::TooDeep),
                _ if node.wants_state() => return Ok(Recovery::WantsState),
                _ => {}
            }
            let asked = node.peer.desk.lock().requests;
            if requests.replace(asked) != Some(asked) || node.is_blocked() {
                idle.restart();
            }
            if is_late || !was_probed && idle.has_passed() {
                if node.head()?.is_some_and(|head| head.not_in(&self.tip).len() > DEEPEST_REORG) {
                    return Ok(Recovery::TooDeep);
                }
                if let Some(says) = self.refusal_of_the_next_block(node)? {
                    return Ok(self.failed(node, STOPS_FOLLOWING, &says));
                }
                was_probed = true;
            }
            if is_late && node.is_blocked() {
                return Err(Fault::Hung);
            }
            if is_late {
                let says = format!("after {:.0?}: {status:?}", whole.budget());
                return Ok(self.failed(node, NO_RECOVERY, &says));
            }
            thread::sleep(pause);
            pause = SLOWEST_POLL.min(pause + pause / 2);
        }
    }

    /// However its sync stands, a node must take the block on top of its head through the Engine API.
    /// Where the chain has none, the head itself stands in.
    fn refusal_of_the_next_block(&self, node: &mut Subject) -> Result<Option<String>, Fault> {
        let Some(head) = node.head()?.filter(|head| head.valid) else { return Ok(None) };
        let is_next = |it: &&Arc<Block>| it.parent.as_ref().is_some_and(|it| it.hash == head.hash);
        let next = self.tip.lineage().find(is_next).unwrap_or(&head);
        let mut says = None;
        for _ in 0..TRIES {
            let Some(status) = node.deliver(next)? else { return Ok(None) };
            let is_taken = status == Status::Valid && (node.move_head(next)? || node.is_blocked());
            if is_taken
                || node.head()?.is_some_and(|now| ![head.hash, next.hash].contains(&now.hash))
            {
                return Ok(None);
            }
            says = Some(format!(
                "with its head at block {}, it does not take block {}, for which newPayload gives {status:?}",
                head.height, next.height
            ));
            thread::sleep(node.budget(Wait::Idle { blocks: 0 }));
        }
        Ok(says)
    }

    fn failed(&self, node: &Subject, property: Property, says: &str) -> Recovery {
        let breach = Breach::by(&node.name, property.cause(), says);
        Recovery::Failed(breach.dispute(&self.tip, &self.genesis).into())
    }

    fn failure(&self, node: &Subject, fault: Fault) -> Result<Recovery> {
        let failure = Failure { client: node.name.clone(), fault };
        Ok(Recovery::Failed(failure.dispute_in(LANE, properties::facts(&self.genesis))?.into()))
    }
}
