//! What triage knows of a campaign's findings and candidates, kept in step with the disk.

use super::candidates::{CandidateFile, FindingOnly};
use crate::OutFolder;
use crate::corpus::JsonFolder;
use crate::supervisor::summary::{
    Found, InconclusiveDeath, RecheckedFinding, StoredStatus, TriageStatus, TriageSummary,
    Unconfirmed,
};
use anyhow::{Context, Result};
use dissent_oracle::store::{self, FindingHeader, FolderContent, Origin, Origins};
use dissent_oracle::{
    BLOCK_VALIDITY, CRASH, Check, Export, FORGED_BLOCK, Finding, INVALID_BLOCK_IMPORTED,
    InconclusiveReason, Misses, NotChecked, Property, Reproducer, Results, TriagedFinding,
    VALID_BLOCK_REJECTED,
};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

const SEVERE_PROPERTIES: [Property; 5] =
    [CRASH, BLOCK_VALIDITY, FORGED_BLOCK, VALID_BLOCK_REJECTED, INVALID_BLOCK_IMPORTED];
/// A diagnosis gives their findings a cause of its own.
const SEVERE_CHECKS: [Check; 4] =
    [Check::Execution, Check::Import, Check::ValidChains, Check::StateTransition];

pub enum TriageJob {
    /// The file of a candidate. It has `misses` once it has given way.
    Confirm { path: PathBuf, is_resumed: bool, misses: Option<Misses> },
    /// The folder of a stored finding.
    Recheck(PathBuf),
    /// The finding with this id, whose shrinking has been put off.
    Shrink(String),
    /// A finding from another machine. It is stored, and then treated as an earlier one.
    Import { id: String, files: FolderContent },
}

/// Which jobs go ahead of further sightings and of shrinking minor findings, and in which order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    Stored,
    /// It would stop a node or split the chain.
    Severe,
    Other,
    /// It takes longest to show again.
    Timeout,
}

impl Urgency {
    pub(crate) fn of(Finding { mismatch, check, .. }: &Finding) -> Self {
        let is_severe = SEVERE_PROPERTIES.iter().any(|it| mismatch.cause.is(it))
            || check.is_some_and(|check| SEVERE_CHECKS.contains(&check));
        match (mismatch.cause.is_timeout, is_severe) {
            (true, _) => Self::Timeout,
            (false, true) => Self::Severe,
            (false, false) => Self::Other,
        }
    }

    /// A steady flow of minor differences must not leave a severe finding at its full size.
    pub(crate) fn of_shrinking(finding: &Finding) -> Option<(Self, bool)> {
        (Self::of(finding) == Self::Severe).then_some((Self::Severe, true))
    }
}

/// Which work triage has to cut short.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cutoff {
    #[default]
    None,
    /// The campaign's time is over. What an earlier run left undone is still done in full.
    TimeUp,
    /// Nothing more is confirmed or shrunk.
    Cancelled,
}

/// Where a finding is kept.
#[derive(Clone)]
pub(crate) struct FindingSlot {
    pub(crate) id: String,
    pub(crate) folder: PathBuf,
    pub(crate) origins: Origins,
}

#[derive(Default)]
pub(crate) struct TriageState {
    pub(crate) out: OutFolder,
    /// Each with its lane. Stored findings come first, so their ids are known before any candidate's turn.
    pub(crate) jobs: VecDeque<(String, TriageJob)>,
    pub(crate) is_working: bool,
    pub(crate) is_closed: bool,
    pub(crate) cutoff: Cutoff,
    pub(crate) status: Option<TriageStatus>,
    pub(crate) error: Option<anyhow::Error>,
    pub(crate) found: BTreeMap<String, Found>,
    pub(crate) summary: TriageSummary,
    /// What turned up outside the workers' reports.
    pub(crate) results: Results,
    /// Of every finding on disk, by id.
    pub(crate) slots: BTreeMap<String, FindingSlot>,
    /// The id that a stored finding's replay gives now, with its own.
    aliases: BTreeMap<String, String>,
    /// The ids of the candidates that have had a turn.
    tried: BTreeSet<String>,
}

impl TriageState {
    /// Accounts for what earlier runs left, and queues what this one can decide.
    pub(crate) fn resume(out: OutFolder, is_running: impl Fn(&str) -> bool) -> Result<Self> {
        let mut state = Self { out, ..Self::default() };
        let why = |lane: &str| {
            if is_running(lane) { NotChecked::Interrupted } else { NotChecked::LaneNotRunning }
        };
        for (header, folder) in store::resume(&state.out.findings())? {
            state.add_stored(&header, &folder, why(&header.lane));
            state.queue(&header.lane, TriageJob::Recheck(folder));
        }
        for path in JsonFolder::new(state.out.candidates()).new_files()? {
            let Some((file, candidate)) = CandidateFile::read(&path)? else { continue };
            let (lane, FindingOnly { finding }) = (file.lane, candidate);
            state.summary.candidates.insert(path.clone(), Unconfirmed { finding, why: why(&lane) });
            state.queue(&lane, TriageJob::Confirm { path, is_resumed: true, misses: None });
        }
        state.jobs.retain(|(lane, _)| is_running(lane));
        Ok(state)
    }

    pub(crate) fn queue(&mut self, lane: &str, job: TriageJob) {
        self.jobs.push_back((lane.into(), job));
    }

    pub(crate) fn next_job(&mut self) -> Option<(String, TriageJob)> {
        (self.is_working, self.status) = (!self.jobs.is_empty(), None);
        let (lane, job) = self.jobs.remove(self.most_urgent_job().map_or(0, |(_, at)| at))?;
        if let TriageJob::Confirm { path, .. } = &job {
            self.tried.extend(self.summary.candidates.get(path).map(|it| it.finding.id.clone()));
        }
        Some((lane, job))
    }

    /// With whether it has given way, and its place in the queue. Each id goes ahead of the rest only once,
    /// so that those get their turn.
    pub(crate) fn most_urgent_job(&self) -> Option<((Urgency, bool), usize)> {
        let urgency = |job: &TriageJob| match job {
            TriageJob::Confirm { path, misses, .. } => {
                let finding = &self.summary.candidates.get(path)?.finding;
                let is_urgent = misses.is_some() || !self.tried.contains(&finding.id);
                is_urgent.then(|| (Urgency::of(finding), misses.is_some()))
            }
            TriageJob::Shrink(id) => Urgency::of_shrinking(&self.found.get(id)?.finding),
            TriageJob::Recheck(_) | TriageJob::Import { .. } => Some((Urgency::Stored, false)),
        };
        self.jobs.iter().enumerate().filter_map(|(at, (_, job))| Some((urgency(job)?, at))).min()
    }

    /// The id under which a finding is kept, or would be.
    pub(crate) fn stored_id(&self, finding: &Finding) -> String {
        // An id of version 1 can stand for several of today's. Once a replay says which, that holds.
        let is_replayed = |id: &String| self.aliases.values().any(|own| own == id);
        let stored = || finding.ids().find(|id| self.slots.contains_key(id) && !is_replayed(id));
        self.aliases.get(&finding.id).cloned().or_else(stored).unwrap_or_else(|| finding.id.clone())
    }

    /// From now on, sightings of `replayed` count as the stored finding.
    pub(crate) fn alias(&mut self, replayed: &str, own: &str) {
        if replayed == own || !self.slots.contains_key(replayed) {
            self.aliases.entry(replayed.into()).or_insert_with(|| own.into());
        }
    }

    /// Nothing is to be learned from another sighting.
    pub(crate) fn has_repeated(&self, id: &str) -> bool {
        self.found.get(id).is_some_and(Found::has_repeated)
    }

    /// Whether a finding is listed already, or waits for its turn.
    pub(crate) fn is_listed_or_queued(&self, finding: &Finding) -> bool {
        self.found.contains_key(&self.stored_id(finding))
            || self.summary.candidates.values().any(|candidate| candidate.finding.id == finding.id)
    }

    /// For a sighting with this origin.
    pub(crate) fn slot(&self, finding: &Finding, origin: &Origin) -> FindingSlot {
        let id = self.stored_id(finding);
        let Some(slot) = self.slots.get(&id) else {
            let folder = store::new_folder(&self.out.findings(), &id);
            let origins = Origins { first: origin.clone(), later: None };
            return FindingSlot { id, folder, origins };
        };
        let origins = Origins { first: slot.origins.first.clone(), later: Some(origin.clone()) };
        FindingSlot { origins, ..slot.clone() }
    }

    pub(crate) fn add_stored(&mut self, header: &FindingHeader, folder: &Path, why: NotChecked) {
        let (finding, id) = (header.finding.clone(), header.finding.id.clone());
        let slot = FindingSlot { id: id.clone(), folder: folder.into(), origins: header.origins() };
        self.slots.entry(id).or_insert(slot);
        let stored = RecheckedFinding { finding, status: StoredStatus::Unchecked(why) };
        self.summary.stored.insert(folder.into(), stored);
    }

    /// Its file has been set aside.
    pub(crate) fn forget_stored(&mut self, folder: &Path) {
        self.summary.stored.remove(folder);
        self.slots.retain(|_, slot| slot.folder != folder);
    }

    /// Lists a finding as one of this run.
    pub(crate) fn list<R: Reproducer>(
        &mut self,
        slot: &FindingSlot,
        confirmed: &TriagedFinding<R>,
        is_final: bool,
    ) {
        let found = Found {
            finding: Finding { id: slot.id.clone(), ..confirmed.finding.clone() },
            flaky: confirmed.flaky,
            frequency: confirmed.frequency,
            is_final,
            first_seen_s: slot.origins.first.first_seen_s,
            path: slot.folder.clone(),
        };
        self.found.insert(slot.id.clone(), found);
    }

    /// Saves a finding under its slot's id, and lists it.
    pub(crate) fn save<R: Reproducer>(
        &mut self,
        slot: &FindingSlot,
        confirmed: &TriagedFinding<R>,
        exports: &[Export],
        is_final: bool,
    ) -> Result<()> {
        let mut kept = confirmed.clone();
        kept.finding.id.clone_from(&slot.id);
        store::save(&slot.folder, &kept, &slot.origins, exports)?;
        self.slots.insert(slot.id.clone(), slot.clone());
        self.list(slot, confirmed, is_final);
        if let Some(stored) = self.summary.stored.get_mut(&slot.folder)
            && !matches!(stored.status, StoredStatus::Repeats(_))
        {
            stored.status = StoredStatus::SeenAgain;
        }
        Ok(())
    }

    pub(crate) fn remove_finding(&mut self, slot: &FindingSlot) -> Result<()> {
        self.found.remove(&slot.id);
        self.slots.remove(&slot.id);
        store::remove(&slot.folder)
    }

    /// It is on disk before it waits for its turn, so that nothing can lose it.
    pub(crate) fn add_candidate(&mut self, file: &CandidateFile) -> Result<()> {
        let FindingOnly { finding } = serde_json::from_str(file.candidate.get())?;
        if !self.has_repeated(&self.stored_id(&finding)) {
            let path = file.save(&self.out.candidates(), &finding.id)?;
            let candidate = Unconfirmed { finding, why: NotChecked::Interrupted };
            if self.summary.candidates.insert(path.clone(), candidate).is_none() {
                let job = TriageJob::Confirm { path, is_resumed: false, misses: None };
                self.queue(&file.lane, job);
            }
        }
        Ok(())
    }

    pub(crate) fn keep_candidate(&mut self, path: &Path, why: NotChecked) {
        if let Some(candidate) = self.summary.candidates.get_mut(path) {
            candidate.why = why;
        }
    }

    pub(crate) fn remove_candidate(&mut self, path: &Path) -> Result<()> {
        self.summary.candidates.remove(path);
        // A damaged one has been moved already.
        let removed = if path.exists() { fs::remove_file(path) } else { Ok(()) };
        removed.with_context(|| format!("cannot remove {}", path.display()))
    }

    /// It counts as an inconclusive input of the client.
    pub(crate) fn add_death(
        &mut self,
        lane: &str,
        client: Option<&str>,
        reason: InconclusiveReason,
    ) {
        if let Some(client) = client {
            let inputs = &mut self.results.clients.entry(client.into()).or_default().inputs;
            *inputs.inconclusive.entry(reason).or_default() += 1;
        }
        let death = InconclusiveDeath { lane: lane.into(), client: client.map(Into::into), reason };
        *self.summary.deaths.entry(death).or_default() += 1;
    }
}
