//! Execution nodes for drills to be played on. Each has dissent for its consensus client, and a link to
//! each other node and to an honest peer.

mod consensus;
mod heal;
mod host;
mod link;
mod readers;
mod snapshot;
mod tree;

use dissent_devnet::{Timer, in_parallel};
use dissent_faults::{
    Act, Checks, Event, LANE, Network, Outcome, Party, Power, Set, Stage, Standing, Trait,
};
use dissent_oracle::Tally;
use host::{Host, NodeSetup};
use link::Link;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tree::Tree;

/// Nodes that have neither moved nor spoken for this long are taken to have settled.
const QUIET_TIME: Duration = Duration::from_millis(150);
/// The next step then meets them at work.
const LONGEST_LOOK: Duration = Duration::from_millis(700);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A node may refuse a connection while it is still clearing away the last one.
const RELINK_PAUSE: Duration = Duration::from_millis(100);

struct Cluster {
    setup: NodeSetup,
    network: Network,
    hosts: Vec<Host>,
    /// By the two parties, with the time of the last attempt.
    links: BTreeMap<(Party, usize), (Option<Link>, Instant)>,
    equivalences: bool,
    tally: Tally,
}

pub fn stage(
    Set { cast, chain, network, equivalences, reads_by_hash, limits, hurry, scratch, .. }: Set,
) -> Outcome<Box<dyn Stage>> {
    let tree = Arc::new(Tree::new(
        chain.ok_or_else(|| anyhow::anyhow!("the drill has no chain"))?,
        reads_by_hash,
    )?);
    let setup = NodeSetup { tree, limits, scratch: scratch.into(), hurry };
    let start = |(index, client)| Host::start(client, &setup, Some((index, network.clone())));
    let hosts = in_parallel(cast.iter().enumerate(), start).into_iter().collect::<Outcome<_>>()?;
    let (links, tally) = Default::default();
    Ok(Box::new(Cluster { setup, network, hosts, links, equivalences, tally }))
}

impl Cluster {
    /// Closes the links that should not be there, and opens those that should.
    fn relink(&mut self) {
        for second in 0..self.hosts.len() {
            for first in [Party::Peer].into_iter().chain((0..second).map(Party::Node)) {
                let hosts = [
                    if let Party::Node(node) = first { Some(&self.hosts[node]) } else { None },
                    Some(&self.hosts[second]),
                ];
                let powers = || hosts.iter().flatten().map(|host| host.power);
                if powers().any(|power| power == Power::Down)
                    || !self.network.connects(first, Party::Node(second))
                {
                    self.links.remove(&(first, second));
                    continue;
                }
                let is_due = |(link, tried): &(Option<Link>, Instant)| {
                    link.as_ref().is_none_or(Link::has_ended) && tried.elapsed() > RELINK_PAUSE
                };
                if powers().all(|power| power == Power::Up)
                    && self.links.get(&(first, second)).is_none_or(is_due)
                {
                    let link = Link::open(
                        &self.network,
                        hosts[0].map(Host::end),
                        self.hosts[second].end(),
                    );
                    self.links.insert((first, second), (link.ok(), Instant::now()));
                }
            }
        }
    }
}

impl Stage for Cluster {
    fn act(&mut self, node: usize, act: &Act) -> Outcome {
        let host = &mut self.hosts[node];
        match act {
            &Act::Deliver { block, by_sync, kill_after_us } => {
                host.deliver(block, by_sync);
                let Some(after) = kill_after_us else { return Ok(()) };
                std::thread::sleep(Duration::from_micros(after.into()));
                host.kill()?;
            }
            Act::Finalize { block } => host.finalize(*block),
            Act::Send { message, variant } => host.send(message, *variant)?,
            Act::Kill => host.kill()?,
            Act::Stop => _ = host.stop()?,
            Act::Start { tuning } => host.restart(tuning.as_deref())?,
            Act::Pause => host.set_paused(true)?,
            Act::Resume => host.set_paused(false)?,
            Act::Clock { seconds } => {
                host.set_skew(*seconds)?;
                self.network.note(node, Event::Skewed);
            }
            Act::Slots { .. } => {}
        }
        Ok(())
    }

    fn look(&mut self) -> Outcome<Vec<Standing>> {
        let (started, mut changed, mut last) = (Instant::now(), Instant::now(), None);
        loop {
            self.relink();
            self.hosts.iter_mut().try_for_each(Host::tend)?;
            let standings: Vec<_> = self.hosts.iter().map(Host::standing).collect();
            let signs = Some((
                self.network.messages(),
                standings.iter().map(|node| node.head).collect::<Vec<_>>(),
            ));
            if last != signs {
                (last, changed) = (signs, Instant::now());
            }
            let is_done =
                |node: &Standing| node.power != Power::Up || node.traits.contains(&Trait::AtHead);
            let has_settled = standings.iter().all(is_done)
                || changed.elapsed() > QUIET_TIME
                || started.elapsed() > LONGEST_LOOK;
            if has_settled && !self.hosts.iter().any(Host::is_working) {
                return Ok(standings);
            }
            self.setup.hurry.sleep(POLL_INTERVAL)?;
        }
    }

    fn timer(&self, node: usize) -> Timer {
        self.hosts[node].timer.clone()
    }

    fn heal(&mut self, checks: &Checks) -> Outcome {
        self.links.clear();
        self.hold_to_the_oracles(checks)
    }

    fn tally(&mut self) -> Tally {
        for host in &mut self.hosts {
            host.end_life();
            let reads = host.lives.iter().map(|life| life.reads.len() as u64).sum();
            self.tally.add(&["lanes", LANE, "reads"], reads);
            self.tally.merge(&std::mem::take(&mut host.tally));
        }
        std::mem::take(&mut self.tally)
    }
}
