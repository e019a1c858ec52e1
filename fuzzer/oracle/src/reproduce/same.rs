//! Whether two runs show the same thing, though their ids differ.

use crate::{
    CandidateSource, Deviation, Finding, FindingKind, Known, Mismatch, Reproducer, Rules,
    RunReport, bare_name,
};
use std::collections::BTreeSet;

/// Whether a repeat's finding is the candidate, as more clients or a better view describe it.
pub(crate) fn is_same_difference<R: Reproducer>(
    candidate: &Finding,
    source: CandidateSource,
    found: &Finding,
) -> bool {
    let (before, now) = (&candidate.mismatch, &found.mismatch);
    let dissents = |client| found.dissenters.contains(client);
    if !candidate.dissenters.iter().any(dissents) {
        return false;
    }
    if R::explains(candidate, found) {
        return true;
    }
    if !is_same_kind(before, now) {
        return false;
    }
    if before.breaks_rule() {
        // A worker's last message is not that of a client in a process of its own.
        let is_same_cause = before.cause == now.cause || source != CandidateSource::Lane;
        return is_same_cause && candidate.dissenters.iter().all(dissents);
    }
    let has_more_clients = now.clients().any(|client| before.answer_of(client).is_none());
    still_differ(before, now) && (before.cause == now.cause || has_more_clients)
}

/// The known deviations of a repeat, if they are about the candidate and leave nothing of it.
pub(crate) fn explained(
    candidate: &Finding,
    source: CandidateSource,
    report: &RunReport,
    rules: &Rules,
) -> Option<Vec<(String, Known)>> {
    let mismatch = &candidate.mismatch;
    let knows_more = !mismatch.breaks_rule()
        && report.clients().any(|client| mismatch.answer_of(client).is_none());
    let is_about_it = |(client, known): &&(String, Known)| match known {
        // A death has no facts, so only a known failure of its own kind can explain it.
        Known::Accepted(id) if source != CandidateSource::Lane => candidate.has_the_kind_of(id),
        Known::Deviation(name) if source != CandidateSource::Lane => {
            let mut named = deviations(rules, client, name);
            let message = mismatch.answer_of(client).unwrap_or_default();
            named.any(|it| it.when.names_the_failure() && it.when.may_match(mismatch, message))
        }
        _ => knows_more && may_explain(candidate, client, known, report, rules),
    };
    let known: Vec<_> = report.known().filter(is_about_it).cloned().collect();
    let mut rest = mismatch.clone();
    rest.retain(|client| known.iter().all(|(deviant, _)| deviant != client));
    (!known.is_empty() && !rest.has_dissent()).then_some(known)
}

/// Whether what a run knew of a client fits a finding, as far as the finding's facts go.
pub(crate) fn may_explain(
    finding: &Finding,
    client: &str,
    known: &Known,
    report: &RunReport,
    rules: &Rules,
) -> bool {
    let mismatch = &finding.mismatch;
    let Some(message) = mismatch.answer_of(client) else { return false };
    match known {
        Known::Accepted(id) => {
            let dissenters = report.known().filter(|(_, other)| other == known);
            let dissenters: Vec<_> = dissenters.map(|(client, _)| client.clone()).collect();
            Finding::new(mismatch.clone(), dissenters).ids().any(|own| own == *id)
        }
        Known::Deviation(name) => {
            deviations(rules, client, name).any(|it| it.when.may_match(mismatch, message))
        }
    }
}

fn deviations<'a>(
    rules: &'a Rules,
    client: &str,
    name: &'a str,
) -> impl Iterator<Item = &'a Deviation> + use<'a> {
    let all = rules.voters.get(client).into_iter().flat_map(|it| &it.deviations);
    all.filter(move |deviation| deviation.name == name)
}

impl Finding {
    /// Whether a replay of this finding's own input shows it. Other clients may make or break a tie,
    /// and they or another release may name its cause otherwise. A new dissenter is a new finding.
    pub fn is_shown_by(&self, found: &Self) -> bool {
        let did_dissent =
            |client: &String| self.dissenters.iter().any(|it| bare_name(it) == bare_name(client));
        let is_tie = !found.mismatch.breaks_rule()
            && found.mismatch.clients().all(|client| found.dissenters.contains(client));
        let is_of_this_release =
            Self::new(self.mismatch.clone(), self.voted().into()).id == self.id;
        // Version 1 may have named the same difference otherwise, but not a crash.
        let place = |it: &Self| (it.mismatch.location.block, it.mismatch.location.transaction);
        let may_be_renamed =
            self.mismatch.kind != FindingKind::Crash && place(self) == place(found);
        let is_another_cause = self.mismatch.cause != found.mismatch.cause
            && found.ids().all(|id| id != self.id)
            && (is_of_this_release || !may_be_renamed)
            && self.mismatch.clients().collect::<BTreeSet<_>>()
                == found.mismatch.clients().collect();
        is_same_kind(&self.mismatch, &found.mismatch)
            && !is_another_cause
            && found.dissenters.iter().any(did_dissent)
            && (is_tie || found.dissenters.iter().all(did_dissent))
    }
}

/// A divergence becomes a broken property where no client is left on the right side.
fn is_same_kind(first: &Mismatch, second: &Mismatch) -> bool {
    let is_an_answer = |kind| matches!(kind, FindingKind::Divergence | FindingKind::Property);
    first.kind == second.kind || is_an_answer(first.kind) && is_an_answer(second.kind)
}

/// No two clients that differed `before` agree `now`.
fn still_differ(before: &Mismatch, now: &Mismatch) -> bool {
    now.sides.iter().all(|side| {
        let sides_before = before.sides.iter();
        sides_before.filter(|it| it.clients.keys().any(|it| side.clients.contains_key(it))).count()
            < 2
    })
}
