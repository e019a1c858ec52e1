//! Starts a node in place of one that has stalled, so that the others stay warm.

use crate::devnet::{self, Devnet, Notes, Trouble};
use crate::library::Block;
use crate::properties::{Breach, NO_SYNC};
use crate::settle::{self, Settled, Verdict};
use crate::subject::Subject;
use crate::{Setup, answers};
use dissent_adapter::Fault;
use dissent_evm::Failure;
use dissent_oracle::{Cause, Check};
use std::sync::Arc;
use std::time::Duration;

impl Devnet {
    /// A new node of the same client, which an honest peer has brought to `head`.
    ///
    /// Most stalls come of what the peer did before. One that the new node repeats comes of the chain.
    pub(crate) fn successor(
        &self,
        setup: &Setup,
        name: &str,
        head: &Arc<Block>,
        notes: &mut Notes,
    ) -> Result<Option<Subject>, Trouble> {
        let stalls = || self.stalls.iter().filter(|stall| stall.node == name);
        let client = setup.nodes.iter().find(|client| client.name == name && !client.is_attached());
        let Some(client) = client.filter(|_| stalls().any(|stall| stall.accepted)) else {
            return Ok(None);
        };
        let setup = Setup { ports: Default::default(), ..setup.clone() };
        let mut node = devnet::start_node(&setup, client, &self.genesis, &self.library)?;
        let side_chains = stalls()
            .map(|stall| &stall.tip)
            .filter(|tip| head.lineage().all(|block| block.hash != tip.hash));
        for tip in side_chains.chain([head]) {
            let settled = self.bring(&mut node, tip);
            answers::judge(&mut node, &self.genesis, &self.rules, &mut notes.report);
            let settled = settled.map_err(|fault| Failure { client: name.into(), fault })?;
            let cause = match settled.verdict {
                _ if node.wants_state() => return Ok(None),
                Verdict::Valid => settled.stalled.map(|sign| NO_SYNC.about(sign.name())),
                Verdict::Invalid(_) if stalls().all(|stall| stall.accepted) => {
                    Some(Cause { is_timeout: false, ..NO_SYNC.about("calls it invalid") })
                }
                _ => return Ok(None),
            };
            if let Some(cause) = cause {
                let breach = Breach::by(name, cause.clone(), &cause.subject);
                self.judge(Check::Sync, breach.dispute(tip, &self.genesis), notes);
                return Ok(None);
            }
            node.base = tip.clone();
        }
        Ok(Some(node))
    }

    fn bring(&self, node: &mut Subject, tip: &Arc<Block>) -> Result<Settled, Fault> {
        let mut chain: Vec<_> = tip.lineage().filter(|block| block.height > 0).cloned().collect();
        chain.reverse();
        node.offer(&self.library, tip);
        let settled = settle::settle(node, &chain)?;
        node.check_alive(Duration::ZERO).map(|()| settled)
    }

    /// Gives the node that was there. Without a successor, its stalls stand.
    pub(crate) fn replace(&mut self, index: usize, successor: Option<Subject>) -> Subject {
        let Some(successor) = successor else { return self.nodes.remove(index) };
        self.stalls.retain(|stall| stall.node != successor.name);
        std::mem::replace(&mut self.nodes[index], successor)
    }
}
