//! Named counters in a tree. A campaign's summary is the sum of its workers' counters.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Counters {
    Count(u64),
    Group(BTreeMap<String, Counters>),
}

impl Default for Counters {
    fn default() -> Self {
        Self::Group(BTreeMap::new())
    }
}

impl Counters {
    pub fn add(&mut self, path: &[&str], amount: u64) {
        let counter = self.entry(path);
        *counter = Self::Count(counter.total() + amount);
    }

    pub fn set(&mut self, path: &[&str], value: u64) {
        *self.entry(path) = Self::Count(value);
    }

    /// It does nothing if `from` has none.
    pub fn move_one(&mut self, from: &[&str], to: &[&str]) {
        match self.get(from) {
            0 => return,
            1 => self.remove(from),
            count => self.set(from, count - 1),
        }
        self.add(to, 1);
    }

    pub fn remove(&mut self, path: &[&str]) {
        if let Some((name, parent)) = path.split_last()
            && let Self::Group(group) = self.entry(parent)
        {
            group.remove(*name);
        }
    }

    /// The sum of every counter at or under `path`.
    pub fn get(&self, path: &[&str]) -> u64 {
        self.find(path).map_or(0, Self::total)
    }

    pub fn children(&self, path: &[&str]) -> impl Iterator<Item = (&str, &Self)> + use<'_> {
        let group = match self.find(path) {
            Some(Self::Group(group)) => Some(group),
            _ => None,
        };
        group.into_iter().flatten().map(|(name, child)| (name.as_str(), child))
    }

    pub fn merge(&mut self, other: &Self) {
        self.combine(other, |own, other| own + other);
    }

    /// Keeps the higher of each pair of counters.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, u64::max);
    }

    fn combine(&mut self, other: &Self, pair: fn(u64, u64) -> u64) {
        match other {
            Self::Count(value) => self.set(&[], pair(self.total(), *value)),
            Self::Group(group) => {
                group.iter().for_each(|(key, it)| self.entry(&[key]).combine(it, pair))
            }
        }
    }

    fn total(&self) -> u64 {
        match self {
            Self::Count(count) => *count,
            Self::Group(group) => group.values().map(Self::total).sum(),
        }
    }

    fn find(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |node, name| match node {
            Self::Group(group) => group.get(*name),
            Self::Count(_) => None,
        })
    }

    fn entry(&mut self, path: &[&str]) -> &mut Self {
        let (Some((name, rest)), Self::Group(_)) = (path.split_first(), &self) else { return self };
        let Self::Group(group) = self else { unreachable!("matched above") };
        if !group.contains_key(*name) {
            group.insert((*name).into(), Self::default());
        }
        group.get_mut(*name).expect("inserted above").entry(rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_adds_counters_with_the_same_path() {
        let (mut first, mut second) = (Counters::default(), Counters::default());
        first.add(&["clients", "geth", "cases"], 2);
        second.add(&["clients", "geth", "cases"], 3);
        second.add(&["clients", "revm", "cases"], 7);
        first.merge(&second);
        assert_eq!(first.get(&["clients", "geth", "cases"]), 5);
        assert_eq!(first.get(&["clients"]), 12);
        assert_eq!(first.get(&["lanes"]), 0);
    }

    #[test]
    fn moving_a_count_keeps_the_sum() {
        let mut counters = Counters::default();
        counters.add(&["refused"], 2);
        for _ in 0..3 {
            counters.move_one(&["refused"], &["wrong"]);
        }
        assert_eq!(Vec::from_iter(counters.children(&[])), [("wrong", &Counters::Count(2))]);
    }
}
