//! What came of one input, for each client.

use crate::{Finding, Judgement, Known};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// What a client is held to. One that mostly escapes any of these has not been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    // The evm lane.
    Execution,
    Import,

    // The devp2p lane.
    ValidChains,
    InvalidChains,
    InvalidPayloads,
    Sync,
    EngineAnswers,
    LatestValidHash,
    ShownChain,
    Requests,
    Building,
    ForgedMessages,
    Following,
    Liveness,

    // The beacon lane.
    StateTransition,
    Gossip,
    BeaconRequests,
    BeaconChain,
    /// Of the execution node beside a beacon node.
    Payloads,
    /// At the end of a campaign.
    FinalBeaconChain,

    // The faults lane.
    Sealing,
    FaultSteps,
    Rejection,
    Healing,
    Twin,
    CleanStop,
    ReadHistory,
    TransactionOrder,
    Delivery,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::json!(self).as_str().unwrap_or_default().replace('_', " "))
    }
}

/// Why a check says nothing of a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    OutOfScope,
    Alone,
    OtherDraft,
    CutShort,
    AfterDeviation,
    TooSlow,
    Interrupted,

    NoVerdict,
    SnapSync,
    DeepReorg,
    NotReached,
    Stalled,
    Unsettled,
    BuildRefused,
    NullHash,

    LibrariesDiffer,
    StopUnheard,
    NoReads,

    NotListening,
    NotSent,

    HarnessError,
    Killed,
    OutOfMemory,
    Unconfirmed,
}

impl Reason {
    /// The client was not asked, so it has escaped nothing.
    pub fn is_out_of_scope(self) -> bool {
        matches!(self, Self::OutOfScope | Self::Alone)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfScope => "it cannot run this",
            Self::Alone => "no other client can run it",
            Self::OtherDraft => "it may follow another draft of the fork",
            Self::CutShort => "a client's failure ended the input first",
            Self::AfterDeviation => {
                "what follows another client's known deviation was not compared"
            }
            Self::TooSlow => "it is too slow for so much gas",
            Self::Interrupted => "the run ended first",

            Self::NoVerdict => "it gave no verdict",
            Self::SnapSync => "it turned to snap sync, which the honest peer does not serve",
            Self::DeepReorg => "it need not reorg that far back",
            Self::NotReached => "it never got as far as what was to be checked",
            Self::Stalled => "it stopped syncing once, and a new node did not",
            Self::Unsettled => "it showed the chain only after being told its head again",
            Self::BuildRefused => "it was in no state to build",
            Self::NullHash => "it named no latest valid block",

            Self::LibrariesDiffer => {
                "the clients' libraries differ on the chain, so no node was started"
            }
            Self::StopUnheard => "it died of the signal to stop, as if it had been killed",
            Self::NoReads => "it refused every read",

            Self::NotListening => "it dropped the peer, or did not listen to the topic",
            Self::NotSent => "the devnet was in no state for the message",

            Self::HarnessError => "dissent could not drive it",
            Self::Killed => "a signal that dissent did not send killed it",
            Self::Unconfirmed => "it differed or timed out, and no finding against it stands",
            Self::OutOfMemory => "its worker ran out of memory",
        })
    }
}

/// The best first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClientResult {
    Passed,
    /// Never a pass. It may come with words that say more than the reason's own.
    Inconclusive(Reason, Option<String>),
    Known(Known),
    /// With what is wrong, for people.
    Failed(String),
}

impl ClientResult {
    pub fn out_of_scope(why: impl Into<String>) -> Self {
        Self::Inconclusive(Reason::OutOfScope, Some(why.into()))
    }

    pub fn is_out_of_scope(&self) -> bool {
        matches!(self, Self::Inconclusive(reason, _) if reason.is_out_of_scope())
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Inconclusive(..) => "inconclusive",
            Self::Known(_) => "known",
            Self::Failed(_) => "failed",
        }
    }

    /// The word that reports give it, and the reason.
    pub fn describe(&self) -> (&'static str, Option<String>) {
        match self {
            Self::Passed => ("passed", None),
            Self::Failed(why) => ("failed", Some(why.clone())),
            Self::Known(known) => ("skipped", Some(format!("known deviation {known}"))),
            Self::Inconclusive(reason, words) => {
                ("skipped", Some(words.clone().unwrap_or_else(|| reason.to_string())))
            }
        }
    }
}

impl From<Reason> for ClientResult {
    fn from(reason: Reason) -> Self {
        Self::Inconclusive(reason, None)
    }
}

impl From<Result<(), String>> for ClientResult {
    fn from(result: Result<(), String>) -> Self {
        result.map_or_else(Self::Failed, |()| Self::Passed)
    }
}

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
        judgement: Judgement,
    ) -> Self {
        let mut report = Self::default();
        report.judge(check, clients, judgement);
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

    /// Notes a comparison of these clients. One that has no side in a finding was not heard.
    pub fn judge(
        &mut self,
        check: Check,
        clients: impl IntoIterator<Item = impl AsRef<str>>,
        judgement: Judgement,
    ) {
        let (known, finding) = match judgement {
            Judgement::Agreed => Default::default(),
            Judgement::Known(known) => (known, None),
            Judgement::Found(finding) => (finding.known.clone(), Some(*finding)),
        };
        for client in clients {
            let client = client.as_ref();
            let was_heard = finding.as_ref().is_none_or(|it| it.dispute.says(client).is_some());
            self.note(
                client,
                check,
                if was_heard { ClientResult::Passed } else { Reason::CutShort.into() },
            );
        }
        for (client, known) in known {
            self.note(&client, check, ClientResult::Known(known));
        }
        if let Some(finding) = finding {
            for client in &finding.dissenters {
                self.note(client, check, ClientResult::Failed(finding.dispute.cause.to_string()));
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
