//! The honest peer, which keeps the chain going.

use crate::devnet::Devnet;
use crate::failure::{Outcome, Trouble};
use crate::gossip::Sender;
use crate::properties::NO_RECOVERY;
use crate::script::Opening;
use crate::{LANE, MESSAGES, ranges};
use anyhow::{Context, anyhow};
use dissent_devnet::Wait;
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A node whose head is more than an epoch old stops listening to gossip.
const MOST_LAG: u64 = 6;
/// A node asks for a range again only when a peer's status is news.
const GREETING_INTERVAL: Duration = Duration::from_secs(1);
/// The lying peer stays until it has answered this often.
const LIES: u64 = 4;
const SLOTS_PER_EPOCH: u64 = 8;
/// Finality takes two epochs of full votes, and a late block can spoil one.
const SPARE_EPOCHS: u64 = 6;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A node that has not asked the lying peer within this many slots never will.
const LYING_SLOTS: u64 = 3;

impl Devnet {
    /// Brings a new node to the head. If it cannot be, and was told no lie, it does not work at all.
    pub(crate) fn open(&mut self, opening: Option<&Opening>) -> Outcome {
        if let Some(opening) = opening {
            self.lie_in_ranges(opening)?;
        }
        match self.sync() {
            Err(Trouble::Breach(dispute))
                if opening.is_none() && dispute.cause.is(&NO_RECOVERY) =>
            {
                Err(anyhow!("it does not sync from an honest peer:\n{}", self.node.last_lines())
                    .into())
            }
            synced => synced,
        }
    }

    fn lie_in_ranges(&mut self, Opening { forgery: name, variant }: &Opening) -> Outcome {
        let forgery = ranges::FORGERIES.iter().find(|forgery| forgery.name == name);
        let forgery =
            forgery.with_context(|| format!("this dissent has no forgery {name}; upgrade it"))?;
        // So that there is a fork to lie with.
        let block = if name == ranges::INVALID { "block.state_root" } else { "block" };
        self.spec.call::<Value>("message", json!({ "name": block, "variant": variant }))?;
        self.look()?;
        let mut liar = self.dial(Some((forgery, *variant)))?;
        self.greet(&mut liar)?;
        let served = || liar.desk.lies_served.load(Relaxed);
        let last_slot = self.view.slot + LYING_SLOTS;
        while served() < LIES && liar.end().is_none() && self.view.slot < last_slot {
            std::thread::sleep(POLL_INTERVAL);
            self.look()?;
        }
        let reaction = if liar.end().is_some() { "dropped" } else { "tolerated" };
        self.tally.add(&[MESSAGES, name, &self.name, reaction], served());
        self.tally.add(&["lanes", LANE, "forged"], served());
        Ok(())
    }

    /// Offers the whole honest chain until the node has it, and listens to gossip.
    pub(crate) fn sync(&mut self) -> Outcome {
        let (topic, mut greeted) = (self.topic("beacon_block"), None::<Instant>);
        let blocks = self.library().blocks.len();
        let synced = self.poll(Wait::Recover { blocks }, |devnet| {
            devnet.look()?;
            if greeted.is_none() || devnet.view.slot > devnet.view.head_slot + MOST_LAG {
                devnet.spec.call::<()>("catch_up", json!({}))?;
                devnet.look()?;
            }
            let connected = devnet.honest.take().filter(|peer| peer.end().is_none());
            let mut peer = connected.map_or_else(|| devnet.dial(None), Ok)?;
            if greeted.is_none_or(|when| when.elapsed() > GREETING_INTERVAL) {
                // A node that is starting may refuse, and is then asked again.
                devnet.greet(&mut peer).ok();
                greeted = Some(Instant::now());
            }
            let listens = peer.is_heard_on(&topic);
            devnet.honest = Some(peer);
            Ok((devnet.holds(devnet.view.head)? && listens).then_some(()))
        })?;
        if synced.is_none() {
            let does = format!("its head is at slot {}", self.api.head()?.slot);
            let should = format!("the head is at slot {}", self.view.head_slot);
            return Err(self.breach(NO_RECOVERY.cause(), does, should));
        }
        self.verdicts = self.api.verdicts()?;
        self.tally.add(&["clients", &self.name, "chains_synced"], 1);
        Ok(())
    }

    /// Gossips the honest block, if one is due. The view is then up to date.
    pub(crate) fn beat(&mut self) -> Outcome {
        self.look()?;
        let is_connected = self.honest.as_ref().is_some_and(|peer| peer.end().is_none());
        if !is_connected || self.view.slot > self.view.head_slot + 2 * MOST_LAG {
            self.sync()?;
        }
        if self.view.is_block_due {
            let post = self.spec.call("honest_block", json!({}))?;
            let posted = self.post("block", &post, Sender::Honest);
            self.look()?;
            posted?;
        }
        Ok(())
    }

    /// Stays honest until this many more epochs are final, and holds the node to each block on the way.
    pub(crate) fn finalise(&mut self, epochs: u8) -> Outcome {
        let goal = self.view.finalized.epoch + u64::from(epochs);
        let last_slot = self.view.slot + (u64::from(epochs) + SPARE_EPOCHS) * SLOTS_PER_EPOCH;
        // The chain keeps the wall's time, so this takes slots and no deadline.
        while self.final_slot + MOST_LAG <= goal * SLOTS_PER_EPOCH {
            if self.view.slot > last_slot {
                return Err(anyhow!(
                    "the honest chain did not finalise; the machine may be too busy"
                )
                .into());
            }
            std::thread::sleep(POLL_INTERVAL);
            self.beat()?;
            self.check()?;
        }
        Ok(())
    }
}
