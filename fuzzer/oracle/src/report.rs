//! What came of one input, for each client.

use crate::{Check, ClientResult, Finding, InconclusiveReason, Known, VoteResult};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

/// A client that is not in it was not checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunReport {
    pub(crate) results: BTreeMap<String, BTreeMap<Check, ClientResult>>,
    /// All that were met, also where the same check has a worse result.
    pub(crate) known: BTreeSet<(String, Known)>,
    /// In the order in which they showed, each id once.
    pub findings: Vec<Finding>,
}

impl RunReport {
    pub fn of(
        check: Check,
        clients: impl IntoIterator<Item = impl AsRef<str>>,
        vote: VoteResult,
    ) -> Self {
        let mut report = Self::default();
        report.record_vote(check, clients, vote);
        report
    }

    /// Of several results for one check, the worst stands.
    pub fn note(&mut self, client: &str, check: Check, result: impl Into<ClientResult>) {
        let result = result.into();
        if let ClientResult::Known(known) = &result {
            self.known.insert((client.into(), known.clone()));
        }
        let checks = self.results.entry(client.into()).or_default();
        let worst = checks.entry(check).or_insert(ClientResult::Passed);
        if result > *worst && !matches!(worst, ClientResult::Failed(_)) {
            *worst = result;
        }
    }

    /// Notes a comparison of these clients. One that has no side in a finding was cut short.
    pub fn record_vote(
        &mut self,
        check: Check,
        clients: impl IntoIterator<Item = impl AsRef<str>>,
        vote: VoteResult,
    ) {
        let (known, finding) = match vote {
            VoteResult::Agreed => Default::default(),
            VoteResult::Known(known) => (known, None),
            VoteResult::Found(finding) => (finding.known.clone(), Some(*finding)),
        };
        for client in clients {
            let client = client.as_ref();
            let has_answered =
                finding.as_ref().is_none_or(|it| it.mismatch.answer_of(client).is_some());
            let result = if has_answered {
                ClientResult::Passed
            } else {
                InconclusiveReason::CutShort.into()
            };
            self.note(client, check, result);
        }
        for (client, known) in known {
            self.note(&client, check, ClientResult::Known(known));
        }
        if let Some(finding) = finding {
            for client in &finding.dissenters {
                self.note(client, check, ClientResult::Failed(finding.mismatch.cause.to_string()));
            }
            self.add_finding(Finding { check: Some(check), ..finding });
        }
    }

    fn add_finding(&mut self, finding: Finding) {
        if self.findings.iter().all(|known| known.id != finding.id) {
            self.findings.push(finding);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (client, checks) in other.results {
            checks.into_iter().for_each(|(check, result)| self.note(&client, check, result));
        }
        self.known.extend(other.known);
        other.findings.into_iter().for_each(|finding| self.add_finding(finding));
    }

    /// Keeps every finding, and the results of these clients only.
    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.results.retain(|client, _| is_kept(client));
        self.known.retain(|(client, _)| is_kept(client));
    }

    /// Goes on to `next` unless there is a finding. A known deviation must not hide one.
    pub fn then(mut self, next: impl FnOnce() -> Result<Self>) -> Result<Self> {
        if !self.is_finding() {
            self.merge(next()?);
        }
        Ok(self)
    }

    pub fn is_finding(&self) -> bool {
        !self.findings.is_empty()
    }

    /// The first.
    pub fn finding(&self) -> Option<&Finding> {
        self.findings.first()
    }

    /// Each client's known deviations and accepted findings.
    pub fn known(&self) -> impl Iterator<Item = &(String, Known)> {
        self.known.iter()
    }

    pub fn clients(&self) -> impl Iterator<Item = &str> {
        self.results.keys().map(String::as_str)
    }

    pub fn checked(&self, client: &str, check: Check) -> Option<&ClientResult> {
        self.results.get(client)?.get(&check)
    }

    /// The worst over all its checks.
    pub fn result(&self, client: &str) -> Option<&ClientResult> {
        self.results.get(client)?.values().max()
    }

    /// What it says of a dissenter of an earlier finding. Its other checks have no bearing on that.
    pub fn result_on(&self, finding: &Finding, client: &str) -> Option<&ClientResult> {
        finding.check.and_then(|check| self.checked(client, check)).or(self.result(client))
    }

    pub fn passed(&self, client: &str) -> bool {
        self.result(client) == Some(&ClientResult::Passed)
    }
}
