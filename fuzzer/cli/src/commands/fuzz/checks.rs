//! A campaign as CI shows it: one check for each finding, and one for each client that has none.

use super::accounts;
use crate::ci::{Check, Checks, Outcome, describe};
use crate::runs::{Participant, Run};
use crate::unchecked;
use dissent_engine::supervisor::Found;

pub(super) fn of_campaign(run: &Run, findings: &[Found]) -> Checks {
    let is_blamed = |client: &String| {
        findings.iter().any(|found| !found.flaky && found.finding.dissenters.contains(client))
    };
    let blameless = run.clients.iter().filter(|(name, _)| !is_blamed(name));
    let clients = blameless.map(|(name, client)| of_client(run, name, client));
    let known = run.results.all.known_deviations().into_iter().map(|(name, count)| Check {
        group: "known deviations".into(),
        name,
        outcome: Outcome::Skipped,
        message: format!("seen {count} times"),
        detail: String::new(),
    });
    Checks {
        about: format!("{} for {:.0} seconds, with seed {}", run.fork, run.elapsed_s, run.seed),
        all: findings.iter().map(of_finding).chain(clients).chain(known).collect(),
    }
}

fn of_finding(found: &Found) -> Check {
    let Found { finding, flaky, path, .. } = found;
    let (outcome, group) =
        if *flaky { (Outcome::Skipped, "flaky") } else { (Outcome::Failed, "findings") };
    let path = path.display().to_string();
    Check {
        group: group.into(),
        name: finding.id.clone(),
        outcome,
        message: format!(
            "{}: {}{}",
            finding.dissenters.join(", "),
            finding.dispute.cause,
            accounts::frequency(found)
        ),
        detail: format!("{}\n\nThe reproducer and its commands are in {path}", describe(finding)),
    }
}

fn of_client(run: &Run, name: &str, client: &Participant) -> Check {
    let reasons = run.unchecked.iter().filter(|it| it.client == name).map(|it| it.reason.as_str());
    let reasons = reasons.collect::<Vec<_>>().join("; ");
    let is_compared = run
        .clients
        .keys()
        .any(|other| other != name && !run.shared_lanes([name, other]).is_empty());
    let inputs =
        run.results.all.clients.get(name).map(|own| own.inputs.clone()).unwrap_or_default();
    let (outcome, mut message) = match &client.skipped {
        Some(why) => (Outcome::Skipped, why.clone()),
        None if !reasons.is_empty() => (Outcome::Broken, reasons),
        None if run.interrupted => {
            (Outcome::Skipped, format!("the run was interrupted after {} cases", run.cases(name)))
        }
        None if !is_compared => (Outcome::Skipped, "it was compared on no case".into()),
        None => (Outcome::Passed, format!("{} ran {} cases", client.version, run.cases(name))),
    };
    if outcome == Outcome::Passed && !inputs.inconclusive.is_empty() {
        message += &format!("; {}", unchecked::inconclusive(&inputs));
    }
    Check { group: "clients".into(), name: name.into(), outcome, message, detail: String::new() }
}
