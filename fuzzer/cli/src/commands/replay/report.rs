//! The results of a replay, for people and as JSON.

use super::Replayed;
use crate::ci::{Check, Checks, Outcome};
use crate::roster::{Roster, unmatched_line};
use crate::unchecked::{self, Unchecked};
use anyhow::{Result, bail};
use dissent_devnet::Layer;
use dissent_engine::interrupt::Signal;
use dissent_oracle::{ClientResult, Counts, Results};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(super) struct Report<'a> {
    roster: &'a Roster,
    /// Whether the user named the clients, each of which must then run something.
    named: bool,
    results: Vec<Replayed>,
    /// Files of other kinds, each with why it cannot be run.
    passed_over: Vec<(PathBuf, String)>,
    failures: usize,
    interrupted: Option<Signal>,
}

impl<'a> Report<'a> {
    pub(super) fn new(roster: &'a Roster, named: bool, interrupted: Option<Signal>) -> Self {
        Self {
            roster,
            named,
            results: Vec::new(),
            passed_over: Vec::new(),
            failures: 0,
            interrupted,
        }
    }

    pub(super) fn add(&mut self, results: Vec<Replayed>) {
        self.failures +=
            results.iter().filter(|result| result.outcome() == Outcome::Failed).count();
        self.results.extend(results);
    }

    pub(super) fn pass_over(&mut self, path: &Path, why: String) {
        self.passed_over.push((path.into(), why));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    pub(super) fn failures(&self) -> usize {
        self.failures
    }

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
        for client in &self.roster.chosen {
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
        self.roster.unmatched(&met)
    }

    pub(super) fn checks(&self) -> Checks {
        let clients: Vec<_> =
            self.clients().map(|(name, version)| format!("{name} {version}")).collect();
        let passed_over = self.passed_over.iter().map(|(path, why)| Check {
            group: "passed over".into(),
            name: path.display().to_string(),
            outcome: Outcome::Skipped,
            message: why.clone(),
            detail: String::new(),
        });
        Checks {
            about: format!("On {}", clients.join(", ")),
            all: self.results.iter().map(Replayed::check).chain(passed_over).collect(),
        }
    }

    fn of<'b>(&'b self, client: &'b str) -> impl Iterator<Item = &'b ClientResult> {
        self.results.iter().filter_map(move |result| result.clients.get(client))
    }

    /// Each client that took part, with its version.
    fn clients(&self) -> impl Iterator<Item = (String, String)> {
        let versions =
            [Layer::Execution, Layer::Consensus].map(|layer| self.roster.versions(layer));
        let versions: BTreeMap<_, _> = versions.into_iter().flatten().collect();
        versions.into_iter().filter(|(client, _)| self.of(client).next().is_some())
    }

    fn totals(&self) -> [usize; 3] {
        count(self.results.iter().map(Replayed::outcome))
    }

    pub(super) fn json(&self) -> Value {
        let of_client = |(client, version): (String, _)| {
            let [passed, failed, skipped] = count(self.of(&client).map(Outcome::from));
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
            lines.push(format!(
                "{client} {version}: {}",
                line(count(self.of(&client).map(Outcome::from)))
            ));
            let mut skips: BTreeMap<String, usize> = BTreeMap::new();
            for result in
                self.of(&client).filter(|&result| Outcome::from(result) == Outcome::Skipped)
            {
                *skips.entry(result.describe().1.unwrap_or_default()).or_default() += 1;
            }
            lines.extend(skips.iter().map(|(why, count)| format!("  {count} skipped: {why}")));
        }
        lines.extend(unmatched_line(&self.unmatched()));
        lines.push(line(self.totals()));
        lines.extend(self.interrupted.map(|signal| format!("It was {signal}.")));
        lines.join("\n")
    }
}

fn count(outcomes: impl Iterator<Item = Outcome>) -> [usize; 3] {
    let outcomes: Vec<_> = outcomes.collect();
    [Outcome::Passed, Outcome::Failed, Outcome::Skipped]
        .map(|wanted| outcomes.iter().filter(|&&it| it == wanted).count())
}
