//! What a node does with one message, as far as it shows.

use crate::BlockStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    Answered,
    /// It sent no reply, and went on serving the peer.
    Kept,
    /// It closed the connection.
    Dropped,
    /// It left the connection open, and stopped serving it.
    Silent,
    /// It took the transaction into its pool.
    Pooled,
    /// It asked for an announced transaction, and did not pool it.
    Fetched,
    /// It acted on a forged message as if that were sound, in the way that the message's duty rules out.
    Taken,
    Valid,
    Invalid,
    Undecided,
    /// An Engine API call gave an error that the specification allows there.
    Refused,
    /// A forged call gave an error with another code, or else a result that no call may give.
    Failed(Option<i64>),
}

impl Reaction {
    pub fn or_taken_if(self, is_taken: bool) -> Self {
        if is_taken { Self::Taken } else { self }
    }

    pub fn name(self) -> String {
        match self {
            Self::Failed(Some(code)) => format!("error {code}"),
            Self::Failed(None) => "wrong result".into(),
            _ => format!("{self:?}").to_lowercase(),
        }
    }
}

impl From<&BlockStatus> for Reaction {
    fn from(status: &BlockStatus) -> Self {
        match status {
            BlockStatus::Valid => Self::Valid,
            BlockStatus::Invalid(_) => Self::Invalid,
            BlockStatus::Undecided => Self::Undecided,
            BlockStatus::Refused(_) | BlockStatus::TooDeep | BlockStatus::Error => Self::Refused,
        }
    }
}
