//! A beacon node for drills to be played on, beside its execution node. The link that dissent relays is
//! the one from the honest peer, and the specification stands in for an undisturbed twin.

use crate::Setup;
use crate::api::{Api, Verdict};
use crate::devnet::Devnet;
use crate::failure;
use crate::gossip::{Reaction, compress};
use crate::spec::Spec;
use alloy_primitives::{B256, Bytes};
use anyhow::anyhow;
use dissent_devnet::{Timer, Wait};
use dissent_faults::properties::LOST_FINALITY;
use dissent_faults::{
    Act, Checks, ENGINE, Event, LANE, Network, Outcome, Party, Power, Set, Stage, Standing, Trait,
    Trouble, Wire,
};
use dissent_oracle::{Check, Tally, bad_input};
use serde_json::json;
use std::time::{Duration, Instant};

const NODE: usize = 0;
/// With full votes, the final block is less than this many slots old.
const FINALITY_LAG: u64 = 30;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A node asks for a range only when a peer's status is news.
const GREETING_INTERVAL: Duration = Duration::from_secs(2);

struct Rig {
    devnet: Devnet,
    network: Network,
    powers: [Power; 2],
    wire: Wire<Bytes>,
    /// The slot of the last block that went on the wire.
    sent: u64,
    greeted: Instant,
    /// Until the first fault, the node's verdict on each honest block is judged too.
    is_shaken: bool,
    /// As the node last showed them: its head, and the slot of its final block.
    head: B256,
    final_slot: u64,
}

pub fn stage(
    setup: &Setup,
    Set { fork, cast, network, limits, .. }: Set,
) -> Outcome<Box<dyn Stage>> {
    let setup = Setup { limits, ..setup.clone() };
    let client = cast.first().ok_or_else(|| anyhow!("the drill has no node"))?.for_faults();
    let devnet = Devnet::start(&setup, &client, fork, Spec::new(&setup.spec, limits))?;
    let wire = Wire::new(&network, Party::Peer, Party::Node(NODE));
    let (sent, is_shaken, head, final_slot) = Default::default();
    let mut rig = Rig {
        devnet,
        network,
        powers: [Power::Up; 2],
        wire,
        sent,
        greeted: Instant::now(),
        is_shaken,
        head,
        final_slot,
    };
    rig.with(|devnet| devnet.open(None))?;
    Ok(Box::new(rig))
}

impl Rig {
    fn with<T>(&mut self, work: impl FnOnce(&mut Devnet) -> failure::Outcome<T>) -> Outcome<T> {
        work(&mut self.devnet).map_err(|trouble| match self.devnet.diagnose(trouble) {
            failure::Trouble::Slip(_, dispute) | failure::Trouble::Breach(dispute) => {
                Trouble::Breach(dispute)
            }
            failure::Trouble::Error(error) => Trouble::Error(error),
        })
    }

    /// Keeps the chain going, and passes its blocks on as far as the faults allow.
    fn beat(&mut self) -> Outcome {
        self.is_shaken |= self.network.is_disturbed();
        if !self.is_shaken {
            self.with(Devnet::beat)?;
            self.sent = self.devnet.view.head_slot;
            return Ok(());
        }
        self.devnet.spec.call::<()>("catch_up", json!({}))?;
        self.devnet.look()?;
        let due = self.devnet.library().range(self.sent + 1..u64::MAX);
        self.sent = self.devnet.view.head_slot;
        if self.powers[NODE] == Power::Down
            || !self.network.connects(Party::Peer, Party::Node(NODE))
        {
            self.devnet.honest = None;
            return Ok(());
        }
        self.keep_in_touch()?;
        due.into_iter().for_each(|block| self.wire.send("block", true, block.ssz));
        let topic = self.devnet.topic("beacon_block");
        for (peer, block) in self.devnet.honest.iter().cycle().zip(self.wire.arrivals()) {
            peer.publish(&topic, compress(&block)?);
        }
        Ok(())
    }

    /// A node under faults may refuse a peer or a status, and is then asked again.
    fn keep_in_touch(&mut self) -> Outcome {
        if self.powers[NODE] == Power::Up && self.greeted.elapsed() > GREETING_INTERVAL {
            let connected = self.devnet.honest.take().filter(|peer| peer.end().is_none());
            let mut peer = connected.map_or_else(|| self.devnet.dial(None), Ok)?;
            self.devnet.greet(&mut peer).ok();
            (self.devnet.honest, self.greeted) = (Some(peer), Instant::now());
        }
        Ok(())
    }

    /// A node that is busy with a paused engine may not answer.
    fn read(&mut self) -> Outcome {
        let api = &self.devnet.api;
        let Ok((head, finalized)) = api.head().and_then(|head| Ok((head, api.finalized()?))) else {
            return self.with(Devnet::both_live);
        };
        let library = self.devnet.library();
        let descends =
            |block, ancestor| library.ancestry(block).any(|block| block.parent == ancestor);
        let last = std::mem::replace(&mut self.head, head.root);
        if last != head.root && !last.is_zero() {
            self.network
                .note(NODE, Event::of_move(descends(head.root, last), descends(last, head.root)));
        }
        drop(library);
        if finalized.slot < self.final_slot {
            let says =
                format!("slot {} was final, and now slot {} is", self.final_slot, finalized.slot);
            return Err(Trouble::breach(
                &self.devnet.name,
                LOST_FINALITY.about("while it runs"),
                says,
            ));
        }
        if std::mem::replace(&mut self.final_slot, finalized.slot) < finalized.slot {
            self.network.note(NODE, Event::Finalized);
        }
        self.devnet.final_slot = self.devnet.final_slot.max(finalized.slot);
        Ok(())
    }

    fn go_on(&mut self, slots: u8, voting_percent: u8) -> Outcome {
        self.devnet.spec.call::<()>("set_voting", json!({ "percent": voting_percent }))?;
        self.beat()?;
        let last = self.devnet.view.slot + u64::from(slots);
        while self.devnet.view.slot < last {
            std::thread::sleep(POLL_INTERVAL);
            self.beat()?;
        }
        Ok(())
    }

    fn send(&mut self, message: &str, variant: u32) -> Outcome {
        if self.is_shaken {
            return Err(bad_input("a fault changes what a node has seen, so its verdict cannot be judged; send before any fault").into());
        }
        if !self.devnet.gossip.iter().any(|name| name == message) {
            return Err(bad_input(format!(
                "there is no message {message:?}; docs/beacon.md lists them"
            ))
            .into());
        }
        let verdict = self.with(|devnet| {
            devnet.poll(Wait::Rpc, |devnet| {
                devnet.beat()?;
                let is_spent =
                    devnet.view.spent_kinds.iter().any(|spent| spent == crate::kind(message));
                if is_spent { Ok(None) } else { devnet.gossip(message, variant) }
            })
        })?;
        match verdict.and_then(Reaction::verdict) {
            Some(Verdict::Accept) => self.network.note(NODE, Event::Accepted),
            Some(Verdict::Ignore) => self.network.note(NODE, Event::Ignored),
            Some(Verdict::Reject) => self.network.note(NODE, Event::Rejected),
            None => {
                return Err(anyhow!(
                    "{message} could not be written, or got no verdict; run it again"
                )
                .into());
            }
        }
        Ok(())
    }

    fn restart(&mut self, tuning: Option<&str>) -> Outcome {
        let Devnet { node, api, name, tally, .. } = &mut self.devnet;
        node.restart(tuning).map_err(|error| Trouble::does_not_start(name, error))?;
        *api = Api::new(node)?;
        tally.add(&["clients", name, "restarts"], 1);
        tuning.iter().for_each(|_| self.network.note(NODE, Event::Retuned));
        // It may rewind. The healed phase checks that it gets its final block back.
        (self.powers[NODE], self.final_slot) = (Power::Up, 0);
        Ok(())
    }

    fn set_paused(&mut self, node: usize, paused: bool) -> Outcome {
        let devnet = &mut self.devnet;
        (if node == ENGINE { devnet.engine.launched()? } else { &mut devnet.node.launched })
            .set_paused(paused);
        if node == ENGINE {
            devnet.is_engine_paused = paused;
        }
        self.powers[node] = if paused { Power::Paused } else { Power::Up };
        // What strikes its engine is the node's to feel.
        paused.then(|| {
            self.network.note(NODE, if node == ENGINE { Event::Delayed } else { Event::Paused })
        });
        Ok(())
    }
}

impl Stage for Rig {
    fn act(&mut self, node: usize, act: &Act) -> Outcome {
        self.is_shaken |= !matches!(act, Act::Slots { .. } | Act::Send { .. });
        match act {
            Act::Slots { count, voting_percent } => self.go_on(*count, *voting_percent)?,
            Act::Send { message, variant } => self.send(message, *variant)?,
            Act::Kill | Act::Stop => {
                self.devnet.node.launched.kill();
                (self.powers[NODE], self.devnet.honest) = (Power::Down, None);
                self.network.note(
                    NODE,
                    if matches!(act, Act::Kill) { Event::Killed } else { Event::Stopped },
                );
            }
            Act::Start { tuning } => self.restart(tuning.as_deref())?,
            Act::Pause => self.set_paused(node, true)?,
            Act::Resume => self.set_paused(node, false)?,
            Act::Clock { seconds } => {
                if self.devnet.node.launched.skew(*seconds)? {
                    self.network.note(NODE, Event::Skewed);
                } else {
                    self.devnet.tally.add(&["clients", &self.devnet.name, "clocks_not_moved"], 1);
                }
            }
            Act::Deliver { .. } | Act::Finalize { .. } => {}
        }
        Ok(())
    }

    fn look(&mut self) -> Outcome<Vec<Standing>> {
        self.beat()?;
        std::thread::sleep(POLL_INTERVAL);
        if self.powers[NODE] == Power::Up {
            self.read()?;
        }
        let view = &self.devnet.view;
        let position = if self.head == view.head { Trait::AtHead } else { Trait::Behind };
        let finality = if self.final_slot + FINALITY_LAG > view.slot {
            Trait::Finalizing
        } else {
            Trait::NotFinalizing
        };
        let standing =
            |power, traits| Standing { power, head: None, told: 0, finalized: 0, traits };
        let traits =
            if self.powers[NODE] == Power::Down { Vec::new() } else { vec![position, finality] };
        Ok(vec![standing(self.powers[NODE], traits), standing(self.powers[ENGINE], Vec::new())])
    }

    fn timer(&self, _: usize) -> Timer {
        self.devnet.node.launched.timer().clone()
    }

    fn heal(&mut self, checks: &Checks) -> Outcome {
        self.devnet.node.launched.skew(0)?;
        self.devnet.spec.call::<()>("set_voting", json!({ "percent": 100 }))?;
        if self.powers[NODE] == Power::Down {
            self.restart(None)?;
        }
        [NODE, ENGINE].into_iter().try_for_each(|node| self.set_paused(node, false))?;
        self.devnet.honest.take_if(|_| self.is_shaken);
        ["recovery", "twin", "finality"]
            .iter()
            .for_each(|check| self.devnet.tally.add(&["lanes", LANE, "checks", check], 1));
        let healed = self.with(|devnet| devnet.sync().and_then(|()| devnet.check()));
        checks.note(&self.devnet.name, Check::Healing, [healed])?;
        // It is the other side of the comparison, without which the node would have run alone.
        checks.note(&self.devnet.spec_name, Check::Healing, [Ok(())])?;
        Ok(())
    }

    /// The beacon lane's own counters are not this lane's.
    fn tally(&mut self) -> Tally {
        let mut tally = std::mem::take(&mut self.devnet.tally);
        tally.add(&["clients", &self.devnet.spec_name, "cases"], 1);
        tally.remove(&["lanes", crate::LANE]);
        tally
    }
}
