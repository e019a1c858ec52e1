//! A scenario as it is written. Each name keeps its place, for messages.

use super::names::{BlockName, Number, Text};
use super::steps::{WrittenCondition, WrittenStep};
use dissent_chain::Fork;
use dissent_clients::Layer;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use toml::Spanned;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScenarioFile {
    #[serde(rename = "version")]
    _version: u32,
    pub(super) title: String,
    pub(super) source: Option<String>,
    pub(super) triggers: Option<Triggers>,
    pub(super) affected: Option<String>,
    pub(super) fixed: Option<String>,
    pub(super) fork: Spanned<Fork>,
    #[serde(default)]
    pub(super) layer: Layer,
    pub(super) nodes: Option<Spanned<Vec<String>>>,
    pub(super) head: Option<BlockName>,
    #[serde(default)]
    pub(super) reads_by_hash: bool,
    #[serde(default)]
    pub(super) accounts: BTreeMap<Text, WrittenAccount>,
    #[serde(default)]
    pub(super) contracts: BTreeMap<Text, WrittenContract>,
    #[serde(default, rename = "block")]
    pub(super) blocks: Vec<Spanned<WrittenBlock>>,
    #[serde(default)]
    pub(super) steps: Vec<Spanned<WrittenStep>>,
    #[serde(default)]
    pub(super) waypoints: Vec<Spanned<WrittenCondition>>,
    #[serde(default)]
    pub(super) expect: BTreeMap<Text, ExpectedAccount>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenAccount {
    pub(super) balance: Option<Number>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenContract {
    pub(super) code: Text,
    pub(super) balance: Option<Number>,
    #[serde(default)]
    pub(super) storage: BTreeMap<Text, Number>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExpectedAccount {
    pub(super) balance: Option<Number>,
    #[serde(default)]
    pub(super) storage: BTreeMap<Text, Number>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenBlock {
    pub(super) name: Option<Text>,
    pub(super) parent: Option<BlockName>,
    pub(super) gap: Option<Spanned<u16>>,
    pub(super) forge: Option<Text>,
    #[serde(default)]
    pub(super) variant: u16,
    #[serde(default)]
    pub(super) transactions: Vec<Spanned<WrittenTransaction>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenTransaction {
    pub(super) from: Text,
    pub(super) to: Option<Text>,
    pub(super) deploy: Option<Text>,
    pub(super) data: Option<Text>,
    pub(super) value: Option<Number>,
    pub(super) gas: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Triggers {
    /// The incident's real bug.
    Bug,
    /// Only its shape.
    Shape,
}
