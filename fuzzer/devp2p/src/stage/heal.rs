//! The healed phase, and its oracles. To add one, write a function here that gives a breach, and note
//! it in [`Healing::check`].

use super::Cluster;
use super::host::{Host, NodeSetup};
use super::snapshot::{Difference, Snapshot};
use anyhow::Result;
use dissent_devnet::{Client, Wait, in_parallel};
use dissent_faults::history::{self, Read};
use dissent_faults::properties::{
    CHAIN_NOT_TAKEN, DELIVERY_MATTERS, HEAD_AFTER_FAULTS, HEAD_AFTER_STOP, INDEX_LAGS, NO_SYNC,
    ORDER_MATTERS, TWIN_AFTER_FAULTS, TWIN_AFTER_STOP,
};
use dissent_faults::{Checks, LANE, Outcome, Power, Trouble};
use dissent_oracle::{Check, Property, Reason, Tally};
use std::collections::BTreeMap;
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The healed phase of one client. What another client does in its own has no bearing on it.
struct Healing<'a> {
    client: Client,
    hosts: Vec<&'a mut Host>,
    setup: &'a NodeSetup,
    checks: &'a Checks,
    equivalences: bool,
    /// Of the nodes that it starts itself.
    tally: Tally,
}

impl Cluster {
    pub(super) fn hold_to_the_oracles(&mut self, checks: &Checks) -> Outcome {
        let mut by_client = BTreeMap::<_, Vec<_>>::new();
        for host in &mut self.hosts {
            by_client.entry(host.client.name.clone()).or_default().push(host);
        }
        let (setup, equivalences) = (&self.setup, self.equivalences);
        let heal = |hosts: Vec<&mut Host>| {
            let (client, tally) = (hosts[0].client.clone(), Tally::default());
            let mut healing = Healing { client, hosts, setup, checks, equivalences, tally };
            healing.check().map(|()| healing.tally)
        };
        for tally in in_parallel(by_client.into_values(), heal) {
            self.tally.merge(&tally?);
        }
        self.setup.hurry.check()
    }
}

impl Healing<'_> {
    fn check(&mut self) -> Result<()> {
        let recovered = in_parallel(&mut self.hosts, |host| host.recover());
        if self.note(Check::Healing, recovered)? {
            match Host::start(&self.client, self.setup, None) {
                Ok(mut twin) => {
                    self.check_against(&mut twin)?;
                    self.tally.merge(&twin.tally);
                }
                Err(trouble) => _ = self.note(Check::Twin, [Err(trouble)])?,
            }
        }
        let rejections = self.hosts.iter().flat_map(|host| host.rejections.values());
        let verdict = |&was_rejected: &bool| {
            if was_rejected { Ok(()) } else { Err(Reason::NoVerdict.into()) }
        };
        self.note(Check::Rejection, rejections.map(verdict))?;
        let histories: Vec<_> =
            self.hosts.iter_mut().map(|host| host.has_a_sound_history()).collect();
        self.note(Check::ReadHistory, histories).map(drop)
    }

    /// It ends at the client's first breach.
    fn check_against(&mut self, twin: &mut Host) -> Result<()> {
        let ordered = self.equivalences.then(|| order_does_not_matter(twin));
        if !self.note(Check::TransactionOrder, ordered)? {
            return Ok(());
        }
        if !self.note(Check::Twin, twin.take_the_head().err().map(Err))? {
            return Ok(());
        }
        let delivered = self.equivalences.then(|| self.delivery_does_not_matter(twin));
        if !self.note(Check::Delivery, delivered)? {
            return Ok(());
        }
        let matched: Vec<_> = self
            .hosts
            .iter_mut()
            .map(|host| host.matches(twin, "twin", TWIN_AFTER_FAULTS))
            .collect();
        if self.note(Check::Twin, matched)? && self.client.is_durable() {
            let survived = in_parallel(&mut self.hosts, |host| host.survive_a_clean_stop());
            let match_again = |(host, survived): (&mut &mut Host, Outcome)| {
                survived.and_then(|()| host.matches(twin, "twin", TWIN_AFTER_STOP))
            };
            let matched: Vec<_> = self.hosts.iter_mut().zip(survived).map(match_again).collect();
            self.note(Check::CleanStop, matched)?;
        }
        Ok(())
    }

    fn note(&self, check: Check, outcomes: impl IntoIterator<Item = Outcome>) -> Result<bool> {
        self.checks.note(&self.client.name, check, outcomes)
    }

    /// A chain that is synced from a peer leaves the same node as one that came through the Engine API.
    fn delivery_does_not_matter(&mut self, twin: &mut Host) -> Outcome {
        let mut synced = Host::start(&self.client, self.setup, None)?;
        synced.reach_the_head(NO_SYNC)?;
        let matched = synced.matches(twin, "delivery", DELIVERY_MATTERS);
        self.tally.merge(&synced.tally);
        matched
    }
}

/// Two blocks whose transactions are independent, and differ only in order, leave the same state.
fn order_does_not_matter(twin: &mut Host) -> Outcome {
    let chain = twin.tree.chain.clone();
    if chain.reordered == chain.head {
        return Err(Reason::OutOfScope.into());
    }
    let mut state_at = |block| twin.hand_over(block).and_then(|()| Snapshot::of_state(twin));
    let reordered = state_at(chain.reordered)?;
    let difference = reordered.difference(&state_at(chain.head)?);
    twin.tally.add(&["lanes", LANE, "checks", "order"], 1);
    difference.map_or(reordered.ensure_shows_state(), |difference| {
        Err(twin.breach(ORDER_MATTERS.cause(), difference.says))
    })
}

impl Host {
    /// Every node restarts, and reaches the declared head.
    fn recover(&mut self) -> Outcome {
        self.set_skew(0)?;
        match self.power {
            Power::Down => self.restart(None)?,
            Power::Paused => self.set_paused(false)?,
            Power::Up => {}
        }
        self.tally.add(&["lanes", LANE, "checks", "recovery"], 1);
        let reached = self.reach_the_head(HEAD_AFTER_FAULTS);
        self.note_arrival(reached)
    }

    fn take_the_head(&mut self) -> Outcome {
        let taken = self
            .hand_over(self.tree.chain.head)
            .and_then(|()| self.finalize_the_head(CHAIN_NOT_TAKEN));
        self.note_arrival(taken)
    }

    fn note_arrival(&mut self, arrival: Outcome) -> Outcome {
        if let Err(Trouble::Inconclusive(reason)) = arrival {
            self.kept_from_head = Some(reason);
            let is_snap_sync = reason == Reason::SnapSync;
            self.tally
                .add(&["clients", &self.client.name, "undecided_drills"], is_snap_sync.into());
        }
        arrival
    }

    fn is_at_the_head(&self) -> Outcome {
        self.kept_from_head.map_or(Ok(()), |reason| Err(reason.into()))
    }

    /// Nothing final is lost, which the restart checks. That holds of a node that is not at the head too.
    fn survive_a_clean_stop(&mut self) -> Outcome {
        self.hurry.check()?;
        let was_clean = self.stop()?;
        self.restart(None)?;
        self.is_at_the_head()?;
        self.reach_the_head(if was_clean { HEAD_AFTER_STOP } else { HEAD_AFTER_FAULTS })?;
        if was_clean { Ok(()) } else { Err(Reason::StopUnheard.into()) }
    }

    /// Every read is explained by one block that the node held.
    fn has_a_sound_history(&mut self) -> Outcome {
        self.end_life();
        if self.lives.iter().all(|life| life.reads.is_empty()) {
            return Err(Reason::NoReads.into());
        }
        self.tally.add(&["lanes", LANE, "checks", "history"], 1);
        let Some(conflict) = history::conflict(&self.lives, &self.tree.chain) else {
            return Ok(());
        };
        let first = conflict.reads[0].began;
        let line = |Read { asked, began, ended, words }: &Read| {
            let [began, ended] = [began, ended].map(|time| time.duration_since(first));
            let shown = words.split_first().map_or("nothing".into(), |(number, list)| {
                format!("block {number} and the list {list:?}")
            });
            format!("from {began:.1?} to {ended:.1?}, a read of {asked:?} gave {shown}")
        };
        let lines: Vec<_> = conflict.reads.iter().map(line).collect();
        Err(self.breach(conflict.property.cause(), lines.join("\n")))
    }

    /// Both have confirmed the head as final, so only the transaction index, which a node builds in the
    /// background, gets a second look.
    fn matches(&mut self, twin: &mut Host, check: &str, otherwise: Property) -> Outcome {
        self.is_at_the_head().and(twin.is_at_the_head())?;
        self.tally.add(&["lanes", LANE, "checks", check], 1);
        let wait = Wait::Import { blocks: self.tree.blocks.len() };
        let (deadlines, mut pause) =
            ([&self.timer, &twin.timer].map(|it| it.deadline(wait)), FIRST_PAUSE);
        loop {
            let is_late = deadlines.iter().all(|deadline| deadline.has_passed());
            let own = Snapshot::of_chain(self)?;
            match own.difference(&Snapshot::of_chain(twin)?) {
                None => return own.ensure_shows_state(),
                Some(Difference { what, says, may_be_lag: false }) => {
                    return Err(self.breach(otherwise.about(what), says));
                }
                Some(Difference { says, .. }) if is_late => {
                    return Err(self.breach(INDEX_LAGS.cause(), says));
                }
                Some(_) => self.hurry.sleep(pause)?,
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
