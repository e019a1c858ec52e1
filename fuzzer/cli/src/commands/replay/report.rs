//! The results of a replay, for people and as JSON.

use crate::ci::{Check, Checks, Outcome, describe};
use crate::roster::Roster;
use dissent_devnet::Layer;
use dissent_evm::fixtures::{FAILED, PASSED, SKIPPED, Status};
use dissent_faults::{Record, scenario::About};
use dissent_oracle::Finding;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// One finding, corpus entry or fixture entry.
pub(crate) struct Replayed {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) clients: BTreeMap<String, Status>,
    pub(crate) finding: Option<Finding>,
    pub(crate) paths: dissent_devp2p::Paths,
    pub(crate) scenario: Option<About>,
    /// Of the last drill.
    pub(crate) record: Option<Record>,
}

impl Replayed {
    pub(super) fn new(name: String, path: &Path, clients: BTreeMap<String, Status>) -> Self {
        let (finding, paths, scenario, record) = Default::default();
        Self { name, path: path.into(), clients, finding, paths, scenario, record }
    }

    /// It passes when every client that can run it does, and is a skip when none can.
    fn status(&self) -> &'static str {
        let any =
            |wanted: &&str| self.clients.values().any(|status| status.describe().0 == *wanted);
        [FAILED, PASSED].into_iter().find(any).unwrap_or(SKIPPED)
    }

    fn reasons(&self, wanted: &str) -> Vec<String> {
        let described = self.clients.iter().map(|(client, status)| (client, status.describe()));
        described
            .filter(|(_, (status, _))| *status == wanted)
            .filter_map(|(client, (_, why))| Some(format!("{client}: {}", why?)))
            .collect()
    }

    fn json(&self) -> Value {
        let of_client = |(client, status): (&String, &Status)| {
            let (status, reason) = status.describe();
            (client.clone(), json!({ "status": status, "reason": reason }))
        };
        json!({
            "name": self.name,
            "path": self.path.display().to_string(),
            "status": self.status(),
            "reason": (self.status() != PASSED).then(|| self.reasons(self.status()).join("; ")),
            "clients": self.clients.iter().map(of_client).collect::<Map<_, _>>(),
            "finding": self.finding,
            "paths": self.paths,
            "scenario": self.scenario,
            "record": self.record,
        })
    }

    fn check(&self) -> Check {
        let (outcome, detail) = match self.status() {
            FAILED => (Outcome::Failed, self.failure_text()),
            PASSED => (Outcome::Passed, String::new()),
            _ => (Outcome::Skipped, String::new()),
        };
        let reasons = self.reasons(if outcome == Outcome::Failed { FAILED } else { SKIPPED });
        let (group, name) = (self.path.display().to_string(), self.name.clone());
        Check { group, name, outcome, message: reasons.join("; "), detail }
    }

    fn failure_text(&self) -> String {
        let mut lines = self.reasons(FAILED);
        lines.extend(self.finding.iter().map(|finding| describe(finding).replace('\n', "\n  ")));
        format!("FAILED {} ({})\n  {}", self.name, self.path.display(), lines.join("\n  "))
    }
}

pub(super) struct Report {
    versions: BTreeMap<String, String>,
    chosen: Vec<String>,
    results: Vec<Replayed>,
    failures: usize,
}

impl Report {
    pub(super) fn new(roster: &Roster) -> Self {
        Self {
            versions: [Layer::Execution, Layer::Consensus]
                .into_iter()
                .flat_map(|layer| roster.versions(layer))
                .collect(),
            chosen: roster.chosen.iter().map(|client| client.name.clone()).collect(),
            results: Vec::new(),
            failures: 0,
        }
    }

    pub(super) fn add(&mut self, results: Vec<Replayed>) {
        self.failures += results.iter().filter(|result| result.status() == FAILED).count();
        self.results.extend(results);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    pub(super) fn checks(&self) -> Checks {
        let clients: Vec<_> =
            self.clients().map(|(name, version)| format!("{name} {version}")).collect();
        Checks {
            about: format!("On {}", clients.join(", ")),
            all: self.results.iter().map(Replayed::check).collect(),
        }
    }

    fn statuses<'a>(&'a self, client: &'a str) -> impl Iterator<Item = &'a Status> {
        self.results.iter().filter_map(move |result| result.clients.get(client))
    }

    /// Each client that took part, with its version.
    fn clients(&self) -> impl Iterator<Item = (&String, &String)> {
        self.versions.iter().filter(|(client, _)| self.statuses(client).next().is_some())
    }

    fn totals(&self) -> [usize; 3] {
        count(self.results.iter().map(Replayed::status))
    }

    pub(super) fn failures(&self) -> usize {
        self.failures
    }

    /// A chosen client for which everything was out of scope, with one of the reasons.
    pub(super) fn idle_client(&self) -> Option<(&str, String)> {
        let idle = self.chosen.iter().find(|client| {
            self.statuses(client).all(|status| matches!(status, Status::OutOfScope(_)))
        })?;
        Some((idle, self.statuses(idle).next()?.describe().1?))
    }

    pub(super) fn json(&self) -> Value {
        let of_client = |(client, version): (&String, _)| {
            let [passed, failed, skipped] =
                count(self.statuses(client).map(|status| status.describe().0));
            let out_of_scope = self
                .statuses(client)
                .filter(|status| matches!(status, Status::OutOfScope(_)))
                .count();
            (
                client.clone(),
                json!({ "version": version, PASSED: passed, FAILED: failed, SKIPPED: skipped, "out_of_scope": out_of_scope }),
            )
        };
        let [passed, failed, skipped] = self.totals();
        json!({
            PASSED: passed,
            FAILED: failed,
            SKIPPED: skipped,
            "clients": self.clients().map(of_client).collect::<Map<_, _>>(),
            "results": self.results.iter().map(Replayed::json).collect::<Vec<_>>(),
        })
    }

    pub(super) fn text(&self) -> String {
        let line = |[passed, failed, skipped]: [usize; 3]| {
            format!("{passed} {PASSED}, {failed} {FAILED}, {skipped} {SKIPPED}")
        };
        let mut lines: Vec<_> = self
            .results
            .iter()
            .filter(|result| result.status() == FAILED)
            .map(Replayed::failure_text)
            .collect();
        for (client, version) in self.clients() {
            lines.push(format!(
                "{client} {version}: {}",
                line(count(self.statuses(client).map(|status| status.describe().0)))
            ));
            let mut skips: BTreeMap<String, usize> = BTreeMap::new();
            for (_, why) in
                self.statuses(client).map(Status::describe).filter(|(status, _)| *status == SKIPPED)
            {
                *skips.entry(why.unwrap_or_default()).or_default() += 1;
            }
            lines.extend(skips.iter().map(|(why, count)| format!("  {count} {SKIPPED}: {why}")));
        }
        lines.push(line(self.totals()));
        lines.join("\n")
    }
}

fn count(statuses: impl Iterator<Item = &'static str>) -> [usize; 3] {
    let statuses: Vec<_> = statuses.collect();
    [PASSED, FAILED, SKIPPED]
        .map(|wanted| statuses.iter().filter(|&&status| status == wanted).count())
}
