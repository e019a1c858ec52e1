//! Decides one lane's suspects and stored findings, with that lane's judge.

use super::docket::{Docket, Job, Slot, Urgency};
use super::outcome::{Hearing, StoredStatus};
use super::suspects::SuspectFile;
use crate::interrupt;
use anyhow::{Result, ensure};
use dissent_oracle::store::{self, CASE_FILE, FINDING, Heading, Origin};
use dissent_oracle::{
    Confirmation, Confirmed, Finding, Frequency, Judge, Known, NotChecked, Recheck, Rechecked,
    Results, Rules, Source, Suspect, Verdict, bare_name, confirm, files, recheck, resume, shrink,
};
use serde_json::value::to_raw_value;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

const SHRINKING_TIME: Duration = Duration::from_secs(60);
/// A finding that took longer than this not to repeat rests for many times as long before it is tried
/// again. It would otherwise keep every other finding waiting, and the campaign from ending.
const LONG_HEARING: Duration = Duration::from_secs(20);
const REST_PER_HEARING: u32 = 10;

/// A lane's judge, with its types hidden.
pub trait Session {
    /// `origin` is that of anything that the job is the first to see.
    fn hear(&mut self, job: Job, origin: &Origin, docket: &Docket) -> Result<()>;
}

pub fn session<J: Judge + 'static>(judge: J, rules: Rules) -> Box<dyn Session> {
    Box::new(Sitting { judge, rules, resting: BTreeMap::new() })
}

struct Sitting<J> {
    judge: J,
    rules: Rules,
    /// Findings that did not repeat, each with the end of its rest.
    resting: BTreeMap<String, Instant>,
}

impl<J: Judge> Session for Sitting<J> {
    fn hear(&mut self, job: Job, origin: &Origin, docket: &Docket) -> Result<()> {
        let heard = match job {
            Job::Confirm { path, is_inherited } => {
                let until = if is_inherited { Urgency::CalledOff } else { Urgency::Late };
                self.try_suspect(&path, until, origin, docket).or_else(|error| {
                    let mut record = docket.conclude()?;
                    record.keep_suspect(&path, failure(&error));
                    // It would otherwise end every later campaign too.
                    let is_kept = record.accounts.suspects.contains_key(&path);
                    if is_inherited && is_kept { Ok(()) } else { Err(error) }
                })
            }
            Job::Recheck(folder) => self.try_stored(&folder, origin, docket),
            Job::Adopt { id, files } => self.adopt(&id, &files, origin, docket),
        };
        // Let its processes go while there is nothing to hear.
        self.judge.refresh();
        heard
    }
}

impl<J: Judge> Sitting<J> {
    fn try_suspect(
        &mut self,
        path: &Path,
        until: Urgency,
        now: &Origin,
        docket: &Docket,
    ) -> Result<()> {
        let Some((SuspectFile { origin, source, .. }, suspect)) = read_suspect::<J>(path)? else {
            return docket.conclude()?.remove_suspect(path);
        };
        let (suspected, started) = (suspect.finding.clone(), Instant::now());
        {
            let mut record = docket.conclude()?;
            let id = record.own_id(&suspected);
            let is_resting = self.resting.get(&id).is_some_and(|&until| started < until);
            if self.is_accepted(&id, &suspected, &mut record.results)
                || is_resting
                || record.has_repeated(&id)
            {
                return record.remove_suspect(path);
            }
            let has_left =
                |it: &&String| origin.clients != now.clients && !now.clients.contains_key(*it);
            if let Some(absent) = suspected.dissenters.iter().find(has_left) {
                record.keep_suspect(path, NotChecked::DissenterAbsent(absent.clone()));
                return Ok(());
            }
            record.hearing = Some(Hearing::Confirming(id));
        }
        let has_time = || has_time(docket, until);
        let Confirmation { verdict, others } =
            confirm(&mut self.judge, suspect, source, &self.rules, &has_time)?;
        let to_shrink = match verdict {
            Verdict::Stands(confirmed) => {
                if confirmed.finding.dispute.blames_the_disk() {
                    docket.conclude()?.remove_suspect(path)?;
                }
                self.keep(*confirmed, &origin, started.elapsed(), docket)?
            }
            Verdict::Known(known) => {
                docket.conclude()?.results.count_known(&known);
                None
            }
            Verdict::Inconclusive(reason) => {
                let client = suspected.dissenters.first().map(String::as_str);
                docket.conclude()?.add_death(J::LANE, client, reason);
                None
            }
            Verdict::Unfinished => {
                docket.conclude()?.keep_suspect(path, NotChecked::OutOfTime);
                return submit(others, now, docket);
            }
        };
        submit(others, now, docket)?;
        docket.conclude()?.remove_suspect(path)?;
        to_shrink.map_or(Ok(()), |unshrunk| self.settle(unshrunk, docket))
    }

    /// The rules know a finding by the id that it has now, and a baseline may hold its folder's.
    fn is_accepted(&self, id: &str, finding: &Finding, results: &mut Results) -> bool {
        let known = self.rules.accepted.contains(id).then(|| accepted(id, finding));
        known.inspect(|known| results.count_known(known)).is_some()
    }

    /// Saves a finding before it is shrunk, unless a better account of it is there.
    fn keep(
        &mut self,
        confirmed: Confirmed<J>,
        origin: &Origin,
        took: Duration,
        docket: &Docket,
    ) -> Result<Option<Unshrunk<J>>> {
        let mut record = docket.conclude()?;
        rule_out_the_disk(&confirmed.finding)?;
        let slot = record.slot(&confirmed.finding, origin);
        let (is_new, has_repeated) = (!record.is_on_disk(&slot.id), confirmed.has_repeated());
        if !has_repeated && took > LONG_HEARING {
            self.resting.insert(slot.id.clone(), Instant::now() + took * REST_PER_HEARING);
        }
        let is_listed = if has_repeated {
            record.has_repeated(&slot.id)
        } else {
            record.found.contains_key(&slot.id)
        };
        if is_listed || self.is_accepted(&slot.id, &confirmed.finding, &mut record.results) {
            return Ok(None);
        }
        if confirmed.flaky && !is_new {
            record.list(&slot, &confirmed, true);
            return Ok(None);
        }
        record.save(&slot, &confirmed, &[], !has_repeated)?;
        Ok(has_repeated.then_some(Unshrunk { confirmed, slot, is_new }))
    }

    fn settle(&mut self, unshrunk: Unshrunk<J>, docket: &Docket) -> Result<()> {
        let Unshrunk { confirmed, slot, is_new } = unshrunk;
        let (started, tries) = (Instant::now(), Cell::new(0));
        let small = shrink(&mut self.judge, confirmed.clone(), || {
            let tries = tries.replace(tries.get() + 1);
            docket.record().hearing = Some(Hearing::Shrinking { id: slot.id.clone(), tries });
            started.elapsed() < SHRINKING_TIME && has_time(docket, Urgency::Late)
        })?;
        rule_out_the_disk(&small.finding)?;
        let cause = docket.record().slot(&small.finding, slot.origins.of_input());
        if small.finding.id == confirmed.finding.id || cause.id == slot.id {
            return self.save_with_exports(&slot, &small, docket);
        }
        let needs_no_folder = {
            let mut record = docket.conclude()?;
            self.is_accepted(&cause.id, &small.finding, &mut record.results)
                || record.has_repeated(&cause.id)
        };
        if !needs_no_folder {
            self.save_with_exports(&cause, &small, docket)?;
        }
        docket.conclude()?.accounts.symptoms.insert(slot.id.clone(), cause.id);
        if is_new {
            return docket.conclude()?.withdraw(&slot);
        }
        // Its id may be in a baseline or a report by now.
        self.save_with_exports(&slot, &Confirmed { is_shrunk: true, ..confirmed }, docket)
    }

    fn save_with_exports(
        &mut self,
        slot: &Slot,
        confirmed: &Confirmed<J>,
        docket: &Docket,
    ) -> Result<()> {
        let exports = self.judge.exports(&confirmed.input, &confirmed.finding)?;
        docket.conclude()?.save(slot, confirmed, &exports, true)
    }

    fn adopt(
        &mut self,
        id: &str,
        files: &store::Files,
        now: &Origin,
        docket: &Docket,
    ) -> Result<()> {
        let mut record = docket.conclude()?;
        let Some(folder) = store::adopt::<J>(&record.out.findings(), id, files)? else {
            return Ok(());
        };
        record.add_stored(&store::read(&folder.join(CASE_FILE))?, &folder, NotChecked::Interrupted);
        drop(record);
        self.try_stored(&folder, now, docket)
    }

    /// Its file is written again only to shrink it, or once a rare one has repeated.
    fn try_stored(&mut self, folder: &Path, now: &Origin, docket: &Docket) -> Result<()> {
        let file = folder.join(CASE_FILE);
        let Some(stored) = resume::read::<Confirmed<J>>(&file, FINDING)? else {
            docket.conclude()?.forget_stored(folder);
            return Ok(());
        };
        let origins = store::read::<Heading>(&file)?.origins();
        let slot = Slot { id: stored.finding.id.clone(), folder: folder.into(), origins };
        docket.record().hearing = Some(Hearing::Confirming(slot.id.clone()));
        let Recheck { outcome, runs, others } = self.replay(&stored, now, docket);

        let mut record = docket.conclude()?;
        if let Rechecked::Repeats(replayed) = &outcome {
            rule_out_the_disk(replayed)?;
            record.alias(&replayed.id, &slot.id);
        }
        let mut to_shrink = None;
        let status = match (outcome, self.rules.known(&stored.finding)) {
            (Rechecked::NoLongerRepeats, _) => StoredStatus::NoLongerRepeats,
            (Rechecked::Repeats(_), Some(known)) if self.rules.accepted.contains(&slot.id) => {
                StoredStatus::Known(known)
            }
            (Rechecked::Known(known), _) | (Rechecked::Unchecked(_), Some(known)) => {
                StoredStatus::Known(known)
            }
            (Rechecked::Repeats(replayed), _) => {
                let (id, had_repeated) = (replayed.id.clone(), stored.has_repeated());
                let mut confirmed = Confirmed { finding: *replayed, flaky: false, ..stored };
                if !had_repeated {
                    let before = confirmed.frequency.map_or(1, |it| it.runs);
                    confirmed.frequency = Some(Frequency { shown: 2, runs: before + runs });
                }
                let is_due = !had_repeated || confirmed.can_shrink();
                record.list(&slot, &confirmed, !is_due);
                to_shrink = is_due.then_some(Unshrunk { confirmed, slot, is_new: false });
                StoredStatus::Repeats(id)
            }
            (Rechecked::Unchecked(NotChecked::TooRare), None)
                if !stored.flaky && is_unchanged(&stored.finding, slot.origins.of_input(), now) =>
            {
                record.list(&slot, &stored, true);
                StoredStatus::Stands
            }
            (Rechecked::Unchecked(why), None) => StoredStatus::Unchecked(why),
        };
        if let StoredStatus::Known(known) = &status {
            record.results.count_known(known);
        }
        record.set_status(folder, status);
        drop(record);
        submit(others, now, docket)?;
        to_shrink.map_or(Ok(()), |unshrunk| self.settle(unshrunk, docket))
    }

    /// Another release of a dissenter may show it too. One finding's error does not end the campaign.
    fn replay(&mut self, stored: &Confirmed<J>, now: &Origin, docket: &Docket) -> Recheck<J> {
        let unchecked =
            |why| Recheck { outcome: Rechecked::Unchecked(why), runs: 0, others: Vec::new() };
        let is_here =
            |client: &String| now.clients.keys().any(|it| bare_name(it) == bare_name(client));
        match &stored.finding.dissenters[..] {
            all @ [first, ..] if !all.iter().any(is_here) => {
                unchecked(NotChecked::DissenterAbsent(first.clone()))
            }
            _ => recheck(&mut self.judge, stored, &self.rules, &|| has_time(docket, Urgency::Late))
                .unwrap_or_else(|error| unchecked(failure(&error))),
        }
    }
}

/// A finding that is listed, and has yet to get its smallest input and its exports.
struct Unshrunk<J: Judge> {
    confirmed: Confirmed<J>,
    slot: Slot,
    /// Its folder was made for this sighting.
    is_new: bool,
}

fn read_suspect<J: Judge>(path: &Path) -> Result<Option<(SuspectFile, Suspect<J>)>> {
    let Some(file) = SuspectFile::read(path)? else { return Ok(None) };
    match serde_json::from_str(file.suspect.get()) {
        Ok(suspect) => Ok(Some((file, suspect))),
        Err(error) => resume::set_aside(path, error).map(|()| None),
    }
}

/// Queues what a repeat met on its way. Two findings that hide each other are each tried once.
fn submit<J: Judge>(others: Vec<Suspect<J>>, now: &Origin, docket: &Docket) -> Result<()> {
    let mut record = docket.conclude()?;
    for other in others {
        if !record.has_met(&other.finding) {
            let (lane, origin, suspect) = (J::LANE.into(), now.clone(), to_raw_value(&other)?);
            let file = SuspectFile { lane, origin, source: Source::Lane, suspect };
            record.add_suspect(&file, other.finding)?;
        }
    }
    Ok(())
}

fn has_time(docket: &Docket, until: Urgency) -> bool {
    interrupt::caught().is_none() && docket.record().urgency < until
}

fn accepted(id: &str, finding: &Finding) -> Vec<(String, Known)> {
    finding.dissenters.iter().map(|client| (client.clone(), Known::Accepted(id.into()))).collect()
}

/// Each dissenter is the release that it was.
fn is_unchanged(finding: &Finding, then: &Origin, now: &Origin) -> bool {
    finding.dissenters.iter().all(|client| then.clients.get(client) == now.clients.get(client))
}

fn failure(error: &anyhow::Error) -> NotChecked {
    NotChecked::Error(format!("{error:#}").lines().next().unwrap_or_default().into())
}

fn rule_out_the_disk(finding: &Finding) -> Result<()> {
    ensure!(
        !finding.dispute.blames_the_disk(),
        "a client ran out of disk space; {}",
        files::FULL_DISK_REMEDY
    );
    Ok(())
}

#[cfg(test)]
mod tests;
