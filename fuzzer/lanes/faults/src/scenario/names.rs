//! Turns a scenario's words into values, and says where one is wrong.

use crate::case::assembly;
use crate::cluster::timeline::Party;
use crate::setup::ENGINE;
use alloy_primitives::utils::parse_units;
use alloy_primitives::{Address, Bytes, U256};
use anyhow::Result;
use dissent_chain::case::AccountRef;
use dissent_clients::Layer;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;
use toml::{Spanned, Value};

pub(super) type Text = Spanned<String>;

/// An integer, or text such as `"0xff"`, `"2 ether"` or an account's name.
pub(super) type Number = Spanned<toml::Value>;

/// A name, or the number of a block that has none.
pub(super) type BlockName = Spanned<toml::Value>;

/// One name, or a list of them.
pub(super) type NameList = Spanned<toml::Value>;

pub(super) type Compiled<T> = Result<T, ScenarioError>;

pub(super) const PEER: &str = "peer";
const LONGEST_TIME: Duration = Duration::from_secs(86_400);

/// It names the line, and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ScenarioError(pub(super) String);

#[derive(Clone, Copy)]
pub(super) struct SourceText<'a>(pub(super) &'a str);

impl SourceText<'_> {
    fn line_at(self, offset: usize) -> usize {
        1 + self.0.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    pub(super) fn line<T>(self, at: &Spanned<T>) -> usize {
        self.line_at(at.span().start)
    }

    pub(super) fn error_at<T, U>(self, at: &Spanned<U>, message: impl Display) -> Compiled<T> {
        Err(ScenarioError(format!("line {}: {message}", self.line(at))))
    }

    /// The place of a name among those that are `known`.
    pub(super) fn find(
        self,
        name: &Text,
        what: &str,
        known: &[impl AsRef<str>],
    ) -> Compiled<usize> {
        let known: Vec<_> = known.iter().map(AsRef::as_ref).collect();
        if let Some(index) = known.iter().position(|known| known == name.get_ref()) {
            return Ok(index);
        }
        let choices = format!("choose from {}", known.join(", "));
        let remedy = if known.is_empty() { "declare it" } else { &choices };
        self.error_at(name, format!("there is no {what} {:?}; {remedy}", name.get_ref()))
    }

    pub(super) fn time(self, text: &Text) -> Compiled<Duration> {
        match humantime::parse_duration(text.get_ref()) {
            Ok(time) if time <= LONGEST_TIME => Ok(time),
            _ => self.error_at(text, "give a time such as 500us, 20ms or 3s, of up to a day"),
        }
    }
}

pub(super) struct Names<'a> {
    pub(super) source: SourceText<'a>,
    pub(super) layer: Layer,
    pub(super) nodes: Vec<String>,
    /// Genesis first.
    pub(super) blocks: Vec<String>,
    pub(super) targets: BTreeMap<String, AccountRef>,
    pub(super) addresses: BTreeMap<String, Address>,
}

impl<'a> Names<'a> {
    pub(super) fn new(source: SourceText<'a>, nodes: Vec<String>, layer: Layer) -> Self {
        let (targets, addresses) = (BTreeMap::new(), BTreeMap::new());
        Self { source, layer, nodes, blocks: vec!["genesis".into()], targets, addresses }
    }

    pub(super) fn error_at<T, U>(&self, at: &Spanned<U>, message: impl Display) -> Compiled<T> {
        self.source.error_at(at, message)
    }

    pub(super) fn block(&self, name: &BlockName) -> Compiled<usize> {
        let word = name.get_ref().as_str().map_or_else(|| name.get_ref().to_string(), String::from);
        self.source.find(&Spanned::new(name.span(), word), "block", &self.blocks)
    }

    pub(super) fn node(&self, name: &Text) -> Compiled<usize> {
        self.source.find(name, "node", &self.nodes)
    }

    /// A beacon node's engine is not.
    pub(super) fn tested(&self) -> &[String] {
        if self.layer == Layer::Consensus { &self.nodes[..ENGINE] } else { &self.nodes }
    }

    pub(super) fn party(&self, name: &Text) -> Compiled<Party> {
        let place =
            self.source.find(name, "linked node", &[self.tested(), &[PEER.into()]].concat())?;
        Ok(if place < self.tested().len() { Party::Node(place) } else { Party::Peer })
    }

    pub(super) fn each<T>(
        &self,
        names: &NameList,
        find: fn(&Self, &Text) -> Compiled<T>,
    ) -> Compiled<Vec<T>> {
        let listed =
            names.get_ref().as_array().map_or(std::slice::from_ref(names.get_ref()), Vec::as_slice);
        if listed.is_empty() {
            return self.error_at(names, "the list is empty; name a node");
        }
        let one = |name: &Value| match name.as_str() {
            Some(name) => find(self, &Spanned::new(names.span(), name.into())),
            None => self.error_at(names, "give a name in quotes, or a list of them"),
        };
        listed.iter().map(one).collect()
    }

    /// An account or contract by its name, or any address.
    pub(super) fn target(&self, name: &Text) -> Compiled<(AccountRef, Address)> {
        if let Ok(address) = name.get_ref().parse() {
            return Ok((AccountRef::Literal(address), address));
        }
        self.source.find(name, "account or contract", &self.targets.keys().collect::<Vec<_>>())?;
        Ok((self.targets[name.get_ref()].clone(), self.addresses[name.get_ref()]))
    }

    pub(super) fn number(&self, number: &Number) -> Compiled<U256> {
        let from_text = |text: &str| match text.split_once(' ') {
            _ if !text.starts_with(|first: char| first.is_ascii_digit()) => {
                Some(self.addresses.get(text)?.into_word().into())
            }
            Some((amount, unit)) => parse_units(amount, unit).ok().map(Into::into),
            None => text.parse().ok(),
        };
        let value = match number.get_ref() {
            Value::Integer(integer) => U256::try_from(*integer).ok(),
            other => other.as_str().and_then(from_text),
        };
        let remedy = r#"give a number such as 7, "0xff" or "2 ether", or an account's name"#;
        value.map_or_else(|| self.error_at(number, remedy), Ok)
    }

    pub(super) fn number_or_zero(&self, number: &Option<Number>) -> Compiled<U256> {
        number.as_ref().map_or(Ok(U256::ZERO), |number| self.number(number))
    }

    pub(super) fn storage(&self, slots: &BTreeMap<Text, Number>) -> Compiled<Vec<(U256, U256)>> {
        let key =
            |key: &Text| self.number(&Spanned::new(key.span(), key.get_ref().as_str().into()));
        slots.iter().map(|(slot, value)| Ok((key(slot)?, self.number(value)?))).collect()
    }

    pub(super) fn code(&self, text: &Text) -> Compiled<Bytes> {
        assembly::assemble(text.get_ref(), &self.addresses).map_err(|error| {
            // Counted from the end, since TOML drops a line break after the opening quotes.
            let below = text.get_ref().matches('\n').count() - error.line;
            let line = self.source.line_at(text.span().end).saturating_sub(below);
            ScenarioError(format!("line {}: {}", line.max(self.source.line(text)), error.message))
        })
    }
}
