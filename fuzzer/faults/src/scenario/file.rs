//! A scenario as it is written. Each name keeps its place, for messages.

use super::Triggers;
use crate::{Event, Trait};
use dissent_chain::Fork;
use dissent_devnet::Layer;
use serde::Deserialize;
use std::collections::BTreeMap;
use toml::Spanned;

pub(super) type Text = Spanned<String>;
/// An integer, or text such as `"0xff"`, `"2 ether"` or an account's name.
pub(super) type Number = Spanned<toml::Value>;
/// A name, or the number of a block that has none.
pub(super) type BlockName = Spanned<toml::Value>;
/// One name, or a list of them.
pub(super) type Several = Spanned<toml::Value>;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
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
    pub(super) accounts: BTreeMap<Text, Account>,
    #[serde(default)]
    pub(super) contracts: BTreeMap<Text, Contract>,
    #[serde(default, rename = "block")]
    pub(super) blocks: Vec<Spanned<Block>>,
    #[serde(default)]
    pub(super) steps: Vec<Spanned<Step>>,
    #[serde(default)]
    pub(super) waypoints: Vec<Spanned<Condition>>,
    #[serde(default)]
    pub(super) expect: BTreeMap<Text, Holdings>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Account {
    pub(super) balance: Option<Number>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Contract {
    pub(super) code: Text,
    pub(super) balance: Option<Number>,
    #[serde(default)]
    pub(super) storage: BTreeMap<Text, Number>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Holdings {
    pub(super) balance: Option<Number>,
    #[serde(default)]
    pub(super) storage: BTreeMap<Text, Number>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Block {
    pub(super) name: Option<Text>,
    pub(super) parent: Option<BlockName>,
    pub(super) gap: Option<Spanned<u16>>,
    pub(super) forge: Option<Text>,
    #[serde(default)]
    pub(super) variant: u16,
    #[serde(default)]
    pub(super) transactions: Vec<Spanned<Transaction>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Transaction {
    pub(super) from: Text,
    pub(super) to: Option<Text>,
    pub(super) deploy: Option<Text>,
    pub(super) data: Option<Text>,
    pub(super) value: Option<Number>,
    pub(super) gas: Option<u64>,
}

/// It has one of the verbs, which come first.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    pub(super) give: Option<BlockName>,
    pub(super) sync: Option<BlockName>,
    pub(super) finalize: Option<BlockName>,
    pub(super) slots: Option<u8>,
    pub(super) send: Option<Text>,
    pub(super) kill: Option<Several>,
    pub(super) stop: Option<Several>,
    pub(super) start: Option<Several>,
    pub(super) pause: Option<Several>,
    pub(super) resume: Option<Several>,
    pub(super) clock: Option<Text>,
    pub(super) partition: Option<Several>,
    pub(super) drop: Option<Text>,
    pub(super) delay: Option<Text>,
    pub(super) repeat: Option<Text>,
    pub(super) reorder: Option<Text>,
    pub(super) mend: Option<bool>,
    pub(super) wait: Option<Text>,
    pub(super) expect: Option<Condition>,

    pub(super) to: Option<Several>,
    pub(super) on: Option<Several>,
    pub(super) from: Option<Text>,
    pub(super) by: Option<Text>,
    pub(super) times: Option<u32>,
    pub(super) kill_after: Option<Text>,
    pub(super) tuning: Option<String>,
    pub(super) variant: Option<u32>,
    pub(super) voting_percent: Option<u8>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Condition {
    pub(super) node: Option<Text>,
    pub(super) head: Option<BlockName>,
    pub(super) finalized: Option<BlockName>,
    pub(super) is: Option<Trait>,
    pub(super) saw: Option<Event>,
}
