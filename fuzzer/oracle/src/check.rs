//! What clients are checked for, and the result that one check can have.

use anyhow::Result;
use serde::{Deserialize, Serialize};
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

    // The engine-api lane, beside many of those.
    Reorgs,
    OldState,
    Restarts,
    SnapSync,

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
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
pub enum InconclusiveReason {
    #[strum(to_string = "it cannot run this")]
    OutOfScope,
    #[strum(to_string = "no other client can run it")]
    Alone,
    #[strum(to_string = "it may follow another draft of the fork")]
    OtherDraft,
    #[strum(to_string = "a client's failure ended the input first")]
    CutShort,
    #[strum(to_string = "what follows another client's known deviation was not compared")]
    AfterDeviation,
    #[strum(to_string = "it is too slow for so much gas")]
    TooSlow,
    #[strum(to_string = "the run ended first")]
    Interrupted,

    #[strum(to_string = "it gave no verdict")]
    NoVerdict,
    #[strum(to_string = "its snap sync asked for a state that the honest peer does not have")]
    SnapSync,
    #[strum(to_string = "it need not reorg that far back")]
    DeepReorg,
    #[strum(to_string = "it never got as far as what was to be checked")]
    NotReached,
    #[strum(to_string = "it stopped syncing once, and a new node did not")]
    Stalled,
    #[strum(to_string = "it showed the chain only after being told its head again")]
    Unsettled,
    #[strum(to_string = "it was in no state to build")]
    BuildRefused,
    #[strum(to_string = "it named no latest valid block")]
    NullHash,

    #[strum(to_string = "the clients' libraries differ on the chain, so no node was started")]
    LibrariesDiffer,
    #[strum(to_string = "it died of the signal to stop, as if it had been killed")]
    #[serde(rename = "stop_unheard")]
    StopNotHandled,
    #[strum(to_string = "it refused every read")]
    NoReads,

    #[strum(to_string = "it dropped the peer, or did not listen to the topic")]
    NotListening,
    #[strum(to_string = "the devnet was in no state for the message")]
    NotSent,

    #[strum(to_string = "dissent could not drive it")]
    HarnessError,
    #[strum(to_string = "a signal that dissent did not send killed it")]
    Killed,
    #[strum(to_string = "its worker ran out of memory")]
    OutOfMemory,
    #[strum(to_string = "it differed or timed out, and no finding against it stands")]
    Unconfirmed,
}

impl InconclusiveReason {
    /// The client was not asked, so it has escaped nothing.
    pub fn is_out_of_scope(self) -> bool {
        matches!(self, Self::OutOfScope | Self::Alone)
    }
}

/// Why a client's difference is no finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Known {
    /// The name of one of its deviations.
    #[strum(to_string = "{0}")]
    Deviation(String),
    /// An id that the baseline accepts.
    #[strum(to_string = "baseline: {0}")]
    Accepted(String),
}

/// The best first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ClientResult {
    Passed,
    /// Never a pass. It may come with a message that says more than the reason's own.
    Inconclusive(InconclusiveReason, Option<String>),
    Known(Known),
    /// With what is wrong, for people.
    Failed(String),
}

impl ClientResult {
    pub fn out_of_scope(why: impl Into<String>) -> Self {
        Self::Inconclusive(InconclusiveReason::OutOfScope, Some(why.into()))
    }

    pub fn is_out_of_scope(&self) -> bool {
        matches!(self, Self::Inconclusive(reason, _) if reason.is_out_of_scope())
    }

    pub fn name(&self) -> &'static str {
        self.into()
    }

    /// The word that reports give it, and the reason.
    pub fn describe(&self) -> (&'static str, Option<String>) {
        match self {
            Self::Passed => ("passed", None),
            Self::Failed(why) => ("failed", Some(why.clone())),
            Self::Known(known) => ("skipped", Some(format!("known deviation {known}"))),
            Self::Inconclusive(reason, message) => {
                ("skipped", Some(message.clone().unwrap_or_else(|| reason.to_string())))
            }
        }
    }
}

impl From<InconclusiveReason> for ClientResult {
    fn from(reason: InconclusiveReason) -> Self {
        Self::Inconclusive(reason, None)
    }
}

impl From<Result<(), String>> for ClientResult {
    fn from(result: Result<(), String>) -> Self {
        result.map_or_else(Self::Failed, |()| Self::Passed)
    }
}
