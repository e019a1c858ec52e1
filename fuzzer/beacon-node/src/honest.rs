//! The honest peer, which syncs a new node, after any forging peer, and then keeps the chain going.

use crate::gossip::{self, MESSAGE_COUNTERS, Sender};
use crate::{BeaconDevnet, chain};
use anyhow::{Context, anyhow};
use dissent_beacon_peer::{BeaconPeer, ranges};
use dissent_live::{Abort, Checked};
use dissent_oracle::Property;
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
/// The forging peer stays until it has answered this often.
const FORGED_ANSWERS: u64 = 4;
const SLOTS_PER_EPOCH: u64 = 8;
/// Finality takes two epochs of full votes, and a late block can spoil one.
const SPARE_EPOCHS: u64 = 6;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A node that has not asked the forging peer within this many slots never will.
const FORGING_SLOTS: u64 = 3;

/// How the first peer of a new node forges its ranges.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct InitialSyncForgery {
    pub forgery: String,
    pub variant: u32,
}

/// Brings a new node to the head. If it cannot be, and was sent no forgery, it does not work at all.
pub fn open(devnet: &mut BeaconDevnet, opening: Option<&InitialSyncForgery>) -> Checked {
    if let Some(opening) = opening {
        forge_ranges(devnet, opening)?;
    }
    match sync(devnet) {
        Err(Abort::Violation(mismatch)) if opening.is_none() && mismatch.cause.is(&NO_RECOVERY) => {
            let log = devnet.node.launched.last_lines();
            Err(anyhow!("it does not sync from an honest peer:\n{log}").into())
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
    let mut forging_peer = devnet.dial(Some((forgery, *variant)))?;
    devnet.greet(&mut forging_peer)?;
    let served = || forging_peer.server.forgeries_served.load(Relaxed);
    let last_slot = devnet.view.slot + FORGING_SLOTS;
    while served() < FORGED_ANSWERS && !forging_peer.has_ended() && devnet.view.slot < last_slot {
        std::thread::sleep(POLL_INTERVAL);
        devnet.refresh_view()?;
    }
    let reaction = if forging_peer.has_ended() { "dropped" } else { "tolerated" };
    devnet.counters.add(&[MESSAGE_COUNTERS, name, &devnet.name, reaction], served());
    devnet.traffic.add(&["forged"], served());
    Ok(())
}

/// Offers the whole honest chain until the node has it, and listens to gossip.
pub fn sync(devnet: &mut BeaconDevnet) -> Checked {
    let (topic, mut greeted) = (devnet.topic("beacon_block"), None::<Instant>);
    let blocks = devnet.store().blocks.len();
    let synced = devnet.poll(Wait::Recover { blocks }, |devnet| {
        devnet.refresh_view()?;
        if greeted.is_none() || devnet.view.slot > devnet.view.head_slot + MOST_LAG {
            devnet.catch_up()?;
        }
        let greets = greeted.is_none_or(|when| when.elapsed() > GREETING_INTERVAL);
        let listens = connect(devnet, greets)?.is_subscribed(&topic);
        if greets {
            greeted = Some(Instant::now());
        }
        Ok((chain::holds(devnet, devnet.view.head)? && listens).then_some(()))
    })?;
    if synced.is_none() {
        let actual = format!("its head is at slot {}", devnet.api.head()?.slot);
        let expected = format!("the head is at slot {}", devnet.view.head_slot);
        return Err(devnet.violation(NO_RECOVERY.cause(), &actual, &expected));
    }
    devnet.verdicts = devnet.api.verdicts()?;
    devnet.counters.add(&["clients", &devnet.name, "chains_synced"], 1);
    Ok(())
}

/// Dials again unless the honest peer is connected.
pub fn connect(devnet: &mut BeaconDevnet, greets: bool) -> Checked<&BeaconPeer> {
    let connected = devnet.honest.take().filter(|peer| !peer.has_ended());
    let mut peer = connected.map_or_else(|| devnet.dial(None), Ok)?;
    if greets {
        // A node that is starting, or under faults, may refuse. It is then asked again.
        devnet.greet(&mut peer).ok();
    }
    Ok(devnet.honest.insert(peer))
}

/// Gossips the honest block, if one is due. The view is then up to date.
pub fn publish_due_block(devnet: &mut BeaconDevnet) -> Checked {
    devnet.refresh_view()?;
    let is_connected = devnet.honest.as_ref().is_some_and(|peer| !peer.has_ended());
    if !is_connected || devnet.view.slot > devnet.view.head_slot + 2 * MOST_LAG {
        sync(devnet)?;
    }
    if devnet.view.is_block_due {
        let block = devnet.spec.call("honest_block", json!({}))?;
        let posted = gossip::publish_and_check(devnet, "block", &block, Sender::Honest);
        devnet.refresh_view()?;
        posted?;
    }
    Ok(())
}

/// Stays honest until this many more epochs are final, and holds the node to each block on the way.
pub fn finalise(devnet: &mut BeaconDevnet, epochs: u8) -> Checked {
    let goal = devnet.view.finalized.epoch + u64::from(epochs);
    let last_slot = devnet.view.slot + (u64::from(epochs) + SPARE_EPOCHS) * SLOTS_PER_EPOCH;
    // The chain keeps the wall's time, so this takes slots and no deadline.
    while devnet.final_slot + MOST_LAG <= goal * SLOTS_PER_EPOCH {
        if devnet.view.slot > last_slot {
            let error = anyhow!("the honest chain did not finalise; the machine may be too busy");
            return Err(error.into());
        }
        std::thread::sleep(POLL_INTERVAL);
        publish_due_block(devnet)?;
        chain::check(devnet)?;
    }
    Ok(())
}
