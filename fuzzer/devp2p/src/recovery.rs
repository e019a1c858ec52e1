//! After any script, an honest peer can still bring a node to the right head. A node that the script
//! has stalled may take a minute to get there, so a campaign leaves it to a thread of its own.

use crate::LANE;
use crate::api::Status;
use crate::library::{Block, Library};
use crate::peer::SEATS;
use crate::properties::{self, Breach};
use crate::subject::{LONGEST_BLOCK, Subject};
use anyhow::Result;
use dissent_adapter::Fault;
use dissent_chain::Genesis;
use dissent_evm::Failure;
use dissent_oracle::{Dispute, Facts};
use std::sync::Arc;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A node may have stopped trusting one peer, so it gets a new one this often.
const PEER_TIME: Duration = Duration::from_secs(12);

/// The chain that an honest peer offers.
#[derive(Clone)]
pub(crate) struct Encore {
    pub(crate) genesis: Arc<Genesis>,
    pub(crate) library: Arc<Library>,
    /// The head that the script ended on.
    pub(crate) base: Arc<Block>,
    pub(crate) tip: Arc<Block>,
}

impl Encore {
    /// Gives nothing once the node has the chain as its head.
    pub(crate) fn play(&self, node: &mut Subject) -> Result<Option<Dispute>> {
        match self.follow(node) {
            Ok(breach) => Ok(breach.map(|breach| breach.dispute(&self.tip, &self.genesis))),
            Err(fault) => Failure { client: node.name.clone(), fault }
                .dispute_in(LANE, Facts::new())
                .map(Some),
        }
    }

    fn follow(&self, node: &mut Subject) -> Result<Option<Breach>, Fault> {
        node.offer(&self.library, &self.tip);
        node.peer.desk.lock().answer_from_now_on();
        node.connect_afresh()?;
        node.deliver(&self.tip)?;
        let (started, mut joined) = (Instant::now(), Instant::now());
        while started.elapsed() < LONGEST_BLOCK && !node.peer.desk.lock().wants_state {
            if joined.elapsed() > PEER_TIME {
                (0..SEATS).for_each(|seat| node.peer.hang_up(seat));
                joined = Instant::now();
            }
            node.connect()?;
            match node.aim()? {
                Status::Valid => return Ok(None),
                Status::Invalid(reason) => {
                    return Ok(Some(properties::does_not_recover(
                        &node.name,
                        &format!("rejected: {reason}"),
                    )));
                }
                Status::Undecided | Status::Error(_) => std::thread::sleep(POLL_INTERVAL),
            }
        }
        let says = format!(
            "after {LONGEST_BLOCK:?}: {:?}",
            node.tip_status().unwrap_or(&Status::Undecided)
        );
        Ok(Some(properties::does_not_recover(&node.name, &says)))
    }
}
