//! Whether two runs show the same thing, though their ids differ.

use crate::{Deviation, Dispute, Finding, Judge, Kind, Known, Rules, RunReport, Source, bare_name};
use std::collections::BTreeSet;

/// Whether a repeat's finding is the suspect, as more clients or a better view describe it.
pub(crate) fn difference<J: Judge>(suspect: &Finding, source: Source, found: &Finding) -> bool {
    let (before, now) = (&suspect.dispute, &found.dispute);
    let dissents = |client| found.dissenters.contains(client);
    if !suspect.dissenters.iter().any(dissents) {
        return false;
    }
    if J::explains(suspect, found) {
        return true;
    }
    if !is_same_kind(before, now) {
        return false;
    }
    if breaks_rule(before) {
        // A worker's last words are not those of a client in a process of its own.
        let is_same_cause = before.cause == now.cause || source != Source::Lane;
        return is_same_cause && suspect.dissenters.iter().all(dissents);
    }
    let heard_more = parties(now).any(|client| before.says(client).is_none());
    still_differ(before, now) && (before.cause == now.cause || heard_more)
}

/// The known deviations of a repeat, if they are about the suspect and leave nothing of it.
pub(crate) fn explained(
    suspect: &Finding,
    source: Source,
    report: &RunReport,
    rules: &Rules,
) -> Option<Vec<(String, Known)>> {
    let knows_more = !breaks_rule(&suspect.dispute)
        && report.clients().any(|client| suspect.dispute.says(client).is_none());
    let is_about_it = |(client, known): &&(String, Known)| match known {
        // A death has no facts, so only a known failure of its own kind can explain it.
        Known::Accepted(id) if source != Source::Lane => suspect.has_the_kind_of(id),
        Known::Deviation(name) if source != Source::Lane => {
            let mut named = deviations(rules, client, name);
            let says = suspect.dispute.says(client).unwrap_or_default();
            named.any(|it| it.when.names_the_failure() && it.when.may_match(&suspect.dispute, says))
        }
        _ => knows_more && may_be(suspect, client, known, report, rules),
    };
    let known: Vec<_> = report.known().filter(is_about_it).cloned().collect();
    let mut rest = suspect.dispute.clone();
    for side in &mut rest.sides {
        side.clients.retain(|client, _| known.iter().all(|(deviant, _)| deviant != client));
    }
    rest.sides.retain(|side| !side.clients.is_empty());
    (!known.is_empty() && !rest.is_contested()).then_some(known)
}

/// Whether what a run knew of a client fits a finding, as far as the finding's facts go.
pub(crate) fn may_be(
    finding: &Finding,
    client: &str,
    known: &Known,
    report: &RunReport,
    rules: &Rules,
) -> bool {
    let dispute = &finding.dispute;
    let Some(says) = dispute.says(client) else { return false };
    match known {
        Known::Accepted(id) => {
            let dissenters = report.known().filter(|(_, other)| other == known);
            let dissenters: Vec<_> = dissenters.map(|(client, _)| client.clone()).collect();
            Finding::new(dispute.clone(), dissenters).ids().any(|own| own == *id)
        }
        Known::Deviation(name) => {
            deviations(rules, client, name).any(|it| it.when.may_match(dispute, says))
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
        let is_tie = !breaks_rule(&found.dispute)
            && parties(&found.dispute).all(|client| found.dissenters.contains(client));
        let is_of_this_release = Self::new(self.dispute.clone(), self.voted().into()).id == self.id;
        // Version 1 may have named the same difference otherwise, but not a crash.
        let place = |it: &Self| (it.dispute.spot.block, it.dispute.spot.transaction);
        let may_be_renamed = self.dispute.kind != Kind::Crash && place(self) == place(found);
        let is_another_cause = self.dispute.cause != found.dispute.cause
            && found.ids().all(|id| id != self.id)
            && (is_of_this_release || !may_be_renamed)
            && parties(&self.dispute).collect::<BTreeSet<_>>() == parties(&found.dispute).collect();
        is_same_kind(&self.dispute, &found.dispute)
            && !is_another_cause
            && found.dissenters.iter().any(did_dissent)
            && (is_tie || found.dissenters.iter().all(did_dissent))
    }
}

/// A divergence becomes a broken property where no client is left on the right side.
fn is_same_kind(first: &Dispute, second: &Dispute) -> bool {
    let is_an_answer = |kind| matches!(kind, Kind::Divergence | Kind::Property);
    first.kind == second.kind || is_an_answer(first.kind) && is_an_answer(second.kind)
}

fn breaks_rule(dispute: &Dispute) -> bool {
    dispute.sides.iter().any(|side| side.breaks_rule)
}

fn parties(dispute: &Dispute) -> impl Iterator<Item = &String> {
    dispute.sides.iter().flat_map(|side| side.clients.keys())
}

/// No two clients that differed `before` agree `now`.
fn still_differ(before: &Dispute, now: &Dispute) -> bool {
    now.sides.iter().all(|side| {
        let sides_before = before.sides.iter();
        sides_before.filter(|it| it.clients.keys().any(|it| side.clients.contains_key(it))).count()
            < 2
    })
}
