//! What a node makes of a chain.

use alloy_primitives::B256;
use dissent_eth_peer::BlockStatus;
use dissent_oracle::{ClientResult, InconclusiveReason};

/// Its names are those of counters.
#[derive(Clone, Debug, PartialEq, Eq, strum::AsRefStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum ChainVerdict {
    Valid,
    Invalid(String),
    /// Never counted as agreement.
    Undecided(InconclusiveReason),
    /// It gave none on this block, where the specification requires one.
    #[strum(serialize = "undecided")]
    Withheld(B256),
    /// It took the honest original of a block whose body was forged, after refusing or never asking for
    /// the forged body.
    #[strum(serialize = "took_twin")]
    TookOriginal,
}

impl ChainVerdict {
    pub(crate) fn of(status: BlockStatus) -> Self {
        match status {
            BlockStatus::Valid => Self::Valid,
            BlockStatus::Invalid(reason) | BlockStatus::Refused(reason) => Self::Invalid(reason),
            BlockStatus::TooDeep => Self::Undecided(InconclusiveReason::DeepReorg),
            BlockStatus::Undecided | BlockStatus::Error => {
                Self::Undecided(InconclusiveReason::NoVerdict)
            }
        }
    }
}

/// A client's name, and its verdict on a chain.
pub(crate) type Vote = (String, ChainVerdict);

pub(crate) fn passed_if(holds: bool, otherwise: InconclusiveReason) -> ClientResult {
    if holds { ClientResult::Passed } else { otherwise.into() }
}
