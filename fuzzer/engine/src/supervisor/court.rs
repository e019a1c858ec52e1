//! Confirms, shrinks and stores findings, on a thread of its own so that no worker waits for it.

use super::Campaign;
use crate::protocol::Casualty;
use anyhow::{Result, ensure};
use dissent_oracle::store::{self, CASE_FILE, Origin};
use dissent_oracle::{
    Confirmation, Confirmed, Dispute, Facts, Finding, Judge, Judgement, Results, Rules, Suspect,
    confirm_while, files, shrink,
};
use serde_json::value::RawValue;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const SHRINKING_TIME: Duration = Duration::from_secs(60);
/// A suspect that took longer than this not to repeat rests for many times as long before it is tried
/// again. It would otherwise keep every other finding waiting, and the campaign from ending.
const LONG_HEARING: Duration = Duration::from_secs(20);
const REST_PER_HEARING: u32 = 10;

/// A finding that is on disk.
#[derive(Clone, Debug)]
pub struct Found {
    pub finding: Finding,
    pub flaky: bool,
    /// Shrinking is over. Until then, it may yet turn out to be a symptom of another finding.
    pub settled: bool,
    pub first_seen_s: f64,
    pub path: PathBuf,
}

/// The finding that is being worked on.
#[derive(Clone, Debug)]
pub enum Hearing {
    Confirming(String),
    Shrinking { id: String, tries: u64 },
}

pub enum Matter {
    Suspect(Box<RawValue>),
    Casualty(Casualty),
    /// The folder of a finding from an earlier campaign. It is listed again only if it repeats.
    Earlier(PathBuf),
    /// A finding from another machine. It is stored, and then treated as an earlier one.
    Shared {
        id: String,
        files: store::Files,
    },
}

#[derive(Default)]
struct Record {
    found: BTreeMap<String, Found>,
    results: Results,
    pending: usize,
    hearing: Option<Hearing>,
    shrinking_stopped: bool,
    error: Option<anyhow::Error>,
}

/// What a session needs to know and to note.
#[derive(Clone)]
pub struct Docket {
    folder: PathBuf,
    origin: Origin,
    record: Arc<Mutex<Record>>,
}

impl Docket {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_confirmed(&self, id: &str) -> bool {
        self.record().found.get(id).is_some_and(|found| !found.flaky)
    }

    fn list(&self, finding: Finding, flaky: bool, settled: bool, path: PathBuf) {
        let found = Found { finding, flaky, settled, first_seen_s: self.origin.first_seen_s, path };
        self.record().found.insert(found.finding.id.clone(), found);
    }

    fn withdraw(&self, id: &str) -> Result<()> {
        self.record().found.remove(id);
        store::remove(&self.folder, id)
    }
}

/// A lane's judge, with its types hidden.
pub trait Session {
    fn hear(&mut self, matter: Matter, docket: &Docket) -> Result<()>;
}

pub fn session<J: Judge + 'static>(judge: J, rules: Rules) -> Box<dyn Session> {
    Box::new(Sitting { judge, rules, resting: BTreeMap::new() })
}

struct Sitting<J> {
    judge: J,
    rules: Rules,
    /// Flaky findings, each with the end of its rest.
    resting: BTreeMap<String, Instant>,
}

impl<J: Judge> Session for Sitting<J> {
    fn hear(&mut self, matter: Matter, docket: &Docket) -> Result<()> {
        let heard = match matter {
            Matter::Suspect(suspect) => {
                self.try_suspect(serde_json::from_str(suspect.get())?, docket)
            }
            Matter::Casualty(Casualty { kind, client, words, input }) => {
                let judgement =
                    self.rules.judge(Dispute::failure(kind, J::LANE, &client, words, Facts::new()));
                let finding = match judgement {
                    Judgement::Found(finding) if docket.record().results.sight(&finding) => {
                        *finding
                    }
                    Judgement::Known(known) => {
                        docket.record().results.count_known(&known);
                        return Ok(());
                    }
                    _ => return Ok(()),
                };
                self.try_suspect(
                    Suspect { finding, input: postcard::from_bytes(&input)?, history: Vec::new() },
                    docket,
                )
            }
            Matter::Earlier(folder) => self.retry(folder, docket),
            Matter::Shared { id, files } => match store::adopt::<J>(&docket.folder, &id, &files)? {
                Some(folder) => self.retry(folder, docket),
                None => Ok(()),
            },
        };
        // Let its processes go while there is nothing to hear.
        self.judge.refresh();
        heard
    }
}

impl<J: Judge> Sitting<J> {
    /// Goes on shrinking a finding that the end of its campaign cut short.
    fn retry(&mut self, folder: PathBuf, docket: &Docket) -> Result<()> {
        let (file, id) = (folder.join(CASE_FILE), folder.file_name().unwrap_or_default());
        docket.record().hearing = Some(Hearing::Confirming(id.display().to_string()));
        let Some(finding) = store::replay(&mut self.judge, &file)?.findings.into_iter().next()
        else {
            return Ok(());
        };
        rule_out_the_disk(&finding)?;
        let stored: Confirmed<J> = store::read(&file)?;
        // One more sighting need not confirm it: the faults lane asks for several in a row.
        if stored.flaky {
            let history = if stored.sequence.len() > 1 { stored.sequence } else { Vec::new() };
            return self.try_suspect(Suspect { finding, input: stored.input, history }, docket);
        }
        let goes_on = stored.can_shrink() && stored.finding.id == finding.id;
        docket.list(finding, false, !goes_on, folder);
        if !goes_on {
            return Ok(());
        }
        let origin = store::read::<store::Heading>(&file)?.origin;
        self.settle(stored, &Docket { origin, ..docket.clone() })
    }

    fn try_suspect(&mut self, suspect: Suspect<J>, docket: &Docket) -> Result<()> {
        let (suspected, started) = (&suspect.finding.id, Instant::now());
        let is_resting = self.resting.get(suspected).is_some_and(|&until| started < until);
        if is_resting || docket.has_confirmed(suspected) {
            return Ok(());
        }
        docket.record().hearing = Some(Hearing::Confirming(suspected.clone()));
        let has_time = || !docket.record().shrinking_stopped;
        let confirmed = match confirm_while(&mut self.judge, suspect, &has_time)? {
            Confirmation::Stands(confirmed) => *confirmed,
            Confirmation::Known(deviations) => {
                docket.record().results.count_known(&deviations);
                return Ok(());
            }
        };
        rule_out_the_disk(&confirmed.finding)?;
        let (id, hearing) = (confirmed.finding.id.clone(), started.elapsed());
        if confirmed.flaky && hearing > LONG_HEARING {
            self.resting.insert(id.clone(), Instant::now() + hearing * REST_PER_HEARING);
        }
        if docket.has_confirmed(&id) || confirmed.flaky && docket.folder.join(&id).exists() {
            return Ok(());
        }
        // It is saved before it is shrunk, so that nothing can lose it in between.
        let path = store::save(&docket.folder, &confirmed, &docket.origin, &[])?;
        docket.list(confirmed.finding.clone(), confirmed.flaky, confirmed.flaky, path);
        if confirmed.flaky { Ok(()) } else { self.settle(confirmed, docket) }
    }

    fn settle(&mut self, confirmed: Confirmed<J>, docket: &Docket) -> Result<()> {
        let (id, started) = (confirmed.finding.id.clone(), Instant::now());
        let tries = Cell::new(0);
        let small = shrink(&mut self.judge, confirmed, || {
            let (mut record, tries) = (docket.record(), tries.replace(tries.get() + 1));
            record.hearing = Some(Hearing::Shrinking { id: id.clone(), tries });
            started.elapsed() < SHRINKING_TIME && !record.shrinking_stopped
        })?;
        rule_out_the_disk(&small.finding)?;
        let was_symptom = small.finding.id != id;
        if !was_symptom || !docket.has_confirmed(&small.finding.id) {
            let exports = self.judge.exports(&small.input, &small.finding)?;
            let path = store::save(&docket.folder, &small, &docket.origin, &exports)?;
            docket.list(small.finding, false, true, path);
        }
        if was_symptom { docket.withdraw(&id) } else { Ok(()) }
    }
}

fn rule_out_the_disk(finding: &Finding) -> Result<()> {
    dissent_devnet::loopback::check()?;
    ensure!(
        !finding.dispute.blames_the_disk(),
        "a client ran out of disk space; {}",
        files::FULL_DISK_REMEDY
    );
    Ok(())
}

pub(super) struct Court {
    docket: Docket,
    started: Instant,
    matters: mpsc::Sender<(String, Matter, Duration)>,
    thread: JoinHandle<()>,
}

impl Court {
    /// Takes the lanes' judges, and starts on the findings that are already in the folder.
    pub(super) fn open(campaign: &mut Campaign, started: Instant) -> Result<Self> {
        let origin = Origin {
            clients: BTreeMap::new(),
            limits: campaign.limits,
            seed: campaign.seed,
            first_seen_s: 0.0,
        };
        let docket = Docket { folder: campaign.out.findings(), origin, record: Arc::default() };
        let judges: Vec<_> = campaign.lanes.drain(..).collect();
        let (matters, incoming) = mpsc::channel::<(String, Matter, Duration)>();
        let mut own = docket.clone();
        let thread = thread::spawn(move || {
            let mut sessions: BTreeMap<_, _> = judges
                .into_iter()
                .map(|lane| (lane.name, (lane.clients, (lane.judge)())))
                .collect();
            for (lane, matter, seen) in incoming {
                own.origin.first_seen_s = seen.as_secs_f64();
                let heard = sessions.get_mut(lane.as_str()).map_or(Ok(()), |(clients, session)| {
                    own.origin.clients.clone_from(clients);
                    session.hear(matter, &own)
                });
                let mut record = own.record();
                record.error =
                    record.error.take().or(dissent_devnet::loopback::unless_stopped(heard).err());
                (record.pending, record.hearing) = (record.pending - 1, None);
            }
        });
        let court = Self { docket, started, matters, thread };
        for (heading, folder) in store::list(&court.docket.folder)? {
            court.submit(&heading.lane, Matter::Earlier(folder));
        }
        Ok(court)
    }

    pub(super) fn submit(&self, lane: &str, matter: Matter) {
        self.docket.record().pending += 1;
        self.matters.send((lane.into(), matter, self.started.elapsed())).ok();
    }

    pub(super) fn is_busy(&self) -> bool {
        self.docket.record().pending > 0 && !self.thread.is_finished()
    }

    pub(super) fn hearing(&self) -> Option<Hearing> {
        self.docket.record().hearing.clone()
    }

    pub(super) fn stop_shrinking(&self) {
        self.docket.record().shrinking_stopped = true;
    }

    pub(super) fn error(&self) -> Option<anyhow::Error> {
        let panicked = || {
            self.thread.is_finished().then(|| {
                anyhow::anyhow!("confirming a finding panicked, which is a bug in dissent")
            })
        };
        self.docket.record().error.take().or_else(panicked)
    }

    /// The findings, earliest first, and the known deviations that turned up while confirming.
    pub(super) fn results(&self) -> (Vec<Found>, Results) {
        let record = self.docket.record();
        let mut found: Vec<_> = record.found.values().cloned().collect();
        found.sort_by(|first, second| first.first_seen_s.total_cmp(&second.first_seen_s));
        (found, record.results.clone())
    }

    pub(super) fn close(self) {
        drop(self.matters);
        self.thread.join().ok();
    }
}
