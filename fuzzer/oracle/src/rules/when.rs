//! The conditions under which a deviation applies.

use crate::finding::facts::ValueShape;
use crate::finding::message::without_log;
use crate::finding::migration;
use crate::{Fact, Mismatch, Value};
use anyhow::Result;
use dissent_chain::Fork;
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use std::str::FromStr;

const KINDS: [&str; 4] = ["divergence", "crash", "hang", "property"];

/// As it is written. A list stands for any of its items.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "a text, a number, a list of texts, or { pattern = \"…\" } for `says`")]
pub(crate) enum RawCondition {
    Number(u64),
    Text(String),
    List(Vec<String>),
    Pattern {
        pattern: String,
    },
    /// Words of a cause, from a baseline of that version.
    Version1 {
        version_1: String,
    },
}

pub(crate) type Table = BTreeMap<String, RawCondition>;

/// All of its conditions must hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Table", into = "Table")]
pub struct When {
    written: Table,
    conditions: Vec<Matcher>,
}

type Range<T> = (Bound<T>, Bound<T>);

#[derive(Clone, Debug)]
enum Matcher {
    Message(Regex),
    /// Each is a code, or a code with its subject.
    Cause(Vec<String>),
    Version1Cause(String),
    Kind(Vec<String>),
    Lane(Vec<String>),
    Forks(Vec<Range<Fork>>),
    Numbers(Fact, Vec<Range<u64>>),
    Names(Fact, Vec<String>),
}

impl When {
    /// `message` is the client's own answer.
    pub fn matches(&self, mismatch: &Mismatch, message: &str) -> bool {
        self.holds(mismatch, message, false)
    }

    /// Whether it would, given the right values for the facts that the mismatch lacks.
    pub(crate) fn may_match(&self, mismatch: &Mismatch, message: &str) -> bool {
        self.holds(mismatch, message, true)
    }

    /// Whether it says what goes wrong, and not only in which circumstances.
    pub(crate) fn names_the_failure(&self) -> bool {
        use Matcher::{Cause, Kind, Message, Version1Cause};
        let mut conditions = self.conditions.iter();
        conditions.any(|it| matches!(it, Message(_) | Cause(_) | Version1Cause(_) | Kind(_)))
    }

    fn holds(&self, mismatch: &Mismatch, message: &str, if_lacking: bool) -> bool {
        let fact = |fact: &Fact| mismatch.facts.get(fact);
        self.conditions.iter().all(|condition| match condition {
            Matcher::Forks(_) if mismatch.fork().is_none() => if_lacking,
            Matcher::Numbers(name, _) | Matcher::Names(name, _) if fact(name).is_none() => {
                if_lacking
            }
            Matcher::Message(pattern) => pattern.is_match(without_log(message)),
            Matcher::Cause(keys) => {
                keys.contains(&mismatch.cause.code) || keys.contains(&mismatch.cause.key())
            }
            Matcher::Version1Cause(message) => migration::cause_holds(mismatch, message),
            Matcher::Kind(kinds) => kinds.contains(&mismatch.kind.to_string()),
            Matcher::Lane(lanes) => lanes.contains(&mismatch.lane),
            Matcher::Forks(ranges) => {
                mismatch.is_at(|fork| ranges.iter().any(|range| range.contains(&fork)))
            }
            Matcher::Numbers(name, ranges) => matches!(fact(name),
                Some(Value::Number(number)) if ranges.iter().any(|range| range.contains(number))),
            Matcher::Names(name, wanted) => {
                fact(name).is_some_and(|value| value.names().iter().any(|it| wanted.contains(it)))
            }
        })
    }

    /// Only the command knows every lane, and so the causes that there are.
    pub fn check_names(&self, lanes: &[&str], codes: &[&str]) -> Result<(), String> {
        self.conditions.iter().try_for_each(|condition| match condition {
            Matcher::Lane(named) => named.iter().try_for_each(|it| known("lane", it, lanes)),
            Matcher::Cause(keys) => keys.iter().try_for_each(|key| {
                known("cause", key.split_once(':').map_or(key, |(code, _)| code), codes)
            }),
            _ => Ok(()),
        })
    }
}

fn known(key: &str, value: &str, values: &[impl AsRef<str>]) -> Result<(), String> {
    const MOST_LISTED: usize = 8;
    let values: Vec<_> = values.iter().map(AsRef::as_ref).collect();
    match values.contains(&value) {
        true => Ok(()),
        false if values.len() > MOST_LISTED => {
            Err(format!("{value:?} is no `{key}`; copy the value from the finding's README"))
        }
        false => Err(format!("{value:?} is no `{key}`; choose from {values:?}")),
    }
}

impl TryFrom<Table> for When {
    type Error = String;

    fn try_from(written: Table) -> Result<Self, String> {
        if written.is_empty() {
            return Err("`when` is empty; copy facts from the finding's README".into());
        }
        let conditions = written.iter().map(|(key, value)| condition(key, value));
        Ok(Self { conditions: conditions.collect::<Result<_, _>>()?, written })
    }
}

impl From<When> for Table {
    fn from(when: When) -> Self {
        when.written
    }
}

fn condition(key: &str, written: &RawCondition) -> Result<Matcher, String> {
    let texts = match written {
        RawCondition::Number(number) => vec![number.to_string()],
        RawCondition::List(texts) => texts.clone(),
        RawCondition::Text(text)
        | RawCondition::Pattern { pattern: text }
        | RawCondition::Version1 { version_1: text } => {
            vec![text.clone()]
        }
    };
    if texts.is_empty() || texts.iter().any(|text| text.trim().is_empty()) {
        return Err(format!("`{key}` is empty, and would match everything; give it a value"));
    }
    let message = |pattern: &str| match Regex::new(pattern) {
        Ok(pattern) if pattern.is_match("") => {
            Err("the pattern for `says` matches an empty text; make it narrower".into())
        }
        Ok(pattern) => Ok(Matcher::Message(pattern)),
        Err(error) => Err(format!("the pattern for `says` is wrong: {error}")),
    };
    let all_known = |values: &[String]| texts.iter().try_for_each(|text| known(key, text, values));
    match (key, written) {
        ("says", RawCondition::Pattern { pattern }) => message(pattern),
        ("cause", RawCondition::Version1 { version_1 }) => {
            Ok(Matcher::Version1Cause(version_1.clone()))
        }
        (_, RawCondition::Pattern { .. } | RawCondition::Version1 { .. }) => {
            Err(format!("`{key}` takes no pattern; give its exact value, or a list of them"))
        }
        ("says", _) => message(&texts.iter().map(|it| regex::escape(it)).join("|")),
        ("cause", _) => Ok(Matcher::Cause(texts)),
        ("lane", _) => Ok(Matcher::Lane(texts)),
        ("kind", _) => all_known(&KINDS.map(String::from)).map(|()| Matcher::Kind(texts.clone())),
        _ => {
            let fact = Fact::named(key).map_err(|error| {
                let error = error.to_string().replace("unknown variant", "unknown fact");
                format!("{error}, `cause`, `kind`, `lane`, `says`")
            })?;
            match fact.shape() {
                ValueShape::Fork => ranges(key, &texts).map(Matcher::Forks),
                ValueShape::Number => {
                    ranges(key, &texts).map(|ranges| Matcher::Numbers(fact, ranges))
                }
                ValueShape::OneOf(values) => {
                    all_known(&values).map(|()| Matcher::Names(fact, texts.clone()))
                }
                ValueShape::Name => Ok(Matcher::Names(fact, texts)),
            }
        }
    }
}

/// Each is a value, `A..B` with both ends, or a value after `<`, `<=`, `>` or `>=`.
fn ranges<T>(key: &str, texts: &[String]) -> Result<Vec<Range<T>>, String>
where
    T: FromStr<Err: std::fmt::Display> + PartialOrd + Copy,
{
    use Bound::{Excluded, Included, Unbounded};
    let range = |text: &String| {
        let text = text.trim();
        let wrong = |error: T::Err| format!("{text:?} is no `{key}` or range of them: {error}");
        let value = |part: &str| part.trim().parse::<T>().map_err(wrong);
        let (sign, rest) =
            text.split_at(text.len() - text.trim_start_matches(['<', '>', '=']).len());
        Ok(match (sign, rest.split_once("..")) {
            ("<", None) => (Unbounded, Excluded(value(rest)?)),
            ("<=", None) => (Unbounded, Included(value(rest)?)),
            (">", None) => (Excluded(value(rest)?), Unbounded),
            (">=", None) => (Included(value(rest)?), Unbounded),
            ("", Some((first, last))) if value(first)? > value(last)? => {
                return Err(format!("the range {text:?} of `{key}` is empty; swap its ends"));
            }
            ("", Some((first, last))) => (Included(value(first)?), Included(value(last)?)),
            _ => (Included(value(text)?), Included(value(text)?)),
        })
    };
    texts.iter().map(range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Facts, FindingKind, Property};

    fn holds(when: &str) -> Result<bool, String> {
        let facts = Facts::from([
            (Fact::Opcode, "CALLER".into()),
            (Fact::Fork, Fork::Prague.into()),
            (Fact::BlocksAdded, 33_u64.into()),
            (Fact::Calls, vec!["0x100".to_owned(), "0x05".into()].into()),
        ]);
        let cause = Property::new("precompile", "precompile {}").about("0x100");
        let mismatch = Mismatch {
            cause,
            ..Mismatch::failure(FindingKind::Crash, "evm", "a", String::new(), facts)
        };
        let when: When = toml::from_str(when).map_err(|error| error.to_string())?;
        when.check_names(&["evm"], &["precompile"])?;
        Ok(when.matches(&mismatch, "out of gas (3 left)"))
    }

    #[test]
    fn facts_match_exactly_or_by_range_and_only_words_by_pattern() {
        for (yes, no) in [
            ("opcode = 'CALLER'", "opcode = 'CALL'"),
            ("opcode = ['CALL', 'CALLER']", "opcode = 'CALLER'\nforgery = 'state-root'"),
            ("cause = 'precompile:0x100'", "cause = 'precompile:0x10'"),
            ("cause = 'precompile'", "kind = 'hang'"),
            ("calls = '0x05'", "calls = '0x10'"),
            ("blocks_added = '>32'", "blocks_added = '<=32'"),
            ("blocks_added = 33", "blocks_added = 3"),
            ("fork = 'cancun..Prague'", "fork = '>= Osaka'"),
            ("says = 'gas (3'", "says = 'gas .3'"),
            (r"says = { pattern = '\d left' }", "says = { pattern = '^gas' }"),
        ] {
            assert_eq!((holds(yes), holds(no)), (Ok(true), Ok(false)), "{yes} / {no}");
        }
    }

    #[test]
    fn what_is_unknown_or_empty_is_refused_by_name() {
        for (when, named) in [
            ("", "`when` is empty"),
            ("opcod = 'CALL'", "unknown fact `opcod`"),
            ("opcode = 'CAL'", "\"CAL\" is no `opcode`"),
            ("says = ''", "`says` is empty"),
            ("says = { pattern = 'a*' }", "matches an empty text"),
            ("opcode = []", "`opcode` is empty"),
            ("opcode = { pattern = 'CALL' }", "takes no pattern"),
            ("fork = 'Prag'", "\"Prag\" is no `fork`"),
            ("gas_used = '9..1'", "is empty"),
            ("lane = 'ev'", "\"ev\" is no `lane`"),
            ("cause = 'precompile 0x05'", "is no `cause`"),
        ] {
            assert!(
                holds(when).is_err_and(|error| error.contains(named)),
                "{when}: {:?}",
                holds(when)
            );
        }
    }
}
