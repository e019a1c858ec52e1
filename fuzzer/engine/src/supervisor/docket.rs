//! The record of a campaign's findings and suspects, which it keeps in step with the disk.

use super::outcome::{Accounts, Death, Found, Hearing, Stored, StoredStatus, Unconfirmed};
use super::suspects::SuspectFile;
use crate::{OutFolder, interrupt};
use anyhow::{Context, Result};
use dissent_devnet::loopback;
use dissent_oracle::store::{self, Files, Heading, Origin, Origins};
use dissent_oracle::{Confirmed, Export, Finding, Judge, NotChecked, Reason, Results};
use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub enum Job {
    /// The file of a suspect.
    Confirm { path: PathBuf, is_inherited: bool },
    /// The folder of a stored finding.
    Recheck(PathBuf),
    /// A finding from another machine. It is stored, and then treated as an earlier one.
    Adopt { id: String, files: Files },
}

/// How much longer confirming may go on.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    #[default]
    None,
    /// The campaign's time is over. What an earlier run left undone is still done in full.
    Late,
    CalledOff,
}

/// Where a finding is kept.
#[derive(Clone)]
pub(super) struct Slot {
    pub(super) id: String,
    pub(super) folder: PathBuf,
    pub(super) origins: Origins,
}

pub(super) struct Record {
    pub(super) out: OutFolder,
    /// Each with its lane. Stored findings come first, so their ids are known before any suspect's turn.
    pub(super) jobs: VecDeque<(String, Job)>,
    pub(super) is_working: bool,
    pub(super) is_closed: bool,
    pub(super) urgency: Urgency,
    pub(super) hearing: Option<Hearing>,
    pub(super) error: Option<anyhow::Error>,
    pub(super) found: BTreeMap<String, Found>,
    pub(super) accounts: Accounts,
    /// What turned up outside the workers' reports.
    pub(super) results: Results,
    /// Of every finding on disk, by id.
    slots: BTreeMap<String, Slot>,
    /// The id that a stored finding's replay gives now, with its own.
    aliases: BTreeMap<String, String>,
}

/// The record, as the supervisor and the thread that confirms share it.
#[derive(Clone)]
pub struct Docket(Arc<Mutex<Record>>);

impl Docket {
    pub(super) fn new(out: OutFolder) -> Self {
        let (jobs, is_working, is_closed, urgency, hearing, error) = Default::default();
        let (found, accounts, results, slots, aliases) = Default::default();
        Self(Arc::new(Mutex::new(Record {
            out,
            jobs,
            is_working,
            is_closed,
            urgency,
            hearing,
            error,
            found,
            accounts,
            results,
            slots,
            aliases,
        })))
    }

    pub(super) fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For noting what clients did. It fails once dissent may itself have killed them.
    pub(super) fn conclude(&self) -> Result<MutexGuard<'_, Record>> {
        let record = self.record();
        interrupt::check()?;
        loopback::check()?;
        Ok(record)
    }
}

impl Record {
    /// The id under which a finding is kept, or would be.
    pub(super) fn own_id(&self, finding: &Finding) -> String {
        // An id of version 1 can stand for several of today's. Once a replay says which, that holds.
        let is_replayed = |id: &String| self.aliases.values().any(|own| own == id);
        let stored = || finding.ids().find(|id| self.slots.contains_key(id) && !is_replayed(id));
        self.aliases.get(&finding.id).cloned().or_else(stored).unwrap_or_else(|| finding.id.clone())
    }

    /// From now on, sightings of `replayed` count as the stored finding.
    pub(super) fn alias(&mut self, replayed: &str, own: &str) {
        if replayed == own || !self.slots.contains_key(replayed) {
            self.aliases.entry(replayed.into()).or_insert_with(|| own.into());
        }
    }

    /// Nothing is to be learned from another sighting.
    pub(super) fn has_repeated(&self, id: &str) -> bool {
        let has_repeated = |found: &Found| found.frequency.is_none_or(|it| it.shown > 1);
        self.found.get(id).is_some_and(|found| !found.flaky && has_repeated(found))
    }

    pub(super) fn is_on_disk(&self, id: &str) -> bool {
        self.slots.contains_key(id)
    }

    /// Whether a finding is listed already, or waits for its turn.
    pub(super) fn has_met(&self, finding: &Finding) -> bool {
        self.found.contains_key(&self.own_id(finding))
            || self.accounts.suspects.values().any(|suspect| suspect.finding.id == finding.id)
    }

    /// For a sighting with this origin.
    pub(super) fn slot(&self, finding: &Finding, origin: &Origin) -> Slot {
        let id = self.own_id(finding);
        let Some(slot) = self.slots.get(&id) else {
            let folder = store::new_folder(&self.out.findings(), &id);
            return Slot { id, folder, origins: Origins { first: origin.clone(), later: None } };
        };
        let origins = Origins { first: slot.origins.first.clone(), later: Some(origin.clone()) };
        Slot { origins, ..slot.clone() }
    }

    pub(super) fn add_stored(&mut self, heading: &Heading, folder: &Path, why: NotChecked) {
        let (finding, id) = (heading.finding.clone(), heading.finding.id.clone());
        let slot = Slot { id: id.clone(), folder: folder.into(), origins: heading.origins() };
        self.slots.entry(id).or_insert(slot);
        let stored = Stored { finding, status: StoredStatus::Unchecked(why) };
        self.accounts.stored.insert(folder.into(), stored);
    }

    /// Its file has been set aside.
    pub(super) fn forget_stored(&mut self, folder: &Path) {
        self.accounts.stored.remove(folder);
        self.slots.retain(|_, slot| slot.folder != folder);
    }

    pub(super) fn set_status(&mut self, folder: &Path, status: StoredStatus) {
        if let Some(stored) = self.accounts.stored.get_mut(folder) {
            stored.status = status;
        }
    }

    pub(super) fn list<J: Judge>(&mut self, slot: &Slot, confirmed: &Confirmed<J>, settled: bool) {
        let found = Found {
            finding: Finding { id: slot.id.clone(), ..confirmed.finding.clone() },
            flaky: confirmed.flaky,
            frequency: confirmed.frequency,
            settled,
            first_seen_s: slot.origins.first.first_seen_s,
            path: slot.folder.clone(),
        };
        self.found.insert(slot.id.clone(), found);
    }

    /// Saves a finding under its slot's id, and lists it.
    pub(super) fn save<J: Judge>(
        &mut self,
        slot: &Slot,
        confirmed: &Confirmed<J>,
        exports: &[Export],
        settled: bool,
    ) -> Result<()> {
        let mut kept = confirmed.clone();
        kept.finding.id.clone_from(&slot.id);
        store::save(&slot.folder, &kept, &slot.origins, exports)?;
        self.slots.insert(slot.id.clone(), slot.clone());
        self.list(slot, confirmed, settled);
        if let Some(stored) = self.accounts.stored.get_mut(&slot.folder)
            && !matches!(stored.status, StoredStatus::Repeats(_))
        {
            stored.status = StoredStatus::SeenAgain;
        }
        Ok(())
    }

    pub(super) fn withdraw(&mut self, slot: &Slot) -> Result<()> {
        self.found.remove(&slot.id);
        self.slots.remove(&slot.id);
        store::remove(&slot.folder)
    }

    /// It is on disk before it waits for its turn, so that nothing can lose it.
    pub(super) fn add_suspect(&mut self, file: &SuspectFile, finding: Finding) -> Result<()> {
        if !self.has_repeated(&self.own_id(&finding)) {
            let path = file.save(&self.out.suspects(), &finding.id)?;
            let suspect = Unconfirmed { finding, why: NotChecked::Interrupted };
            if self.accounts.suspects.insert(path.clone(), suspect).is_none() {
                self.jobs
                    .push_back((file.lane.clone(), Job::Confirm { path, is_inherited: false }));
            }
        }
        Ok(())
    }

    pub(super) fn keep_suspect(&mut self, path: &Path, why: NotChecked) {
        if let Some(suspect) = self.accounts.suspects.get_mut(path) {
            suspect.why = why;
        }
    }

    pub(super) fn remove_suspect(&mut self, path: &Path) -> Result<()> {
        self.accounts.suspects.remove(path);
        // A damaged one has been moved already.
        let removed = if path.exists() { fs::remove_file(path) } else { Ok(()) };
        removed.with_context(|| format!("cannot remove {}", path.display()))
    }

    /// It counts as an inconclusive input of the client.
    pub(super) fn add_death(&mut self, lane: &str, client: Option<&str>, reason: Reason) {
        if let Some(client) = client {
            let inputs = &mut self.results.clients.entry(client.into()).or_default().inputs;
            *inputs.inconclusive.entry(reason).or_default() += 1;
        }
        let death = Death { lane: lane.into(), client: client.map(Into::into), reason };
        *self.accounts.deaths.entry(death).or_default() += 1;
    }
}
