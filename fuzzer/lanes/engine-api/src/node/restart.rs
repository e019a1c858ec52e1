//! Stops or kills a node, starts it again on its data, and brings it back to its head.

use super::{ChainNode, Stop};
use crate::checks::Effort;
use crate::sequence::{CheckPlan, Restart};
use alloy_eips::eip4844::kzg_to_versioned_hash;
use alloy_primitives::{Address, Bytes, FixedBytes};
use dissent_adapter::ClientError;
use dissent_clients::{StartFailure, StopOutcome};
use dissent_eth_node::properties::{LOST_FINALITY, STOP_TIMEOUT, UNCLEAN_STOP, failed_start};
use dissent_eth_peer::{BlockStore, RpcError};
use dissent_oracle::{Check, ClientResult};
use dissent_process::Wait;
use serde_json::{Value, json};

impl ChainNode {
    pub(super) fn restart(&mut self, restart: &Restart) -> Result<(), Stop> {
        let head = self.canonical.head();
        // One that would lose its whole chain is restarted only for a tuning, before it has any.
        if self.client.is_attached() || self.client.quirks.keeps_chain_in_memory && head.height > 16
        {
            return Ok(());
        }
        self.check_alive()?;
        let was_clean = !restart.is_killed && self.stop()?;
        let store = BlockStore::new(&self.chain.genesis).into();
        let started = self.tested.process.restart(restart.tuning.as_deref()).and_then(|()| {
            self.tested.reconnect(&store).map_err(|it| StartFailure::Failed(it.to_string()).into())
        });
        if let Err(error) = started {
            let (cause, detail) = failed_start(error)?;
            return Err(self.fail(Check::Restarts, cause, &detail, head));
        }
        self.count_own("restarts", 1);
        self.count(&["node_restarts"], 1);
        self.accepted.clear();
        // A bare loop has no restart to catch up after.
        let call_log = self.call_log.take();
        self.resume(was_clean && self.client.is_durable())?;
        self.call_log = call_log;
        self.note(Check::Restarts, ClientResult::Passed);
        if !self.context.is_thorough {
            self.load_kzg_setup()?;
        }
        self.read_back(&CheckPlan { depth: 1, seed: head.id as u32, account: None }, Effort::USUAL)
    }

    /// A node may take seconds over its first KZG proof. That is a cost of the restart, and counts in its share.
    fn load_kzg_setup(&mut self) -> Result<(), Stop> {
        let infinity = FixedBytes::<48>::right_padding_from(&[0xc0]);
        let input =
            [&kzg_to_versioned_hash(&infinity[..])[..], &[0; 64], &infinity[..], &infinity[..]];
        let call =
            json!({ "to": Address::with_last_byte(0x0a), "data": Bytes::from(input.concat()) });
        let rpc = self.tested.rpc.with_wait(Wait::Import { blocks: 1 });
        match rpc.call::<Value>("eth_call", json!([call, "latest"])) {
            Err(error @ (RpcError::Late | RpcError::Unreachable(_))) => {
                Err(self.unreachable(error))
            }
            _ => Ok(()),
        }
    }

    /// Says whether the node shut down by itself.
    fn stop(&mut self) -> Result<bool, Stop> {
        let head = self.canonical.head();
        match self.tested.process.launched()?.stop() {
            StopOutcome::Clean => Ok(true),
            StopOutcome::KilledBySignal => Ok(false),
            // One that promises nothing of a clean stop may end as it likes.
            StopOutcome::Failed(_) | StopOutcome::Late(_) if !self.client.is_durable() => Ok(false),
            StopOutcome::Crashed(detail) => Err(self.failure(ClientError::Crashed(detail))),
            StopOutcome::Failed(log) => {
                Err(self.fail(Check::Restarts, UNCLEAN_STOP.cause(), &log, head))
            }
            StopOutcome::Late(log) => {
                Err(self.fail(Check::Restarts, STOP_TIMEOUT.cause(), &log, head))
            }
        }
    }

    fn resume(&mut self, keeps_finality: bool) -> Result<(), Stop> {
        let (head, shown) =
            (self.canonical.head(), self.shown_head()?.unwrap_or(self.chain.get(0)));
        let finalized = self.chain.find(self.finality[1]).filter(|_| keeps_finality);
        if let Some(lost) = finalized.filter(|&it| !self.chain.descends(shown, it)) {
            let detail = format!(
                "block {} was final, and its head is now {} ({})",
                lost.height, shown.height, shown.hash
            );
            self.blame(Check::Restarts, LOST_FINALITY.about("in a clean stop"), &detail, head);
        }
        // A node may move its head only once it has been told that the one it has is right.
        let finality = std::mem::take(&mut self.finality);
        self.choose(shown, 1)?;
        self.finality = finality;
        // It may have stored a child of its head before a reorg took that out.
        if shown != head && self.chain.descends(shown, head) {
            self.note_head(shown, self.chain.executed(shown));
        }
        self.catch_up(self.canonical.head())
    }
}
