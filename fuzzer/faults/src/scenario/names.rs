//! Turns a scenario's words into values, and says where one is wrong.

use super::Mistake;
use super::file::{BlockName, Number, Several, Text};
use crate::{ENGINE, Party, assembly};
use alloy_primitives::utils::parse_units;
use alloy_primitives::{Address, Bytes, U256};
use dissent_chain::case::Target;
use dissent_devnet::Layer;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;
use toml::{Spanned, Value};

pub(super) const PEER: &str = "peer";
const LONGEST_TIME: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy)]
pub(super) struct Source<'a>(pub(super) &'a str);

impl Source<'_> {
    fn line_at(self, offset: usize) -> usize {
        1 + self.0.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    pub(super) fn line<T>(self, at: &Spanned<T>) -> usize {
        self.line_at(at.span().start)
    }

    pub(super) fn mistake<T, U>(
        self,
        at: &Spanned<U>,
        message: impl Display,
    ) -> Result<T, Mistake> {
        Err(Mistake(format!("line {}: {message}", self.line(at))))
    }

    /// The place of a name among those that are `known`.
    pub(super) fn find(
        self,
        name: &Text,
        what: &str,
        known: &[impl AsRef<str>],
    ) -> Result<usize, Mistake> {
        let known: Vec<_> = known.iter().map(AsRef::as_ref).collect();
        let remedy = if known.is_empty() {
            "declare it".into()
        } else {
            format!("choose from {}", known.join(", "))
        };
        let found = known.iter().position(|known| known == name.get_ref());
        found.map_or_else(
            || self.mistake(name, format!("there is no {what} {:?}; {remedy}", name.get_ref())),
            Ok,
        )
    }

    pub(super) fn time(self, text: &Text) -> Result<Duration, Mistake> {
        let time =
            humantime::parse_duration(text.get_ref()).ok().filter(|time| *time <= LONGEST_TIME);
        time.map_or_else(
            || self.mistake(text, "give a time such as 500us, 20ms or 3s, of up to a day"),
            Ok,
        )
    }
}

pub(super) struct Names<'a> {
    pub(super) source: Source<'a>,
    pub(super) layer: Layer,
    pub(super) nodes: Vec<String>,
    /// Genesis first.
    pub(super) blocks: Vec<String>,
    pub(super) targets: BTreeMap<String, Target>,
    pub(super) addresses: BTreeMap<String, Address>,
}

impl<'a> Names<'a> {
    pub(super) fn new(source: Source<'a>, nodes: Vec<String>, layer: Layer) -> Self {
        let (targets, addresses) = Default::default();
        Self { source, layer, nodes, blocks: vec!["genesis".into()], targets, addresses }
    }

    pub(super) fn block(&self, name: &BlockName) -> Result<usize, Mistake> {
        let word = name.get_ref().as_str().map_or_else(|| name.get_ref().to_string(), String::from);
        self.source.find(&Spanned::new(name.span(), word), "block", &self.blocks)
    }

    pub(super) fn node(&self, name: &Text) -> Result<usize, Mistake> {
        self.source.find(name, "node", &self.nodes)
    }

    /// A beacon node's engine is not.
    pub(super) fn tested(&self) -> &[String] {
        if self.layer == Layer::Consensus { &self.nodes[..ENGINE] } else { &self.nodes }
    }

    pub(super) fn party(&self, name: &Text) -> Result<Party, Mistake> {
        let place =
            self.source.find(name, "linked node", &[self.tested(), &[PEER.into()]].concat())?;
        Ok(if place < self.tested().len() { Party::Node(place) } else { Party::Peer })
    }

    pub(super) fn each<T>(
        &self,
        names: &Several,
        find: fn(&Self, &Text) -> Result<T, Mistake>,
    ) -> Result<Vec<T>, Mistake> {
        let listed =
            names.get_ref().as_array().map_or(std::slice::from_ref(names.get_ref()), Vec::as_slice);
        if listed.is_empty() {
            return self.source.mistake(names, "the list is empty; name a node");
        }
        let one = |name: &Value| match name.as_str() {
            Some(name) => find(self, &Spanned::new(names.span(), name.into())),
            None => self.source.mistake(names, "give a name in quotes, or a list of them"),
        };
        listed.iter().map(one).collect()
    }

    /// An account or contract by its name, or any address.
    pub(super) fn target(&self, name: &Text) -> Result<(Target, Address), Mistake> {
        if let Ok(address) = name.get_ref().parse() {
            return Ok((Target::Literal(address), address));
        }
        self.source.find(name, "account or contract", &self.targets.keys().collect::<Vec<_>>())?;
        Ok((self.targets[name.get_ref()].clone(), self.addresses[name.get_ref()]))
    }

    pub(super) fn number(&self, number: &Number) -> Result<U256, Mistake> {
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
        value.map_or_else(|| self.source.mistake(number, remedy), Ok)
    }

    pub(super) fn storage(
        &self,
        slots: &BTreeMap<Text, Number>,
    ) -> Result<Vec<(U256, U256)>, Mistake> {
        let key =
            |key: &Text| self.number(&Spanned::new(key.span(), key.get_ref().as_str().into()));
        slots.iter().map(|(slot, value)| Ok((key(slot)?, self.number(value)?))).collect()
    }

    pub(super) fn code(&self, text: &Text) -> Result<Bytes, Mistake> {
        assembly::assemble(text.get_ref(), &self.addresses).map_err(
            |assembly::Mistake { line, message }| {
                // Counted from the end, since TOML drops a line break after the opening quotes.
                let below = text.get_ref().matches('\n').count() - line;
                let line = self
                    .source
                    .line_at(text.span().end)
                    .saturating_sub(below)
                    .max(self.source.line(text));
                Mistake(format!("line {line}: {message}"))
            },
        )
    }
}
