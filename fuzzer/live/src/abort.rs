//! Why an input, or one of its checks, stops before its end.

use anyhow::Result;
use dissent_oracle::{Check, InconclusiveReason, Mismatch};

pub enum Abort {
    Violation(Box<Mismatch>),
    /// A violation of this check, after which the node is fit for more.
    Recoverable(Check, Box<Mismatch>),
    Inconclusive(InconclusiveReason),
    /// dissent could not do its work, which says nothing of the node.
    Error(anyhow::Error),
}

pub type Checked<T = ()> = Result<T, Abort>;

impl From<Mismatch> for Abort {
    fn from(mismatch: Mismatch) -> Self {
        Self::Violation(mismatch.into())
    }
}

impl From<InconclusiveReason> for Abort {
    fn from(reason: InconclusiveReason) -> Self {
        Self::Inconclusive(reason)
    }
}

impl From<anyhow::Error> for Abort {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}
