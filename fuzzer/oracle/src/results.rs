//! The reports of a campaign, counted. Its summary and its exit status come from these, and the counts
//! decide which sightings of a finding go to triage.

use crate::{Check, ClientResult, Finding, InconclusiveReason, Known, RunReport};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Results {
    pub clients: BTreeMap<String, ClientResults>,
    /// How often each id of the baseline was met.
    pub accepted: BTreeMap<String, u64>,
    /// How often each finding was, by id.
    pub sightings: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientResults {
    /// Each input counts once, with its worst result.
    pub inputs: Counts,
    pub checks: BTreeMap<Check, Counts>,
    /// How often each was met, by name.
    pub deviations: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
    pub known: u64,
    pub inconclusive: BTreeMap<InconclusiveReason, u64>,
}

impl Counts {
    pub fn add(&mut self, result: &ClientResult) {
        *match result {
            ClientResult::Passed => &mut self.passed,
            ClientResult::Failed(_) => &mut self.failed,
            ClientResult::Known(_) => &mut self.known,
            ClientResult::Inconclusive(reason, _) => self.inconclusive.entry(*reason).or_default(),
        } += 1;
    }

    fn merge(&mut self, other: &Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.known += other.known;
        add_up(&mut self.inconclusive, &other.inconclusive);
    }

    pub fn decided(&self) -> u64 {
        self.passed + self.failed + self.known
    }

    pub fn is_mostly_inconclusive(&self) -> bool {
        let escaped = self.inconclusive.iter().filter(|(reason, _)| !reason.is_out_of_scope());
        escaped.map(|(_, count)| count).sum::<u64>() > self.decided()
    }

    pub fn total(&self) -> u64 {
        self.decided() + self.inconclusive.values().sum::<u64>()
    }
}

fn add_up<Key: Ord + Clone>(sum: &mut BTreeMap<Key, u64>, other: &BTreeMap<Key, u64>) {
    other.iter().for_each(|(key, count)| *sum.entry(key.clone()).or_default() += count);
}

impl Results {
    /// Counts one input. Gives each finding on its first sighting, and again each time its count
    /// doubles: with more clients asked, a later one may turn out to be another finding.
    #[must_use]
    pub fn count_and_select(&mut self, report: RunReport) -> Vec<Finding> {
        for (client, checks) in &report.results {
            let own = self.of(client);
            checks.values().max().into_iter().for_each(|worst| own.inputs.add(worst));
            for (check, result) in checks {
                own.checks.entry(*check).or_default().add(result);
            }
        }
        self.count_known(&report.known);
        report.findings.into_iter().filter(|finding| self.count_sighting(finding)).collect()
    }

    /// Counts an input that has one check, with no report made for it.
    pub fn count_one(&mut self, client: &str, check: Check, result: &ClientResult) {
        let own = self.of(client);
        own.inputs.add(result);
        own.checks.entry(check).or_default().add(result);
    }

    /// For what turns up outside any input's report.
    pub fn count_known<'a>(&mut self, known: impl IntoIterator<Item = &'a (String, Known)>) {
        let mut ids = BTreeSet::new();
        for (client, known) in known {
            match known {
                Known::Deviation(name) => {
                    *self.of(client).deviations.entry(name.clone()).or_default() += 1
                }
                Known::Accepted(id) if ids.insert(id) => {
                    *self.accepted.entry(id.clone()).or_default() += 1
                }
                Known::Accepted(_) => {}
            }
        }
    }

    /// Says whether this sighting is worth confirming.
    pub fn count_sighting(&mut self, finding: &Finding) -> bool {
        let count = self.sightings.entry(finding.id.clone()).or_default();
        *count += 1;
        count.is_power_of_two()
    }

    pub fn merge(&mut self, other: &Self) {
        for (client, theirs) in &other.clients {
            let own = self.of(client);
            own.inputs.merge(&theirs.inputs);
            for (check, counts) in &theirs.checks {
                own.checks.entry(*check).or_default().merge(counts);
            }
            add_up(&mut own.deviations, &theirs.deviations);
        }
        add_up(&mut self.accepted, &other.accepted);
        add_up(&mut self.sightings, &other.sightings);
    }

    /// A sighting that became no finding, such as a flaky timeout, has decided nothing.
    pub fn set_failures_aside(&mut self, is_blamed: impl Fn(&str) -> bool) {
        for (_, own) in self.clients.iter_mut().filter(|(client, _)| !is_blamed(client)) {
            for counts in
                own.checks.values_mut().chain([&mut own.inputs]).filter(|it| it.failed > 0)
            {
                *counts.inconclusive.entry(InconclusiveReason::Unconfirmed).or_default() +=
                    std::mem::take(&mut counts.failed);
            }
        }
    }

    /// How often each was met, as `client: name` or `baseline: id`.
    pub fn known_deviations(&self) -> BTreeMap<String, u64> {
        let own = self.clients.iter().flat_map(|(client, results)| {
            results.deviations.iter().map(move |(name, &met)| (format!("{client}: {name}"), met))
        });
        own.chain(self.accepted.iter().map(|(id, &count)| (format!("baseline: {id}"), count)))
            .collect()
    }

    fn of(&mut self, client: &str) -> &mut ClientResults {
        // It is on the path of every case, so a name is copied only once.
        if !self.clients.contains_key(client) {
            self.clients.insert(client.into(), ClientResults::default());
        }
        self.clients.get_mut(client).expect("inserted above")
    }
}
