//! Confirms, shrinks and stores findings, on a thread of its own so that no worker waits for it.

use super::docket::{Docket, Job, Urgency};
use super::outcome::Unconfirmed;
use super::suspects::SuspectFile;
use super::{Campaign, Session, Summary};
use crate::interrupt;
use crate::keeper::TICK;
use crate::protocol::Casualty;
use anyhow::Result;
use dissent_devnet::loopback;
use dissent_oracle::resume::{self, SkippedFile};
use dissent_oracle::store::{self, Origin};
use dissent_oracle::{Dispute, Facts, Judgement, NotChecked, Reason, Rules, Source};
use serde_json::value::{RawValue, to_raw_value};
use std::collections::BTreeMap;
use std::thread::{self, JoinHandle};
use std::time::Instant;

/// What workers and other machines hand in.
pub(super) enum Matter {
    Suspect(Box<RawValue>),
    Casualty(Casualty),
    /// A worker died with no client to blame.
    WorkerDeath(Reason),
    Skipped(SkippedFile),
    /// A finding from another machine.
    Shared {
        id: String,
        files: store::Files,
    },
}

#[derive(Clone)]
struct Lane {
    /// Of what it sees, but for the time.
    origin: Origin,
    input_as_json: fn(&[u8]) -> Result<Box<RawValue>>,
}

impl Lane {
    fn origin(&self, started: Instant) -> Origin {
        Origin { first_seen_s: started.elapsed().as_secs_f64(), ..self.origin.clone() }
    }
}

pub(super) struct Court {
    docket: Docket,
    lanes: BTreeMap<&'static str, Lane>,
    rules: Rules,
    started: Instant,
    thread: JoinHandle<()>,
}

impl Court {
    /// Takes the lanes' judges, and starts on the findings and suspects that are already in the folder.
    pub(super) fn open(campaign: &mut Campaign, started: Instant) -> Result<Self> {
        let (docket, mut lanes, mut judges) =
            (Docket::new(campaign.out.clone()), BTreeMap::new(), Vec::new());
        for plan in campaign.lanes.drain(..) {
            let (clients, limits, seed) = (plan.clients, campaign.limits, campaign.seed);
            let origin = Origin { clients, limits, seed, first_seen_s: 0.0 };
            let lane = Lane { origin, input_as_json: plan.input_as_json };
            judges.push((plan.name, lane.clone(), plan.judge));
            lanes.insert(plan.name, lane);
        }
        inherit(&docket, |lane| lanes.contains_key(lane))?;
        let own = docket.clone();
        let thread = thread::spawn(move || {
            let sessions = judges.into_iter().map(|(name, lane, judge)| (name, (lane, judge())));
            work(&own, sessions.collect(), started);
        });
        Ok(Self { docket, lanes, rules: campaign.rules.clone(), started, thread })
    }

    /// An error shows in [`Self::error`].
    pub(super) fn submit(&self, lane: &str, matter: Matter) {
        if let Err(error) = self.take_in(lane, matter) {
            self.docket.record().error.get_or_insert(error);
        }
    }

    fn take_in(&self, name: &str, matter: Matter) -> Result<()> {
        let (Some(lane), mut record) = (self.lanes.get(name), self.docket.record()) else {
            return Ok(());
        };
        let (source, suspect) = match matter {
            Matter::Suspect(suspect) => (Source::Lane, suspect),
            Matter::Casualty(Casualty { kind, source, client, words, input }) => {
                match self.rules.judge(Dispute::failure(kind, name, &client, words, Facts::new())) {
                    Judgement::Found(finding) if record.results.sight(&finding) => {
                        let parts = [
                            ("finding", to_raw_value(&finding)?),
                            ("input", (lane.input_as_json)(&input)?),
                            ("history", to_raw_value(&[(); 0])?),
                        ];
                        (source, to_raw_value(&BTreeMap::from(parts))?)
                    }
                    Judgement::Known(known) => {
                        record.results.count_known(&known);
                        return Ok(());
                    }
                    _ => return Ok(()),
                }
            }
            Matter::WorkerDeath(reason) => {
                record.add_death(name, None, reason);
                return Ok(());
            }
            Matter::Skipped(file) => {
                record.accounts.skipped_files.insert(file);
                return Ok(());
            }
            Matter::Shared { id, files } => {
                record.jobs.push_back((name.into(), Job::Adopt { id, files }));
                return Ok(());
            }
        };
        let file =
            SuspectFile { lane: name.into(), origin: lane.origin(self.started), source, suspect };
        record.add_suspect(&file, file.finding()?)
    }

    pub(super) fn is_busy(&self) -> bool {
        let record = self.docket.record();
        (record.is_working || !record.jobs.is_empty()) && !self.thread.is_finished()
    }

    pub(super) fn urge(&self, urgency: Urgency) {
        let mut record = self.docket.record();
        record.urgency = record.urgency.max(urgency);
    }

    pub(super) fn error(&self) -> Option<anyhow::Error> {
        let panicked = || {
            let has_panicked = self.thread.is_finished() && interrupt::caught().is_none();
            has_panicked.then(|| {
                anyhow::anyhow!("confirming a finding panicked, which is a bug in dissent")
            })
        };
        self.docket.record().error.take().or_else(panicked)
    }

    /// Replaces the summary's findings and results with those of confirming.
    pub(super) fn report(&self, summary: &mut Summary) {
        let mut record = self.docket.record();
        record.accounts.skipped_files.extend(resume::take_skipped());
        summary.findings = record.found.values().cloned().collect();
        summary
            .findings
            .sort_by(|first, second| first.first_seen_s.total_cmp(&second.first_seen_s));
        summary.accounts.clone_from(&record.accounts);
        summary.results.clone_from(&record.results);
        summary.hearing.clone_from(&record.hearing);
    }

    /// After a signal, it does not wait for the job in hand, which is on disk for the next run.
    pub(super) fn close(self) {
        self.docket.record().is_closed = true;
        while interrupt::caught().is_none() && !self.thread.is_finished() {
            thread::sleep(TICK);
        }
        if interrupt::caught().is_some() {
            interrupt::abandon(self.thread);
        }
    }
}

/// Accounts for what earlier runs left, and queues what this one can decide.
pub(super) fn inherit(docket: &Docket, is_running: impl Fn(&str) -> bool) -> Result<()> {
    let mut record = docket.record();
    let why = |lane: &str| {
        if is_running(lane) { NotChecked::Interrupted } else { NotChecked::LaneNotRunning }
    };
    for (heading, folder) in store::resume(&record.out.findings())? {
        record.add_stored(&heading, &folder, why(&heading.lane));
        record.jobs.push_back((heading.lane, Job::Recheck(folder)));
    }
    for (lane, finding, path) in SuspectFile::resume(&record.out.suspects())? {
        record.accounts.suspects.insert(path.clone(), Unconfirmed { finding, why: why(&lane) });
        record.jobs.push_back((lane, Job::Confirm { path, is_inherited: true }));
    }
    record.jobs.retain(|(lane, _)| is_running(lane));
    Ok(())
}

fn work(docket: &Docket, mut sessions: BTreeMap<&str, (Lane, Box<dyn Session>)>, started: Instant) {
    loop {
        let mut record = docket.record();
        if record.is_closed || interrupt::caught().is_some() {
            return;
        }
        let next = record.jobs.pop_front();
        (record.is_working, record.hearing) = (next.is_some(), None);
        drop(record);
        let Some((name, job)) = next else {
            thread::sleep(TICK);
            continue;
        };
        if let Some((lane, session)) = sessions.get_mut(name.as_str())
            && let Err(error) =
                loopback::unless_stopped(session.hear(job, &lane.origin(started), docket))
            && interrupt::caught().is_none()
        {
            docket.record().error.get_or_insert(error);
        }
    }
}
