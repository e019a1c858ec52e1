//! The healed phase, and its oracles. To add one, write a function here that gives a breach, and call
//! it from [`Cluster::hold_to_the_oracles`].

use super::Cluster;
use super::host::Host;
use super::snapshot::Snapshot;
use super::tree::Tree;
use crate::api::{Api, ApiError};
use crate::recovery::{Encore, Recovery};
use dissent_devnet::{Client, Stop, in_parallel};
use dissent_faults::history::{self, Read};
use dissent_faults::{LANE, Outcome, Power, Trouble, UNDECIDED};
use dissent_oracle::{Kind, generalise};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Nodes index transactions in the background, so a difference has to last.
const FIRST_PAUSE: Duration = Duration::from_millis(10);

type Take = fn(&Api, &Tree) -> Result<Snapshot, ApiError>;

impl Cluster {
    pub(super) fn hold_to_the_oracles(&mut self) -> Outcome {
        let clients: BTreeMap<_, _> =
            self.hosts.iter().map(|host| (host.client.name.clone(), host.client.clone())).collect();
        let (tree, limits, scratch, equivalences) =
            (&self.tree, self.limits, &self.scratch, self.equivalences);
        let twin = |client: &Client| {
            let start = || Host::start(client, tree, None, limits, scratch);
            let mut twin = start()?;
            if equivalences {
                order_does_not_matter(&mut twin)?;
            }
            twin.hand_over(tree.chain.head)?;
            twin.finalize_the_head()?;
            // What a twin without the chain shows would be held against the wrong node.
            if twin.subject.api.head().ok().flatten() != Some(tree.blocks[tree.chain.head].hash) {
                twin.reach_the_head("does not take a valid chain")?;
            }
            if equivalences && !twin.subject.wants_state() {
                delivery_does_not_matter(&mut start()?, &mut twin)?;
            }
            Ok(twin)
        };
        let mut twins: Vec<Host> =
            in_parallel(clients.values(), twin).into_iter().collect::<Outcome<_>>()?;

        in_parallel(&mut self.hosts, Host::recover).into_iter().collect::<Outcome>()?;
        self.match_twins(&mut twins, "after faults")?;
        in_parallel(&mut self.hosts, Host::survive_a_clean_stop)
            .into_iter()
            .collect::<Outcome>()?;
        self.match_twins(&mut twins, "after a clean stop")?;
        self.hosts.iter_mut().try_for_each(Host::has_a_sound_history)?;
        twins.iter().for_each(|twin| self.tally.merge(&twin.tally));
        Ok(())
    }

    fn match_twins(&mut self, twins: &mut [Host], when: &str) -> Outcome {
        for host in self.hosts.iter_mut().filter(|host| !host.subject.wants_state()) {
            let own = twins.iter_mut().find(|twin| twin.client.name == host.client.name);
            if let Some(twin) = own.filter(|twin| !twin.subject.wants_state()) {
                host.matches(twin, "twin", &format!("its undisturbed twin {when}"))?;
            }
        }
        Ok(())
    }
}

/// Two blocks whose transactions are independent, and differ only in order, leave the same state.
fn order_does_not_matter(twin: &mut Host) -> Outcome {
    let chain = twin.tree.chain.clone();
    let mut state_at =
        |block| twin.hand_over(block).and_then(|()| twin.snapshot(Snapshot::of_state));
    let difference = state_at(chain.reordered)?.difference(&state_at(chain.head)?);
    twin.tally.add(&["lanes", LANE, "checks", "order"], (chain.reordered != chain.head).into());
    difference.map_or(Ok(()), |(_, says)| {
        Err(twin.breach("the order of independent transactions changes its state", says))
    })
}

/// A chain that is synced from a peer leaves the same node as one that came through the Engine API.
fn delivery_does_not_matter(synced: &mut Host, twin: &mut Host) -> Outcome {
    synced.reach_the_head("does not sync a valid chain")?;
    if !synced.subject.wants_state() {
        synced.matches(twin, "delivery", "a node that was handed the chain that it synced")?;
    }
    twin.tally.merge(&synced.tally);
    Ok(())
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
        self.drain()?;
        self.tally.add(&["lanes", LANE, "checks", "recovery"], 1);
        self.reach_the_head("does not reach the head after faults")
    }

    /// Nothing final is lost. The restart checks that.
    fn survive_a_clean_stop(&mut self) -> Outcome {
        if !self.client.is_durable() || self.subject.wants_state() {
            return Ok(());
        }
        if let Stop::Failed(says) = self.stop()? {
            return Err(self.breach("does not stop cleanly", says));
        }
        self.restart(None)?;
        self.reach_the_head("does not reach the head after a clean stop")
    }

    /// Every read is explained by one block that the node held.
    fn has_a_sound_history(&mut self) -> Outcome {
        self.end_life();
        self.tally.add(
            &["lanes", LANE, "checks", "history"],
            self.lives.iter().any(|life| !life.reads.is_empty()).into(),
        );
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
        Err(self
            .breach(conflict.cause, conflict.reads.iter().map(line).collect::<Vec<_>>().join("\n")))
    }

    fn finalize_the_head(&mut self) -> Outcome {
        self.finalize(self.tree.chain.head);
        self.drain()
    }

    /// From an honest peer alone.
    fn reach_the_head(&mut self, otherwise: &str) -> Outcome {
        let tree = self.tree.clone();
        self.choose(tree.chain.head);
        self.subject.provoked = true;
        let (base, tip) = (tree.library.genesis.clone(), tree.blocks[tree.chain.head].clone());
        let encore = Encore {
            genesis: tree.chain.genesis.clone(),
            library: tree.library.clone(),
            base,
            tip,
        };
        match encore.play(&mut self.subject)? {
            Recovery::Followed => self.finalize_the_head(),
            Recovery::Failed(failure) if matches!(failure.kind, Kind::Crash | Kind::Hang) => {
                Err(Trouble::Breach(failure))
            }
            Recovery::Failed(stall) => {
                let says: String =
                    stall.sides.into_iter().flat_map(|side| side.clients.into_values()).collect();
                let cause =
                    format!("{otherwise}: {}", generalise(says.trim_start_matches("after ")));
                Err(self.breach(&cause, format!("{says}\n{}", self.subject.node.last_lines())))
            }
            Recovery::WantsState | Recovery::TooDeep => {
                self.tally.add(&["clients", &self.client.name, UNDECIDED], 1);
                Ok(())
            }
        }
    }

    fn snapshot(&mut self, take: Take) -> Outcome<Snapshot> {
        let taken = take(&self.subject.api, &self.tree).map_err(|error| self.subject.fault(error));
        taken.map_err(|fault| self.failure(fault))
    }

    /// Both are told their head again before each look, as a consensus client would.
    fn matches(&mut self, twin: &mut Host, check: &str, other: &str) -> Outcome {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        self.tally.add(&["lanes", LANE, "checks", check], 1);
        loop {
            let difference =
                self.snapshot(Snapshot::of_chain)?.difference(&twin.snapshot(Snapshot::of_chain)?);
            let Some((what, says)) = difference else { return Ok(()) };
            if started.elapsed() > self.subject.time {
                return Err(Trouble::breach(
                    &self.client.name,
                    format!("the {what} differs from {other}"),
                    says,
                ));
            }
            std::thread::sleep(pause);
            pause *= 2;
            self.finalize_the_head().and_then(|()| twin.finalize_the_head())?;
        }
    }
}
