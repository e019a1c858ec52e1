//! What a campaign did with stored findings, candidates and damaged files: as text, JSON and checks.

use crate::ci::checks::{CiCheck, CiOutcome};
use crate::unchecked::Unchecked;
use dissent_engine::supervisor::{
    Found, InconclusiveDeath, RecheckedFinding, StoredStatus, TriageSummary, Unconfirmed,
};
use dissent_oracle::{Finding, Known, NotChecked};
use itertools::Itertools;
use serde_json::{Value, json};
use std::path::Path;

/// One line of the summary, and one check.
struct TriageRow {
    section: &'static str,
    name: String,
    note: String,
    /// None for what is listed among the findings, which has its check there.
    outcome: Option<CiOutcome>,
}

fn rows(triage: &TriageSummary) -> Vec<TriageRow> {
    let TriageSummary { stored, candidates, symptoms, deaths, skipped_files } = triage;
    let stored = stored.values().map(|RecheckedFinding { finding, status }| TriageRow {
        section: "stored findings",
        name: finding.id.clone(),
        note: status_text(finding, status),
        outcome: match status {
            StoredStatus::Repeats(_) | StoredStatus::TooRareToReplay | StoredStatus::SeenAgain => {
                None
            }
            StoredStatus::NoLongerRepeats => Some(CiOutcome::Passed),
            StoredStatus::Known(_) | StoredStatus::Unchecked(_) => Some(CiOutcome::Skipped),
        },
    });
    let skipped =
        |section, name, note| TriageRow { section, name, note, outcome: Some(CiOutcome::Skipped) };
    let candidates = candidates.iter().map(|(path, Unconfirmed { finding, why })| {
        let (dissenters, cause) = (finding.dissenters.join(", "), &finding.mismatch.cause);
        let note = format!("{dissenters}: {cause}; not confirmed, since {why}");
        skipped("suspects, kept for the next run", path.display().to_string(), note)
    });
    let symptoms = symptoms.iter().map(|(symptom, cause)| {
        skipped("symptoms", symptom.clone(), format!("shrinking traced it to {cause}"))
    });
    let deaths = deaths.iter().map(|(InconclusiveDeath { lane, client, reason }, count)| {
        let name = client.clone().unwrap_or_else(|| format!("a worker of the {lane} lane"));
        skipped("inconclusive deaths", name, format!("{reason}, {count} times"))
    });
    let files = skipped_files
        .iter()
        .map(|file| skipped("skipped files", file.path.clone(), file.problem.to_string()));
    stored.chain(candidates).chain(symptoms).chain(deaths).chain(files).collect()
}

fn status_text(finding: &Finding, status: &StoredStatus) -> String {
    match status {
        StoredStatus::Repeats(id) if *id == finding.id => "repeats".into(),
        StoredStatus::Repeats(id) => format!("repeats, and stands for {id} too"),
        StoredStatus::TooRareToReplay => {
            "stands: it is too rare for a replay to show. Delete its folder once it is fixed".into()
        }
        StoredStatus::SeenAgain => "was seen again, with a new input".into(),
        StoredStatus::NoLongerRepeats => "no longer repeats".into(),
        StoredStatus::Known(known) => format!("is known as {}", known_names(known).join(", ")),
        StoredStatus::Unchecked(why) => format!("could not be checked: {why}"),
    }
}

/// As `known_deviations` has them.
fn known_names(known: &[(String, Known)]) -> Vec<String> {
    let name = |(client, known): &(String, Known)| match known {
        Known::Deviation(name) => format!("{client}: {name}"),
        Known::Accepted(_) => known.to_string(),
    };
    known.iter().map(name).dedup().collect()
}

/// To follow a finding's line.
pub(super) fn frequency(found: &Found) -> String {
    found.frequency.map(|frequency| format!(" (in {frequency} runs)")).unwrap_or_default()
}

pub(super) fn lines(triage: &TriageSummary) -> Vec<String> {
    let line = |TriageRow { name, note, .. }: &TriageRow| format!("\n  {name}: {note}");
    let section = |rows: &[TriageRow]| rows[0].section.to_owned() + &rows.iter().map(line).join("");
    rows(triage).chunk_by(|first, second| first.section == second.section).map(section).collect()
}

pub(super) fn checks(triage: &TriageSummary) -> impl Iterator<Item = CiCheck> {
    let check = |row: TriageRow| Some(CiCheck::new(row.section, row.name, row.outcome?, row.note));
    rows(triage).into_iter().filter_map(check)
}

pub(super) fn add_to_json(report: &mut Value, triage: &TriageSummary) {
    let TriageSummary { stored, candidates, symptoms, deaths, skipped_files } = triage;
    report["stored_findings"] = stored.iter().map(|(path, it)| stored_json(path, it)).collect();
    let candidates = candidates.iter().map(|(path, it)| entry(path, &it.finding, Some(&it.why)));
    report["suspects"] = candidates.collect();
    report["symptoms"] = json!(symptoms);
    let death = |(InconclusiveDeath { lane, client, reason }, count): (&InconclusiveDeath, _)| json!({ "lane": lane, "client": client, "reason": reason, "count": count });
    report["inconclusive_deaths"] = deaths.iter().map(death).collect();
    report["skipped_files"] = json!(skipped_files);
}

fn stored_json(path: &Path, RecheckedFinding { finding, status }: &RecheckedFinding) -> Value {
    let why = if let StoredStatus::Unchecked(why) = status { Some(why) } else { None };
    let mut entry = entry(path, finding, why);
    entry["status"] = json!(match status {
        StoredStatus::Repeats(id) => {
            entry["replays_as"] = json!(id);
            "repeats"
        }
        StoredStatus::Known(known) => {
            entry["known_as"] = json!(known_names(known));
            "known"
        }
        StoredStatus::TooRareToReplay => "stands",
        StoredStatus::SeenAgain => "seen_again",
        StoredStatus::NoLongerRepeats => "no_longer_repeats",
        StoredStatus::Unchecked(_) => "unchecked",
    });
    entry
}

fn entry(path: &Path, finding: &Finding, why: Option<&NotChecked>) -> Value {
    json!({
        "id": finding.id,
        "kind": finding.mismatch.kind,
        "lane": finding.mismatch.lane,
        "dissenters": finding.dissenters,
        "cause": finding.mismatch.cause.to_string(),
        "path": path.display().to_string(),
        "reason": why.map(NotChecked::code),
        "message": why.map(NotChecked::to_string),
    })
}

/// A run does not pass while something that it had the clients to decide is open.
pub(super) fn unchecked(triage: &TriageSummary) -> impl Iterator<Item = Unchecked> {
    triage.undecided().flat_map(|(path, finding, why)| {
        let (id, path) = (&finding.id, path.display());
        let reason =
            format!("was not checked for {id}: {why}; run the campaign again, or delete {path}");
        let of =
            move |client: &String| Unchecked { client: client.clone(), reason: reason.clone() };
        finding.dissenters.iter().map(of)
    })
}
