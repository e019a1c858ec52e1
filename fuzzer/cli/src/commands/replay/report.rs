//! The results of a replay, for people and as JSON.

use super::entry::Replayed;
use crate::ci::checks::{CiCheck, CiChecks, CiOutcome};
use crate::selection::unmatched_line;
use crate::unchecked::{self, Unchecked};
use anyhow::{Result, bail};
use dissent_clients::Layer;
use dissent_engine::interrupt::Signal;
use dissent_oracle::{ClientResult, Counts, Results};
use dissent_registration::ClientSelection;
use itertools::Itertools;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::path::PathBuf;

pub(super) struct ReplayReport<'a> {
    pub(super) selection: &'a ClientSelection,
    /// Whether the user named the clients, each of which must then run something.
    pub(super) named: bool,
    pub(super) results: Vec<Replayed>,
    /// Files of other kinds, each with why it cannot be run.
    pub(super) passed_over: Vec<(PathBuf, String)>,

    pub(super) interrupted: Option<Signal>,
}

impl<'a> ReplayReport<'a> {
    pub(super) fn ensure_checked(&self) -> Result<()> {
        unchecked::ensure_none(&self.unchecked())?;
        if let Some(first) =
            self.results.first().filter(|_| !self.results.iter().any(Replayed::has_run))
        {
            bail!("nothing ran: {}; name clients that can run it with --clients", first.reason());
        }
        Ok(())
    }

    fn unchecked(&self) -> Vec<Unchecked> {
        let why = |result: &ClientResult| result.describe().1.unwrap_or_default();
        let mut unchecked = Vec::new();
        for entry in &self.results {
            let dissenters =
                entry.unanswered().filter(|(client, _)| entry.dissenters.contains(client));
            unchecked.extend(dissenters.map(|(client, result)| Unchecked {
                client: client.clone(),
                reason: format!("dissents in {}, and did not run it: {}", entry.name, why(result)),
            }));
        }
        for client in &self.selection.chosen {
            let own = || self.of(&client.name);
            let mut counts = Counts::default();
            own().for_each(|result| counts.add(result));
            let reason = match own().next() {
                _ if unchecked.iter().any(|it| it.client == client.name) => continue,
                _ if counts.is_mostly_inconclusive() => {
                    format!("was mostly not checked: {}", unchecked::inconclusive(&counts))
                }
                Some(first) if counts.decided() == 0 && (self.named || client.is_attached()) => {
                    format!("ran nothing: {}", why(first))
                }
                _ => continue,
            };
            unchecked.push(Unchecked { client: client.name.clone(), reason });
        }
        unchecked
    }

    fn unmatched(&self) -> Vec<&String> {
        let mut met = Results::default();
        met.count_known(self.results.iter().flat_map(|result| &result.known));
        crate::selection::unmatched(self.selection, &met)
    }

    pub(super) fn checks(&self) -> CiChecks {
        let clients = self.clients().map(|(name, version)| format!("{name} {version}")).join(", ");
        let passed_over = self.passed_over.iter().map(|(path, why)| {
            CiCheck::new("passed over", path.display(), CiOutcome::Skipped, why.clone())
        });
        let all = self.results.iter().map(Replayed::check).chain(passed_over).collect();
        CiChecks { about: format!("On {clients}"), all }
    }

    fn of<'b>(&'b self, client: &'b str) -> impl Iterator<Item = &'b ClientResult> {
        self.results.iter().filter_map(move |result| result.clients.get(client))
    }

    /// Each client that took part, with its version.
    fn clients(&self) -> impl Iterator<Item = (String, String)> {
        let versions =
            [Layer::Execution, Layer::Consensus].map(|layer| self.selection.versions(layer));
        let versions: BTreeMap<_, _> = versions.into_iter().flatten().collect();
        versions.into_iter().filter(|(client, _)| self.of(client).next().is_some())
    }

    fn totals(&self) -> [usize; 3] {
        CiOutcome::totals(self.results.iter().map(Replayed::outcome))
    }

    pub(super) fn json(&self) -> Value {
        let of_client = |(client, version): (String, _)| {
            let [passed, failed, skipped] = CiOutcome::totals(self.of(&client));
            let out_of_scope = self.of(&client).filter(|result| result.is_out_of_scope()).count();
            let known =
                self.of(&client).filter(|result| matches!(result, ClientResult::Known(_))).count();
            let counts = json!({
                "version": version, "passed": passed, "failed": failed, "skipped": skipped,
                "out_of_scope": out_of_scope, "known": known, "inconclusive": skipped - out_of_scope - known,
            });
            (client, counts)
        };
        let passed_over = |(path, why): &(PathBuf, _)| json!({ "path": path.display().to_string(), "reason": why });
        let [passed, failed, skipped] = self.totals();
        json!({
            "passed": passed,
            "failed": failed,
            "skipped": skipped,
            "clients": self.clients().map(of_client).collect::<Map<_, _>>(),
            "results": self.results.iter().map(Replayed::json).collect::<Vec<_>>(),
            "passed_over": self.passed_over.iter().map(passed_over).collect::<Vec<_>>(),
            "interrupted": self.interrupted.is_some(),
            "unchecked": self.unchecked(),
            "unmatched_baseline_ids": self.unmatched(),
        })
    }

    pub(super) fn text(&self) -> String {
        let line = |[passed, failed, skipped]: [usize; 3]| {
            format!("{passed} passed, {failed} failed, {skipped} skipped")
        };
        // The failures go last, where they are seen.
        let mut entries: Vec<_> = self.results.iter().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.outcome()));
        let mut lines: Vec<_> = entries.into_iter().filter_map(Replayed::text).collect();
        for (client, version) in self.clients() {
            let totals = line(CiOutcome::totals(self.of(&client)));
            lines.push(format!("{client} {version}: {totals}"));
            let skipped = self.of(&client).filter(|&it| CiOutcome::from(it) == CiOutcome::Skipped);
            let reasons = skipped.map(|it| it.describe().1.unwrap_or_default()).sorted();
            lines
                .extend(reasons.dedup_with_count().map(|(n, why)| format!("  {n} skipped: {why}")));
        }
        lines.extend(unmatched_line(&self.unmatched()));
        lines.push(line(self.totals()));
        lines.extend(self.interrupted.map(|signal| format!("It was {signal}.")));
        lines.join("\n")
    }
}
