//! A campaign as CI shows it: one check for each finding, and one for each client that has none.

use super::triage_summary;
use crate::ci::checks::{CiCheck, CiChecks, CiOutcome, describe};
use crate::runs::{Participant, RunRecord};
use crate::unchecked;
use dissent_engine::supervisor::Found;
use itertools::Itertools;

pub(super) fn of_campaign(run: &RunRecord, findings: &[Found]) -> CiChecks {
    let is_blamed = |client: &String| {
        findings.iter().any(|found| !found.flaky && found.finding.dissenters.contains(client))
    };
    let blameless = run.clients.iter().filter(|(name, _)| !is_blamed(name));
    let clients = blameless.map(|(name, client)| of_client(run, name, client));
    let known = run.results.all.known_deviations().into_iter().map(|(name, count)| {
        CiCheck::new("known deviations", name, CiOutcome::Skipped, format!("seen {count} times"))
    });
    CiChecks {
        about: format!("{} for {:.0} seconds, with seed {}", run.fork, run.elapsed_s, run.seed),
        all: findings.iter().map(of_finding).chain(clients).chain(known).collect(),
    }
}

fn of_finding(found: &Found) -> CiCheck {
    let Found { finding, flaky, path, .. } = found;
    let (outcome, group) =
        if *flaky { (CiOutcome::Skipped, "flaky") } else { (CiOutcome::Failed, "findings") };
    let (dissenters, cause) = (finding.dissenters.join(", "), &finding.mismatch.cause);
    let message = format!("{dissenters}: {cause}{}", triage_summary::frequency(found));
    let (answers, path) = (describe(finding), path.display());
    let detail = format!("{answers}\n\nThe reproducer and its commands are in {path}");
    CiCheck { detail, ..CiCheck::new(group, &finding.id, outcome, message) }
}

fn of_client(run: &RunRecord, name: &str, client: &Participant) -> CiCheck {
    let reasons =
        run.unchecked.iter().filter(|it| it.client == name).map(|it| &it.reason).join("; ");
    let mut others = run.clients.keys().filter(|other| *other != name);
    let is_compared = others.any(|other| !run.shared_lanes([name, other]).is_empty());
    let inputs =
        run.results.all.clients.get(name).map(|own| own.inputs.clone()).unwrap_or_default();
    let (outcome, mut message) = match &client.skipped {
        Some(why) => (CiOutcome::Skipped, why.clone()),
        None if !reasons.is_empty() => (CiOutcome::Broken, reasons),
        None if run.interrupted => {
            (CiOutcome::Skipped, format!("the run was interrupted after {} cases", run.cases(name)))
        }
        None if !is_compared => (CiOutcome::Skipped, "it was compared on no case".into()),
        None => (CiOutcome::Passed, format!("{} ran {} cases", client.version, run.cases(name))),
    };
    if outcome == CiOutcome::Passed && !inputs.inconclusive.is_empty() {
        message += &format!("; {}", unchecked::inconclusive(&inputs));
    }
    CiCheck::new("clients", name, outcome, message)
}
