//! Shares the corpus and the findings with other machines. Each keeps a whole folder of its own, so
//! any of them can be lost, and come back.

mod catalog;
mod message;
mod peer;

use super::court::{Court, Matter};
use super::{Campaign, Summary};
use crate::corpus::Folder;
use crate::keeper::TICK;
use crate::link::{Dialer, Link, Listener, Role};
use anyhow::{Error, Result};
use catalog::{Catalog, Source};
use dissent_oracle::Tally;
use message::{Content, Key, Parcel};
use peer::Peer;
use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

const SCAN_INTERVAL: Duration = Duration::from_secs(2);
const GOODBYE_TIME: Duration = Duration::from_millis(500);

pub(super) struct Exchange {
    machine: String,
    side: Side,
    peers: Vec<Peer>,
    corpora: BTreeMap<&'static str, Corpus>,
    catalog: Catalog,
    /// What each machine sent.
    tally: Tally,
    /// Each machine that has been connected directly.
    others: BTreeMap<String, Other>,
    cases: u64,
    next_scan: Instant,
}

enum Side {
    Listening(Listener),
    /// Its first attempt, whose failure is the user's to mend.
    Joining(Dialer),
    /// It dials again whenever it has no connection.
    Joined(Dialer),
    FailedToJoin,
}

struct Corpus {
    folder: Folder,
    opens: fn(&str) -> bool,
}

struct Other {
    cases: u64,
    has_left: bool,
}

impl Exchange {
    pub(super) fn start(campaign: &Campaign, link: Link) -> Result<Self> {
        let corpus = |lane: &super::LanePlan| {
            let folder = Folder::new(campaign.out.corpus(lane.name));
            (lane.name, Corpus { folder, opens: lane.opens })
        };
        let machine = format!("seed-{}-{:04x}", campaign.seed, fastrand::u16(..));
        let mut exchange = Self {
            catalog: Catalog::new(machine.clone(), campaign.out.scratch().join("received")),
            machine,
            side: match link.role {
                Role::Listen => Side::Listening(Listener::bind(link)?),
                Role::Join => Side::Joining(Dialer::new(link)),
            },
            peers: Vec::new(),
            corpora: campaign.lanes.iter().map(corpus).collect(),
            tally: Tally::default(),
            others: BTreeMap::new(),
            cases: 0,
            next_scan: Instant::now(),
        };
        exchange.scan().map(|()| exchange)
    }

    /// Takes what has come and sends what is new, without waiting. It fails only if this machine
    /// cannot join at first, or cannot use its own folder: no peer can end a campaign.
    pub(super) fn poll(&mut self, court: &Court, summary: &Summary) -> Result<()> {
        let lanes = summary.tally.children(&["lanes"]);
        self.cases = lanes.map(|(_, lane)| lane.get(&["cases"])).sum();
        if Instant::now() >= self.next_scan {
            self.scan()?;
        }
        for found in summary.findings.iter().filter(|found| found.settled && !found.flaky) {
            let (id, lane) = (found.finding.id.clone(), found.finding.dispute.lane.clone());
            let key = Key::Finding { id: id.clone() };
            self.add(key, Source::Finding { lane, id, folder: found.path.clone() });
        }
        let mut failure = self.connect().err();
        for index in (0..self.peers.len()).rev() {
            failure = failure.or(self.talk(index, court)?);
        }
        self.conclude_joining(failure)
    }

    pub(super) fn scan(&mut self) -> Result<()> {
        let mut arrivals = Vec::new();
        for (&lane, corpus) in &mut self.corpora {
            arrivals.extend(corpus.folder.arrivals()?.into_iter().map(|file| (lane, file)));
        }
        for (lane, file) in arrivals {
            let name = file.file_name().unwrap_or_default().display().to_string();
            let key = Key::Entry { lane: lane.into(), file: name };
            self.add(key, Source::Entry { lane: lane.into(), file });
        }
        self.next_scan = Instant::now() + SCAN_INTERVAL;
        Ok(())
    }

    fn add(&mut self, key: Key, source: Source) {
        if !self.catalog.has(&key) {
            self.peers.iter_mut().for_each(|peer| peer.offer(&key));
            self.catalog.add(key, source);
        }
    }

    fn connect(&mut self) -> Result<()> {
        let connections = match &mut self.side {
            Side::Listening(listener) => listener.poll(),
            Side::Joining(dialer) | Side::Joined(dialer) if self.peers.is_empty() => {
                Vec::from_iter(dialer.poll()?)
            }
            _ => Vec::new(),
        };
        for connection in connections {
            self.peers.push(Peer::greet(connection, &self.machine, &self.catalog));
        }
        Ok(())
    }

    /// If that peer's connection has ended, removes it and gives the reason.
    fn talk(&mut self, index: usize, court: &Court) -> Result<Option<Error>> {
        let mut parcels = Vec::new();
        let received = self.peers[index].receive(&self.catalog, &mut parcels);
        for (parcel, bytes) in parcels {
            let key = parcel.key.clone();
            if !self.catalog.has(&key) {
                self.catalog.add_received(key.clone(), &bytes)?;
                self.peers.iter_mut().for_each(|peer| peer.offer(&key));
                self.unpack(parcel, court)?;
            }
            self.peers[index].note_that_it_has(&key);
        }
        let peer = &mut self.peers[index];
        let ending = received.and_then(|()| peer.send(&self.catalog, self.cases)).err();
        if let Some(machine) = peer.machine.clone() {
            self.others.insert(machine, Other { cases: peer.cases, has_left: peer.has_left });
        }
        Ok(ending.inspect(|_| drop(self.peers.remove(index))))
    }

    fn unpack(&mut self, parcel: Parcel, court: &Court) -> Result<()> {
        let counter = match (self.corpora.get_mut(parcel.lane.as_str()), parcel.content) {
            (Some(corpus), Content::Entry(text)) if (corpus.opens)(&text) => {
                corpus.folder.put(text.as_bytes())?;
                "entries"
            }
            (Some(_), Content::Finding { id, files }) => {
                court.submit(&parcel.lane, Matter::Shared { id, files });
                "findings"
            }
            _ => "unusable",
        };
        self.tally.add(&["machines", &parcel.machine, counter], 1);
        Ok(())
    }

    fn conclude_joining(&mut self, failure: Option<Error>) -> Result<()> {
        self.side = match (std::mem::replace(&mut self.side, Side::FailedToJoin), failure) {
            (Side::Joining(dialer), _) if !self.others.is_empty() => Side::Joined(dialer),
            (Side::Joining(dialer), Some(failure)) => {
                return Err(failure.context(format!("cannot join {}", dialer.address())));
            }
            (side, _) => side,
        };
        Ok(())
    }

    /// Whether, after [`Self::poll`], nothing is left that another machine could still take.
    pub(super) fn has_delivered(&self) -> bool {
        !matches!(self.side, Side::Joining(_)) && self.peers.iter().all(Peer::has_everything)
    }

    /// Tells the others that this machine is not lost.
    pub(super) fn leave(mut self) {
        self.peers.iter_mut().for_each(|peer| peer.say_goodbye(self.cases));
        let started = Instant::now();
        while !self.peers.is_empty() && started.elapsed() < GOODBYE_TIME {
            self.peers.retain_mut(|peer| !peer.has_hung_up());
            thread::sleep(TICK);
        }
    }

    pub(super) fn tally(&self) -> Tally {
        let mut tally = self.tally.clone();
        for (machine, other) in &self.others {
            let is_here = self.peers.iter().any(|peer| peer.machine.as_ref() == Some(machine));
            tally.set(&["machines", machine, "cases"], other.cases);
            tally.set(&["machines", machine, "lost"], (!is_here && !other.has_left).into());
        }
        tally
    }
}
