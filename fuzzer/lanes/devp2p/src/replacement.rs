//! Follows up the nodes that have stalled, and starts others in their place so that the rest stay warm.

use crate::Devp2pSetup;
use crate::devnet::{Devnet, RoundResult, start_node};
use crate::node::verdict::ChainVerdict;
use crate::node::{answers, sync};
use dissent_diff::ClientFailure;
use dissent_eth_node::properties::NO_SYNC;
use dissent_eth_node::{NodeUnderTest, Violation};
use dissent_eth_peer::ChainBlock;
use dissent_live::{Recovery, RecoveryPolicy};
use dissent_oracle::{Cause, Check, ClientResult};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// A new node of the same client, which an honest peer has brought to `head`.
///
/// Most stalls come of what the peer did before. One that the new node repeats comes of the chain.
fn start(
    devnet: &mut Devnet,
    setup: &Devp2pSetup,
    name: &str,
    head: &Arc<ChainBlock>,
) -> RoundResult<Option<NodeUnderTest>> {
    let stalls = || devnet.stalls.iter().filter(|stall| stall.node == name);
    let client = setup.nodes.iter().find(|client| client.name == name && !client.is_attached());
    let Some(client) = client.filter(|_| stalls().any(|stall| stall.accepted)) else {
        return Ok(None);
    };
    let accepted_all = stalls().all(|stall| stall.accepted);
    let is_side_chain = |tip: &&Arc<ChainBlock>| head.ancestry().all(|it| it.hash != tip.hash);
    let tips = stalls().map(|stall| &stall.tip).filter(is_side_chain).chain([head]);
    let setup = Devp2pSetup { ports: Default::default(), ..setup.clone() };
    let mut node = start_node(&setup, client, &devnet.genesis, &devnet.store)?;
    for tip in tips.cloned().collect::<Vec<_>>() {
        node.offer(&devnet.store, &tip);
        let synced = sync::sync_and_decide(&mut node, &tip.above(0));
        let synced = synced.and_then(|it| node.check_alive(Duration::ZERO).map(|()| it));
        answers::record(&mut node, &devnet.genesis, &devnet.rules, &mut devnet.report);
        let synced = synced.map_err(|error| ClientFailure { client: name.into(), error })?;
        let cause = match synced.verdict {
            ChainVerdict::Valid => synced.stalled.map(|sign| NO_SYNC.about(<&str>::from(sign))),
            ChainVerdict::Invalid(_) if accepted_all => {
                Some(Cause { is_timeout: false, ..NO_SYNC.about("calls it invalid") })
            }
            _ => return Ok(None),
        };
        if let Some(cause) = cause {
            let violation = Violation::by(name, cause.clone(), &cause.subject);
            devnet.vote_and_record(Check::Sync, devnet.mismatch(violation, &tip));
            return Ok(None);
        }
        node.chain.base = tip;
    }
    Ok(Some(node))
}

/// Each stalled node has to recover: here, or else in one of the `recoveries` while it is replaced.
pub(crate) fn follow_up_stalls(
    devnet: &mut Devnet,
    setup: &Devp2pSetup,
    policy: RecoveryPolicy,
    is_plain: bool,
    recoveries: &mut Vec<Recovery>,
) -> RoundResult {
    let Some(chain) = devnet.recovery_chain().filter(|_| policy != RecoveryPolicy::Skipped) else {
        return Ok(());
    };
    let stalled: BTreeSet<_> = devnet.stalls.iter().map(|stall| stall.node.clone()).collect();
    for name in stalled {
        // It keeps the other nodes warm, and shows whether the chain is to blame. One worker's check of that is enough.
        let is_wanted = is_plain || policy == RecoveryPolicy::Background && setup.role.learns();
        let replacement = if is_wanted { start(devnet, setup, &name, &chain.base)? } else { None };
        let Some(index) = devnet.nodes.iter().position(|node| node.name == name) else { continue };
        devnet.unrecovered.remove(&name);
        if policy == RecoveryPolicy::Background {
            recoveries.push(chain.recovery(devnet.nodes.remove(index), true));
            // Without a replacement, its stalls stand.
            if let Some(replacement) = replacement {
                devnet.stalls.retain(|stall| stall.node != name);
                devnet.nodes.insert(index, replacement);
            }
            continue;
        }
        let report = chain.check(&mut devnet.nodes[index], true, &mut devnet.counters)?;
        // Checking it again would say nothing new.
        if report.checked(&name, Check::Following) != Some(&ClientResult::Passed) {
            devnet.nodes.remove(index);
        }
        devnet.report.merge(report);
    }
    Ok(())
}
