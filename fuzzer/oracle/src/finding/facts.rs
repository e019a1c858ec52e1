//! What is known of a difference beside its cause. Deviations match on these.

use anyhow::Result;
use dissent_chain::{Depth, Fork, opcode};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

pub type Facts = BTreeMap<Fact, Value>;

/// `docs/findings.md` explains each.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Fact {
    Fork,
    Depth,
    Opcode,
    DiffersIn,
    Calls,
    Forgery,
    ForAnotherChain,
    BlockIs,
    BlocksAdded,
    GasUsed,
    Request,
    Transactions,
    CreatesOver,
    SystemContract,
    TriePath,
    GasLimit,
    AccessList,
}

/// The values that a fact can have.
pub(crate) enum ValueShape {
    Number,
    Fork,
    OneOf(Vec<String>),
    /// Any name, or a list of them.
    Name,
}

impl ValueShape {
    pub(crate) fn one_of(values: &[&str]) -> Self {
        Self::OneOf(values.iter().map(|&value| value.into()).collect())
    }
}

impl Fact {
    pub const FIRST_OF_A_FORK: &str = "the first of a fork";
    pub const BELOW_THE_TIP: &str = "below the tip";
    pub const ONLY_STORAGE: &str = "an account with only storage";
    pub const PASSES_EXTENSION: &str = "passes an extension node";
    pub const AFTER_TRANSACTIONS: &str = "differs only in changes after the transactions";

    pub const NO_CODE: &str = "has no code";
    pub const CALL_FAILS: &str = "fails";
    pub const READS_GAS: &str = "reads its gas";
    pub const SEES_WITHDRAWALS: &str = "sees the block's withdrawals";
    pub const USES_ACCOUNTS: &str = "uses other accounts";
    pub const DEPOSIT_LENGTH: &str = "logs a deposit of another length";
    pub const DEPOSIT_LAYOUT: &str = "logs a deposit with another layout";

    pub(crate) fn shape(self) -> ValueShape {
        match self {
            Self::Fork => ValueShape::Fork,
            Self::Depth => ValueShape::one_of(&["execute", "import"]),
            Self::Opcode => ValueShape::OneOf((0..=u8::MAX).map(opcode::name).collect()),
            Self::DiffersIn => {
                ValueShape::one_of(&["control flow", "stack", "gas", "memory", "return data"])
            }
            Self::ForAnotherChain => ValueShape::one_of(&["legacy", "typed"]),
            Self::BlockIs => ValueShape::one_of(&[Self::FIRST_OF_A_FORK, Self::BELOW_THE_TIP]),
            Self::CreatesOver => ValueShape::one_of(&[Self::ONLY_STORAGE]),
            Self::TriePath => ValueShape::one_of(&[Self::PASSES_EXTENSION]),
            Self::AccessList => ValueShape::one_of(&[Self::AFTER_TRANSACTIONS]),
            Self::SystemContract => ValueShape::one_of(&[
                Self::NO_CODE,
                Self::CALL_FAILS,
                Self::READS_GAS,
                Self::SEES_WITHDRAWALS,
                Self::USES_ACCOUNTS,
                Self::DEPOSIT_LENGTH,
                Self::DEPOSIT_LAYOUT,
            ]),
            Self::BlocksAdded | Self::GasUsed | Self::GasLimit | Self::Transactions => {
                ValueShape::Number
            }
            Self::Calls | Self::Forgery | Self::Request => ValueShape::Name,
        }
    }

    /// The error lists the names that there are.
    pub(crate) fn named(name: &str) -> Result<Self, serde_json::Error> {
        serde_json::from_value(name.into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Number(u64),
    Name(String),
    /// A condition holds if it does of any of them.
    Names(Vec<String>),
}

impl Value {
    pub(crate) fn names(&self) -> &[String] {
        match self {
            Self::Number(_) => &[],
            Self::Name(name) => std::slice::from_ref(name),
            Self::Names(names) => names,
        }
    }
}

/// As a deviation's `when` takes it.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", serde_json::json!(self))
    }
}

macro_rules! values_from {
    ($($from:ty => $convert:expr,)+) => {
        $(impl From<$from> for Value {
            fn from(value: $from) -> Self {
                $convert(value)
            }
        })+
    };
}

values_from! {
    u64 => Value::Number,
    usize => |count| Value::Number(count as u64),
    String => Value::Name,
    &str => |name: &str| Value::Name(name.into()),
    Vec<String> => Value::Names,
    Fork => |fork: Fork| Value::Name(fork.to_string()),
    Depth => |depth: Depth| Value::Name(depth.to_string()),
}
