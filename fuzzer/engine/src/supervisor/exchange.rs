//! Shares the corpus and the findings with other machines. Each keeps a whole folder of its own, so
//! any of them can be lost.

use super::court::{Court, Matter};
use super::{Campaign, Summary};
use crate::broker::{BEAT, Broker, Link, PARCEL};
use crate::corpus::Folder;
use anyhow::{Result, ensure};
use dissent_oracle::{Tally, files, store};
use libafl_bolts::llmp::Tag;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// LibAFL's connections send only after they have received, so they need a steady beat.
const BEAT_INTERVAL: Duration = Duration::from_millis(500);
const SCAN_INTERVAL: Duration = Duration::from_secs(2);
/// A machine that is silent for this long counts as lost.
const SILENCE: Duration = Duration::from_secs(15);
/// How many bytes a joining machine may have on their way. A connection does not read while it
/// writes, so it would stall for good if both ends filled it.
const WINDOW: u64 = 256 << 10;
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
struct Beat {
    machine: String,
    version: String,
    cases: u64,
    has_left: bool,
    /// How many bytes of parcels it has had from each machine that it hears.
    taken: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
struct Parcel {
    machine: String,
    lane: String,
    content: Content,
}

#[derive(Serialize, Deserialize)]
enum Content {
    Entry(String),
    Finding { id: String, files: store::Files },
}

struct Corpus {
    folder: Folder,
    opens: fn(&str) -> bool,
}

pub(super) struct Exchange {
    machine: String,
    link: Link,
    corpora: BTreeMap<&'static str, Corpus>,
    unsent_entries: VecDeque<(&'static str, PathBuf)>,
    /// The findings that have been sent or received.
    passed: BTreeSet<String>,
    sent: u64,
    taken: BTreeMap<String, u64>,
    /// Each directly connected machine's last beat, and when it came.
    others: BTreeMap<String, (Beat, Instant)>,
    tally: Tally,
    next_beat: Instant,
    next_scan: Instant,
}

impl Exchange {
    pub(super) fn new(campaign: &Campaign, link: Link) -> Self {
        let corpus = |lane: &super::LanePlan| {
            (
                lane.name,
                Corpus { folder: Folder::new(campaign.out.corpus(lane.name)), opens: lane.opens },
            )
        };
        let (unsent_entries, passed, sent, taken, others, tally) = Default::default();
        Self {
            machine: format!("seed-{}-{:04x}", campaign.seed, fastrand::u16(..)),
            link,
            corpora: campaign.lanes.iter().map(corpus).collect(),
            unsent_entries,
            passed,
            sent,
            taken,
            others,
            tally,
            next_beat: Instant::now(),
            next_scan: Instant::now(),
        }
    }

    /// What is not understood is dropped: it must not end a campaign that is otherwise well.
    pub(super) fn take(&mut self, tag: Tag, message: &[u8], court: &Court) -> Result<()> {
        if tag == BEAT
            && let Ok(beat) = serde_json::from_slice::<Beat>(message)
        {
            ensure!(
                beat.version == VERSION || matches!(self.link, Link::Listen(_)),
                "the machine that listens runs dissent {}, and this one {VERSION}; use one release",
                beat.version
            );
            self.taken.entry(beat.machine.clone()).or_default();
            self.others.insert(beat.machine.clone(), (beat, Instant::now()));
        } else if tag == PARCEL
            && let Ok(parcel) = postcard::from_bytes::<Parcel>(message)
        {
            *self.taken.entry(parcel.machine.clone()).or_default() += message.len() as u64;
            let counter = self.unpack(&parcel.lane, parcel.content, court)?;
            self.tally.add(&["machines", &parcel.machine, counter], 1);
        }
        Ok(())
    }

    /// Gives the name under which it counts.
    fn unpack(&mut self, lane: &str, content: Content, court: &Court) -> Result<&'static str> {
        Ok(match (self.corpora.get_mut(lane), content) {
            (Some(corpus), Content::Entry(text)) if (corpus.opens)(&text) => {
                corpus.folder.put(text.as_bytes())?;
                "entries"
            }
            (Some(_), Content::Finding { id, files }) => {
                self.passed.insert(id.clone());
                court.submit(lane, Matter::Shared { id, files });
                "findings"
            }
            _ => "unusable",
        })
    }

    /// Sends what is new here, findings first.
    pub(super) fn give(&mut self, broker: &mut Broker, summary: &Summary) -> Result<()> {
        if Instant::now() >= self.next_scan {
            self.scan()?;
        }
        for found in summary.findings.iter().filter(|found| found.settled && !found.flaky) {
            if self.may_send() && self.passed.insert(found.finding.id.clone()) {
                let (id, files) = (found.finding.id.clone(), store::read_folder(&found.path)?);
                self.send(broker, &found.finding.dispute.lane, Content::Finding { id, files })?;
            }
        }
        while self.may_send()
            && let Some((lane, path)) = self.unsent_entries.pop_front()
        {
            self.send(broker, lane, Content::Entry(files::read_text(&path)?))?;
        }
        if Instant::now() >= self.next_beat { self.beat(broker, summary, false) } else { Ok(()) }
    }

    pub(super) fn scan(&mut self) -> Result<()> {
        for (&lane, corpus) in &mut self.corpora {
            self.unsent_entries
                .extend(corpus.folder.arrivals()?.into_iter().map(|path| (lane, path)));
        }
        self.next_scan = Instant::now() + SCAN_INTERVAL;
        Ok(())
    }

    pub(super) fn beat(
        &mut self,
        broker: &mut Broker,
        summary: &Summary,
        has_left: bool,
    ) -> Result<()> {
        let lanes = summary.tally.children(&["lanes"]);
        let beat = Beat {
            machine: self.machine.clone(),
            version: VERSION.into(),
            cases: lanes.map(|(_, lane)| lane.get(&["cases"])).sum(),
            has_left,
            taken: self.taken.clone(),
        };
        self.next_beat = Instant::now() + BEAT_INTERVAL;
        broker.broadcast(BEAT, &serde_json::to_vec(&beat)?)
    }

    fn send(&mut self, broker: &mut Broker, lane: &str, content: Content) -> Result<()> {
        let parcel = Parcel { machine: self.machine.clone(), lane: lane.into(), content };
        let message = postcard::to_stdvec(&parcel)?;
        self.sent += message.len() as u64;
        broker.broadcast(PARCEL, &message)
    }

    /// For each machine that is still there, the bytes that it has yet to take, once it knows of this one.
    fn on_their_way(&self) -> impl Iterator<Item = Option<u64>> {
        let present = self
            .others
            .values()
            .filter(|(beat, heard)| !beat.has_left && heard.elapsed() < SILENCE);
        present.map(|(beat, _)| Some(self.sent.saturating_sub(*beat.taken.get(&self.machine)?)))
    }

    fn may_send(&self) -> bool {
        matches!(self.link, Link::Listen(_))
            || self.on_their_way().flatten().any(|bytes| bytes < WINDOW)
    }

    /// Whether, after [`Self::give`], nothing is left that another machine could still take.
    pub(super) fn has_delivered(&self) -> bool {
        self.on_their_way().all(|bytes| bytes == Some(0))
    }

    pub(super) fn tally(&self) -> Tally {
        let mut tally = self.tally.clone();
        for (machine, (beat, heard)) in &self.others {
            tally.set(&["machines", machine, "cases"], beat.cases);
            let is_lost = !beat.has_left && heard.elapsed() >= SILENCE;
            tally.set(&["machines", machine, "lost"], is_lost.into());
        }
        tally
    }
}
