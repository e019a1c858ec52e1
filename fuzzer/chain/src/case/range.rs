//! Large parts of a pre-state, said in a few numbers so that they mutate and shrink as one.

use super::{AccountRef, Code};
use alloy_primitives::U256;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StateRange {
    pub count: u16,
    pub kind: RangeKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RangeKind {
    /// At the addresses from [`StateRange::FIRST_ADDRESS`] up. Each has as many wei as its place,
    /// counted from 1.
    Accounts { code: Code },
    /// The slots from 1 up of an account that exists. Each holds `value` times its number.
    Slots { of: AccountRef, value: U256 },
}

impl StateRange {
    pub const FIRST_ADDRESS: u64 = 0xacc0_0001;
}
