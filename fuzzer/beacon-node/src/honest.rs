//! The honest peer, which syncs a new node, after any forging peer, and then keeps the chain going.

use crate::devnet::{SLOTS_PER_EPOCH, topic};
use crate::failure::{self, each_node, with_node};
use crate::gossip::MESSAGE_COUNTERS;
use crate::peers::Sender;
use crate::{BeaconDevnet, chain, steps};
use anyhow::{Context, Result, anyhow};
use dissent_beacon_peer::peer::codec;
use dissent_beacon_peer::{BeaconPeer, SignedBlock, ranges};
use dissent_live::{Abort, Checked};
use dissent_oracle::{InconclusiveReason, Property};
use dissent_process::Wait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

dissent_oracle::properties! {
    NO_RECOVERY = Property::timeout("no-recovery", "does not recover with an honest peer");
}

/// A node whose head is more than an epoch old stops listening to gossip.
const MOST_LAG: u64 = 6;
/// A node asks for a range again only when a peer's status is news.
const GREETING_INTERVAL: Duration = Duration::from_secs(1);
/// Finality takes two epochs of full votes, and a late block can spoil one.
const SPARE_EPOCHS: u64 = 6;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The forging peer stays this long after its first answer, in which a node may ask again.
const FORGING_TIME: Duration = Duration::from_secs(2);

/// How the first peer of a new node forges its ranges.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct InitialSyncForgery {
    pub forgery: String,
    pub variant: u32,
}

/// Brings new nodes to the head. If one cannot be, and was sent no forgery, it does not work at all.
pub fn open(devnet: &mut BeaconDevnet, opening: Option<&InitialSyncForgery>) -> Checked {
    if let Some(opening) = opening {
        forge_ranges(devnet, opening)?;
    }
    match sync(devnet) {
        Err(Abort::Violation(mismatch)) if opening.is_none() && mismatch.cause.is(&NO_RECOVERY) => {
            let node = devnet.nodes.iter().find(|node| mismatch.answer_of(&node.name).is_some());
            let (name, log) =
                node.map(|it| (&*it.name, it.process.launched.last_lines())).unwrap_or_default();
            Err(anyhow!("the {name} node does not sync from an honest peer:\n{log}").into())
        }
        synced => synced,
    }
}

fn forge_ranges(devnet: &mut BeaconDevnet, opening: &InitialSyncForgery) -> Checked {
    let InitialSyncForgery { forgery: name, variant } = opening;
    let forgery = ranges::FORGERIES.iter().find(|forgery| forgery.name == name);
    let forgery =
        forgery.with_context(|| format!("this dissent has no forgery {name}; upgrade it"))?;
    // So that there is a fork to forge with.
    let block = if name == ranges::INVALID { "block.state_root" } else { "block" };
    devnet.spec.call::<Value>("message", json!({ "name": block, "variant": variant }))?;
    devnet.refresh_view()?;
    let mut forging_peers = Vec::new();
    each_node(devnet, |devnet, node| {
        // A node that has only just started may refuse.
        let greeted = devnet.poll(node, Wait::Rpc, |devnet| {
            let peers = &mut devnet.nodes[node].peers;
            let mut peer = peers.dial(Some((forgery, *variant)))?;
            Ok(peers.greet_as_a_server(&mut peer).ok().map(|()| peer))
        })?;
        forging_peers.push(greeted.context("it takes no peer")?);
        Ok(())
    })?;
    let served = |peer: &BeaconPeer| peer.server.forgeries_served.load(Relaxed);
    for (node, peer) in forging_peers.iter().enumerate() {
        devnet.poll(node, Wait::FirstRequest, |_| {
            Ok((served(peer) > 0 || peer.has_ended()).then_some(()))
        })?;
    }
    std::thread::sleep(FORGING_TIME);
    let is_sent = forging_peers.iter().any(|peer| served(peer) > 0);
    ["messages", "forged"].iter().for_each(|it| devnet.traffic.add(&[it], is_sent.into()));
    each_node(devnet, |devnet, node| {
        let peer = &forging_peers[node];
        let reaction = if peer.has_ended() { "dropped" } else { "tolerated" };
        let counter = [MESSAGE_COUNTERS, name, &devnet.nodes[node].name, reaction];
        // However often it asks again.
        devnet.counters.add(&counter, served(peer).min(1));
        if ranges::WITHOUT_DATA.contains(&forgery.name) {
            has_no_block_with_data(devnet, node, name)
        } else {
            Ok(())
        }
    })
}

fn has_no_block_with_data(devnet: &mut BeaconDevnet, node: usize, forgery: &str) -> Checked {
    let (tips, store) = (chain::read_tips(devnet, node)?, devnet.store());
    let mut held = tips.iter().flat_map(|&tip| store.ancestry(tip));
    if held.all(|block| block.blobs.is_empty() && block.columns.is_empty()) {
        return Ok(());
    }
    Err(chain::invalid_import(devnet, node, forgery, "its data is not available"))
}

/// Gossips a block and its sidecars, and judges nothing.
pub fn announce(peer: &BeaconPeer, block: &SignedBlock) -> Result<()> {
    let sidecars = [("blob_sidecar", &block.blobs), ("data_column_sidecar", &block.columns)];
    let sidecars = sidecars.into_iter().flat_map(|(kind, all)| {
        all.iter().enumerate().map(move |(index, ssz)| (format!("{kind}_{index}"), ssz))
    });
    for (name, ssz) in sidecars.chain([("beacon_block".into(), &block.ssz)]) {
        let topic = topic(block.digest, &name);
        if peer.is_subscribed(&topic) {
            peer.publish(&topic, codec::compress(ssz)?);
        }
    }
    Ok(())
}

/// Offers the whole honest chain until every node has it, and listens to gossip.
pub fn sync(devnet: &mut BeaconDevnet) -> Checked {
    let wait = Wait::Recover { blocks: devnet.store().blocks.len() };
    let timers = devnet.nodes.iter().map(|node| node.process.launched.timer());
    let mut deadlines: Vec<_> = timers.map(|timer| timer.deadline(wait)).collect();
    let mut never_synced = Vec::from_iter(devnet.indices());
    let (mut greeted, mut announced) = (None::<Instant>, devnet.view.head);
    loop {
        let late: Vec<_> = deadlines.iter().map(|deadline| deadline.has_passed()).collect();
        devnet.catch_up()?;
        let greets = greeted.is_none_or(|when| when.elapsed() > GREETING_INTERVAL);
        let head =
            devnet.store().blocks.get(&devnet.view.head).filter(|it| it.root != announced).cloned();
        let mut behind = Vec::new();
        each_node(devnet, |devnet, node| {
            let peer = devnet.nodes[node].peers.connect_honest(greets)?;
            head.iter().try_for_each(|block| announce(peer, block))?;
            behind.extend((!is_in_sync(devnet, node)?).then_some(node));
            Ok(())
        })?;
        // Each new block leaves a node behind for a moment, so its time does not run while it waits for another.
        never_synced.retain(|node| behind.contains(node));
        if !never_synced.is_empty() {
            let waiting = devnet.indices().filter(|node| !never_synced.contains(node));
            waiting.for_each(|node| deadlines[node].restart());
        }
        if greets || behind.is_empty() {
            failure::check_other_causes(devnet, false)?;
        }
        (greeted, announced) =
            (if greets { Some(Instant::now()) } else { greeted }, devnet.view.head);
        match behind.iter().find(|&&node| late[node]) {
            None if behind.is_empty() => break,
            None => std::thread::sleep(POLL_INTERVAL),
            Some(&node) => {
                let head = with_node(devnet, node, |devnet| Ok(devnet.nodes[node].api.head()?))?;
                let actual = format!("its head is at slot {}", head.slot);
                let expected = format!("the head is at slot {}", devnet.view.head_slot);
                return Err(devnet.violation(node, NO_RECOVERY.cause(), &actual, &expected));
            }
        }
    }
    each_node(devnet, |devnet, node| {
        let node = &mut devnet.nodes[node];
        node.refusals = node.api.refusals()?;
        devnet.counters.add(&["clients", &node.name, "chains_synced"], 1);
        Ok(())
    })
}

fn is_in_sync(devnet: &mut BeaconDevnet, node: usize) -> Checked<bool> {
    let (topic, slot) = (devnet.topic("beacon_block"), devnet.view.slot);
    let subnet = devnet.topic("beacon_attestation_0");
    let has_head = chain::holds(devnet, node, devnet.view.head)?;
    let own = &mut devnet.nodes[node];
    let listens = own.peers.honest.as_ref().is_some_and(|peer| peer.is_subscribed(&topic));
    if !listens || own.api.is_syncing()? {
        return Ok(false);
    }
    // A node may be slow to import a block that it has fetched, until it has a peer to pass it on to.
    own.peers.renew_observers()?;
    own.subscribe_to_subnets(slot)?;
    Ok(has_head && own.peers.observes(&topic) && own.peers.observes(&subnet))
}

/// Tells the specification which sidecars the node listens for, and keeps it observed.
fn follow_topics(devnet: &mut BeaconDevnet, node: usize) -> Checked {
    let (blocks, own) = (devnet.topic("beacon_block"), &mut devnet.nodes[node]);
    own.peers.renew_observers()?;
    own.subscribe_to_subnets(devnet.view.slot)?;
    let (prefix, suffix) = blocks.split_once("beacon_block").unwrap_or_default();
    let topics = own.peers.honest.iter().flat_map(BeaconPeer::topics);
    let names =
        topics.filter_map(|it| Some(it.strip_prefix(prefix)?.strip_suffix(suffix)?.to_owned()));
    let names: Vec<_> = names.collect();
    if names != own.topics {
        own.topics = names;
        // They change at Fulu, and so does the peer's metadata.
        own.peers.announce_metadata();
        devnet.spec.call::<()>("set_topics", json!({ "node": own.name, "topics": own.topics }))?;
    }
    Ok(())
}

/// Gossips the honest block, if one is due. The view is then up to date.
pub fn publish_due_block(devnet: &mut BeaconDevnet) -> Checked {
    devnet.refresh_view()?;
    let is_connected = devnet.nodes.iter().all(|node| node.peers.is_connected(Sender::Honest));
    if !is_connected || devnet.view.slot > devnet.view.head_slot + 2 * MOST_LAG {
        sync(devnet)?;
    }
    each_node(devnet, follow_topics)?;
    if !devnet.view.is_block_due {
        return Ok(());
    }
    if let Some(first) = devnet.spec.call("honest_block", json!({}))? {
        steps::play(devnet, first)?;
    }
    Ok(devnet.refresh_view()?)
}

/// Stays honest until this many more epochs are final, and holds the nodes to each block on the way.
/// `has_a_finding` takes the wrong reactions so far.
pub fn finalise(
    devnet: &mut BeaconDevnet,
    epochs: u8,
    has_a_finding: impl Fn(&mut BeaconDevnet) -> Checked<bool>,
) -> Checked {
    devnet.spec.call::<()>("set_voting", json!({ "percent": 100 }))?;
    let goal = devnet.view.finalized.epoch + u64::from(epochs);
    let last_slot = devnet.view.slot + (u64::from(epochs) + SPARE_EPOCHS) * SLOTS_PER_EPOCH;
    // The chain keeps the wall's time, so this takes slots and no deadline.
    while devnet.view.finalized.epoch < goal {
        if devnet.view.slot > last_slot {
            let error = anyhow!("the honest chain did not finalise; the machine may be too busy");
            return Err(error.into());
        }
        std::thread::sleep(POLL_INTERVAL);
        publish_due_block(devnet)?;
        if has_a_finding(devnet)? {
            return Err(Abort::Inconclusive(InconclusiveReason::CutShort));
        }
        chain::check(devnet)?;
    }
    // A node that was not listening has missed the last block.
    let mut is_missed = false;
    each_node(devnet, |devnet, node| {
        is_missed |= !chain::holds(devnet, node, devnet.view.head)?;
        Ok(())
    })?;
    if is_missed {
        sync(devnet)?;
        chain::check(devnet)?;
    }
    devnet.spec.call::<()>("set_voting", json!({ "percent": null }))?;
    chain::compare_whole_states(devnet)
}
