//! Syncs the corpus and the findings with other machines. Each keeps a whole folder of its own, so
//! any of them can be lost, and come back.
//!
//! Two machines first swap their [`Inventory`], and then send each other the files that are missing.

mod inventory;
mod message;
mod peer;

use super::campaign::{Campaign, EntryCheck, LanePlan};
use super::summary::Summary;
use super::triage::state::TriageJob;
use super::triage::{Triage, TriageInput};
use crate::corpus::JsonFolder;
use crate::protocol::TICK;
use crate::remote::{Dialer, Listener};
use crate::{LinkConfig, LinkRole};
use anyhow::{Error, Result};
use dissent_util::Counters;
use inventory::{FileSource, Inventory};
use itertools::Itertools;
use message::{FileContent, FileKey, SyncFile};
use peer::RemoteMachine;
use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

const SCAN_INTERVAL: Duration = Duration::from_secs(2);
const DISCONNECT_TIME: Duration = Duration::from_millis(500);

pub(crate) struct MachineSync {
    listener: Option<Listener>,
    /// It dials again whenever it has no connection, unless its first attempt failed.
    dialer: Option<Dialer>,
    peers: Vec<RemoteMachine>,
    /// By lane.
    corpora: BTreeMap<&'static str, (JsonFolder, EntryCheck)>,
    inventory: Inventory,
    /// What each machine sent, and how it stands if it has been connected directly.
    pub(crate) counters: Counters,
    has_connected: bool,
    cases: u64,
    next_scan: Instant,
}

impl MachineSync {
    pub(crate) fn start(campaign: &Campaign, link: LinkConfig) -> Result<Self> {
        let folder = |lane| JsonFolder::new(campaign.out.corpus(lane));
        let corpus = |lane: &LanePlan| (lane.name, (folder(lane.name), lane.is_valid_entry));
        let machine = format!("seed-{}-{:04x}", campaign.seed, fastrand::u16(..));
        let is_listening = link.role == LinkRole::Listen;
        let mut sync = Self {
            listener: is_listening.then(|| Listener::bind(link.clone())).transpose()?,
            dialer: (!is_listening).then(|| Dialer::new(link)),
            peers: Vec::new(),
            corpora: campaign.lanes.iter().map(corpus).collect(),
            inventory: Inventory::new(machine, campaign.out.scratch().join("received")),
            counters: Counters::default(),
            has_connected: false,
            cases: 0,
            next_scan: Instant::now(),
        };
        sync.scan().map(|()| sync)
    }

    /// Takes what has come and sends what is new, without waiting. It fails only if this machine
    /// cannot join at first, or cannot use its own folder: no peer can end a campaign.
    pub(crate) fn poll(&mut self, triage: &Triage, summary: &Summary) -> Result<()> {
        let lanes = summary.counters.children(&["lanes"]);
        self.cases = lanes.map(|(_, lane)| lane.get(&["cases"])).sum();
        if Instant::now() >= self.next_scan {
            self.scan()?;
        }
        for found in summary.findings.iter().filter(|found| found.is_final && !found.flaky) {
            let (id, lane) = (found.finding.id.clone(), found.finding.mismatch.lane.clone());
            let key = FileKey::Finding { id: id.clone() };
            self.offer(key, FileSource::Finding { lane, id, folder: found.path.clone() });
        }
        let mut failure = self.connect().err();
        for index in (0..self.peers.len()).rev() {
            failure = failure.or(self.poll_peer(index, triage)?);
        }
        let Some(error) = failure.filter(|_| !self.has_connected) else { return Ok(()) };
        let Some(dialer) = self.dialer.take() else { return Ok(()) };
        Err(error.context(format!("cannot join {}", dialer.link.address)))
    }

    /// Offers the corpus entries that have appeared on disk.
    pub(crate) fn scan(&mut self) -> Result<()> {
        for lane in self.corpora.keys().copied().collect_vec() {
            for file in self.corpora.get_mut(lane).expect("it is a key").0.new_files()? {
                let name = file.file_name().unwrap_or_default().display().to_string();
                let key = FileKey::Entry { lane: lane.into(), file: name };
                self.offer(key, FileSource::Entry { lane: lane.into(), file });
            }
        }
        self.next_scan = Instant::now() + SCAN_INTERVAL;
        Ok(())
    }

    fn offer(&mut self, key: FileKey, source: FileSource) {
        if !self.inventory.sources.contains_key(&key) {
            self.peers.iter_mut().for_each(|peer| peer.offer(&key));
            self.inventory.sources.insert(key, source);
        }
    }

    fn connect(&mut self) -> Result<()> {
        let mut connections = self.listener.as_mut().map(Listener::poll).unwrap_or_default();
        if let Some(dialer) = self.dialer.as_mut().filter(|_| self.peers.is_empty()) {
            connections.extend(dialer.poll()?);
        }
        let peer = |connection| RemoteMachine::new(connection, &self.inventory);
        self.peers.extend(connections.into_iter().map(peer));
        Ok(())
    }

    /// If that peer's connection has ended, removes it and gives the reason.
    fn poll_peer(&mut self, index: usize, triage: &Triage) -> Result<Option<Error>> {
        let received = self.peers[index].receive(&self.inventory);
        for (file, bytes) in std::mem::take(&mut self.peers[index].inbox) {
            let key = file.key.clone();
            if !self.inventory.sources.contains_key(&key) {
                self.offer(key.clone(), self.inventory.store_received(&bytes)?);
                self.import(file, triage)?;
            }
            self.peers[index].mark_present(&key);
        }
        let peer = &mut self.peers[index];
        let ending = received.and_then(|()| peer.send(&self.inventory, self.cases)).err();
        let (machine, cases, has_ended) = (peer.machine.clone(), peer.cases, peer.has_disconnected);
        if ending.is_some() {
            self.peers.remove(index);
        }
        if let Some(name) = &machine {
            let is_lost = !has_ended && self.peers.iter().all(|peer| peer.machine != machine);
            self.counters.set(&["machines", name, "cases"], cases);
            self.counters.set(&["machines", name, "lost"], is_lost.into());
            self.has_connected = true;
        }
        Ok(ending)
    }

    fn import(&mut self, file: SyncFile, triage: &Triage) -> Result<()> {
        let counter = match (self.corpora.get_mut(file.lane.as_str()), file.content) {
            (Some((folder, is_valid_entry)), FileContent::Entry(text)) if is_valid_entry(&text) => {
                folder.put(text.as_bytes())?;
                "entries"
            }
            (Some(_), FileContent::Finding { id, files }) => {
                triage.submit(&file.lane, TriageInput::Remote(TriageJob::Import { id, files }));
                "findings"
            }
            _ => "unusable",
        };
        self.counters.add(&["machines", &file.machine, counter], 1);
        Ok(())
    }

    /// Whether, after [`Self::poll`], nothing is left that another machine could still take.
    pub(crate) fn has_delivered(&self) -> bool {
        let is_joining = self.dialer.is_some() && !self.has_connected;
        !is_joining && self.peers.iter().all(RemoteMachine::has_everything)
    }

    /// Tells the others that this machine is not lost.
    pub(crate) fn disconnect(mut self) {
        self.peers.iter_mut().for_each(|peer| peer.disconnect(self.cases));
        let started = Instant::now();
        while !self.peers.is_empty() && started.elapsed() < DISCONNECT_TIME {
            self.peers.retain_mut(|peer| !peer.has_hung_up());
            thread::sleep(TICK);
        }
    }
}
