//! What came of one finding, scenario, corpus entry or fixture entry.

use crate::ci::{Check, Outcome, describe};
use dissent_faults::{Record, scenario::About};
use dissent_oracle::{ClientResult, Finding, Frequency, Known};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) struct Replayed {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) clients: BTreeMap<String, ClientResult>,
    pub(crate) finding: Option<Finding>,
    /// All that were met, also by a client that has a worse result.
    pub(crate) known: Vec<(String, Known)>,
    /// For a stored finding, the clients here that stand for its dissenters.
    pub(crate) dissenters: Vec<String>,
    /// Its dissenters for which none stands.
    pub(crate) absent: Vec<String>,
    /// How often it showed, if not every time.
    pub(crate) rarity: Option<Frequency>,
    pub(crate) paths: dissent_devp2p::Paths,
    pub(crate) scenario: Option<About>,
    /// Of the last drill.
    pub(crate) record: Option<Record>,
}

impl Replayed {
    pub(super) fn new(name: String, path: &Path, clients: BTreeMap<String, ClientResult>) -> Self {
        let (finding, dissenters, absent, rarity, paths, scenario, record) = Default::default();
        let known = clients.iter().filter_map(|(client, result)| match result {
            ClientResult::Known(known) => Some((client.clone(), known.clone())),
            _ => None,
        });
        let known = known.collect();
        Self {
            name,
            path: path.into(),
            clients,
            finding,
            known,
            dissenters,
            absent,
            rarity,
            paths,
            scenario,
            record,
        }
    }

    /// The clients that should have given an answer, and did not.
    pub(crate) fn unanswered(&self) -> impl Iterator<Item = (&String, &ClientResult)> {
        self.clients.iter().filter(|(client, result)| {
            matches!(result, ClientResult::Inconclusive(..))
                && (!result.is_out_of_scope() || self.dissenters.contains(client))
        })
    }

    pub(crate) fn has_run(&self) -> bool {
        self.clients.values().any(|result| !matches!(result, ClientResult::Inconclusive(..)))
    }

    /// It passes when every client that can run it does.
    pub(crate) fn outcome(&self) -> Outcome {
        let any = |wanted| self.clients.values().any(|result| Outcome::from(result) == wanted);
        match () {
            _ if any(Outcome::Failed) => Outcome::Failed,
            _ if self.known.iter().any(|(_, known)| matches!(known, Known::Accepted(_))) => {
                Outcome::Skipped
            }
            _ if any(Outcome::Passed) && self.unanswered().next().is_none() => Outcome::Passed,
            _ => Outcome::Skipped,
        }
    }

    /// Those of the clients with this outcome. Clients with one reason share a line.
    fn reasons(&self, wanted: Outcome) -> Vec<String> {
        let mut clients = BTreeMap::<_, Vec<_>>::new();
        for (client, result) in self.clients.iter().filter(|(_, it)| Outcome::from(*it) == wanted) {
            result
                .describe()
                .1
                .into_iter()
                .for_each(|why| clients.entry(why).or_default().push(client.as_str()));
        }
        clients.iter().map(|(why, clients)| format!("{}: {why}", clients.join(", "))).collect()
    }

    pub(crate) fn reason(&self) -> String {
        self.reasons(self.outcome()).join("; ")
    }

    pub(super) fn json(&self) -> Value {
        let of_client = |(client, result): (&String, &ClientResult)| {
            let (status, reason) = result.describe();
            (client.clone(), json!({ "status": status, "reason": reason }))
        };
        json!({
            "name": self.name,
            "path": self.path.display().to_string(),
            "status": self.outcome().word(),
            "reason": (self.outcome() != Outcome::Passed).then(|| self.reason()),
            "clients": self.clients.iter().map(of_client).collect::<Map<_, _>>(),
            "results": self.clients.iter().map(|(client, it)| (client, it.name())).collect::<BTreeMap<_, _>>(),
            "known_deviations": self.known.iter().map(|(client, known)| format!("{client}: {known}")).collect::<Vec<_>>(),
            "absent_dissenters": self.absent,
            "finding": self.finding,
            "paths": self.paths,
            "scenario": self.scenario,
            "record": self.record,
        })
    }

    pub(super) fn check(&self) -> Check {
        let (group, name, outcome) =
            (self.path.display().to_string(), self.name.clone(), self.outcome());
        let (wanted, detail) = match outcome {
            Outcome::Failed => (outcome, self.text().unwrap_or_default()),
            _ => (Outcome::Skipped, String::new()),
        };
        Check {
            group,
            name,
            outcome,
            message: [self.reasons(wanted), self.caveats()].concat().join("; "),
            detail,
        }
    }

    /// Why the result says nothing of whether a stored finding is fixed.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let absent = self
            .absent
            .iter()
            .map(|name| format!("{name}, its dissenter, is not among the clients"));
        let rarity = self.rarity.filter(|_| self.outcome() == Outcome::Passed);
        absent
            .chain(rarity.map(|it| format!("it showed in only {it} runs, so a pass proves no fix")))
            .collect()
    }

    /// Nothing, for one that plainly passed.
    pub(crate) fn text(&self) -> Option<String> {
        let (outcome, mut lines) = (self.outcome(), self.reasons(self.outcome()));
        if outcome == Outcome::Failed {
            lines
                .extend(self.finding.iter().map(|finding| describe(finding).replace('\n', "\n  ")));
            lines.extend(
                self.known
                    .iter()
                    .map(|(client, known)| format!("{client}: known deviation {known}")),
            );
        }
        lines.extend(self.caveats());
        let (word, path) = (outcome.word().to_uppercase(), self.path.display());
        (!lines.is_empty())
            .then(|| format!("{word} {} ({path})\n  {}", self.name, lines.join("\n  ")))
    }
}
