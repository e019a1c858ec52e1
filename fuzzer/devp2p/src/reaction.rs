//! What a node does with one message, as far as it shows.

use crate::api::Status;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reaction {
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
    Valid,
    Invalid,
    Undecided,
    /// An Engine API call gave an error.
    Refused,
}

impl Reaction {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl From<&Status> for Reaction {
    fn from(status: &Status) -> Self {
        match status {
            Status::Valid => Self::Valid,
            Status::Invalid(_) => Self::Invalid,
            Status::Undecided => Self::Undecided,
            Status::Error(_) => Self::Refused,
        }
    }
}
