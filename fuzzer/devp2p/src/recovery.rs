//! After any script, an honest peer can still bring a node to the right head. A node that the script
//! has stalled may take a minute to get there, so a campaign leaves it to a thread of its own.

use crate::LANE;
use crate::api::Status;
use crate::library::{Block, Library};
use crate::peer::SEATS;
use crate::properties;
use crate::subject::{LONGEST_BLOCK, Subject};
use anyhow::Result;
use dissent_adapter::Fault;
use dissent_chain::Genesis;
use dissent_evm::Failure;
use dissent_oracle::{Dispute, Facts, Tally};
use std::sync::Arc;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A node may have stopped trusting one peer, so it gets a new one this often.
const PEER_TIME: Duration = Duration::from_secs(12);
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

pub(crate) enum Recovery {
    Followed,
    /// It has turned to snap sync, which the honest peer does not serve. That is no fault of the node's.
    WantsState,
    /// It would have to go back further than a node need be able to.
    TooDeep,
    Failed(Box<Dispute>),
}

impl Recovery {
    /// Gives the dispute of a node that failed, and counts any other.
    pub(crate) fn count(self, node: &str, tally: &mut Tally) -> Option<Dispute> {
        tally.add(&["clients", node, "recoveries"], matches!(self, Self::Followed).into());
        tally.add(&["clients", node, "snap_syncs"], matches!(self, Self::WantsState).into());
        tally.add(&["clients", node, "deep_reorgs"], matches!(self, Self::TooDeep).into());
        if let Self::Failed(dispute) = self { Some(*dispute) } else { None }
    }
}

impl Encore {
    pub(crate) fn play(&self, node: &mut Subject) -> Result<Recovery> {
        self.follow(node).or_else(|fault| {
            let failure = Failure { client: node.name.clone(), fault };
            Ok(Recovery::Failed(failure.dispute_in(LANE, Facts::new())?.into()))
        })
    }

    fn follow(&self, node: &mut Subject) -> Result<Recovery, Fault> {
        node.offer(&self.library, &self.tip);
        node.peer.desk.lock().answer_from_now_on();
        node.connect_afresh()?;
        node.deliver(&self.tip)?;
        let (started, mut joined) = (Instant::now(), Instant::now());
        while started.elapsed() < LONGEST_BLOCK && !node.wants_state() {
            if joined.elapsed() > PEER_TIME {
                (0..SEATS).for_each(|seat| node.peer.hang_up(seat));
                joined = Instant::now();
            }
            node.connect()?;
            match node.aim()? {
                Status::Valid => return Ok(Recovery::Followed),
                Status::TooDeep => return Ok(Recovery::TooDeep),
                Status::Invalid(reason) | Status::Refused(reason) => {
                    return Ok(self.not_followed(node, &format!("rejected: {reason}")));
                }
                Status::Undecided | Status::Error => std::thread::sleep(POLL_INTERVAL),
            }
        }
        if self.is_far_along_a_twin(node)? {
            return Ok(Recovery::TooDeep);
        }
        let says = format!(
            "after {LONGEST_BLOCK:?}: {:?}",
            node.tip_status().unwrap_or(&Status::Undecided)
        );
        Ok(self.not_followed(node, &says))
    }

    /// With the honest body in place of a forged one, a node may sync all the blocks that follow. The
    /// script goes on from below them.
    fn is_far_along_a_twin(&self, node: &mut Subject) -> Result<bool, Fault> {
        let head = node.api.head().map_err(|error| node.fault(error))?;
        let has_honest_body = |block: &Arc<Block>| {
            let was_handed_over = self.library.get(block.hash).is_some_and(|twin| twin.valid);
            was_handed_over || node.peer.desk.lock().has_ever_served_twin(block.hash)
        };
        Ok(head.and_then(|hash| self.library.get(hash)).is_some_and(|head| {
            head.culprit().is_some_and(has_honest_body)
                && head.lineage().take_while(|block| !block.valid).count() > DEEPEST_REORG
        }))
    }

    fn not_followed(&self, node: &Subject, says: &str) -> Recovery {
        if node.wants_state() {
            return Recovery::WantsState;
        }
        let breach = properties::does_not_recover(&node.name, says);
        Recovery::Failed(breach.dispute(&self.tip, &self.genesis).into())
    }
}
