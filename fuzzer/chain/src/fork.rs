//! Forks and when they activate. To add a fork, extend [`Fork`] and follow the compiler's errors.

use crate::listed_enum::listed_enum;
use alloy_eips::eip7840::BlobParams;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

listed_enum! {
    /// Stored and sent by name, so that a new fork breaks no format.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
    #[serde(try_from = "String", into = "String")]
    pub enum Fork {
        Istanbul,
        Berlin,
        London,
        Paris,
        Shanghai,
        Cancun,
        Prague,
        Osaka,
        Bpo1,
        Bpo2,
        Amsterdam,
    }
}

impl Fork {
    /// Its rules still move, so clients that follow different drafts will differ.
    pub fn is_experimental(self) -> bool {
        self == Self::Amsterdam
    }

    /// The consensus layer's half of the same upgrade.
    pub fn consensus_name(self) -> Option<&'static str> {
        match self {
            Self::Istanbul | Self::Berlin | Self::London => None,
            Self::Paris => Some("bellatrix"),
            Self::Shanghai => Some("capella"),
            Self::Cancun => Some("deneb"),
            Self::Prague => Some("electra"),
            Self::Osaka | Self::Bpo1 | Self::Bpo2 => Some("fulu"),
            Self::Amsterdam => Some("gloas"),
        }
    }

    /// The fork whose rules it has. One that changes only the blob parameters (EIP-7892) has its
    /// predecessor's.
    pub fn rules(self) -> Self {
        if matches!(self, Self::Bpo1 | Self::Bpo2) { Self::Osaka } else { self }
    }

    /// Whether a campaign at this fork also tests the other, which differs at most in its blobs.
    pub fn covers(self, other: Self) -> bool {
        (self.rules()..=self).contains(&other)
    }

    pub fn previous(self) -> Option<Self> {
        Self::ALL.into_iter().rfind(|&fork| fork < self)
    }

    /// Forks after the merge activate at a timestamp, earlier ones at a block number.
    pub fn activates_by_time(self) -> bool {
        self > Self::Paris
    }

    pub fn blob_params(self) -> Option<BlobParams> {
        match self {
            Self::Istanbul | Self::Berlin | Self::London | Self::Paris | Self::Shanghai => None,
            Self::Cancun => Some(BlobParams::cancun()),
            Self::Prague => Some(BlobParams::prague()),
            Self::Osaka => Some(BlobParams::osaka()),
            Self::Bpo1 => Some(BlobParams::bpo1()),
            Self::Bpo2 | Self::Amsterdam => Some(BlobParams::bpo2()),
        }
    }
}

impl fmt::Display for Fork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bpo1 => f.write_str("BPO1"),
            Self::Bpo2 => f.write_str("BPO2"),
            other => fmt::Debug::fmt(other, f),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("unknown fork {0:?}; dissent knows {names}", names = Fork::ALL.map(String::from).join(", "))]
pub struct UnknownFork(pub String);

impl FromStr for Fork {
    type Err = UnknownFork;

    fn from_str(name: &str) -> Result<Self, UnknownFork> {
        if name.eq_ignore_ascii_case("merge") {
            return Ok(Self::Paris);
        }
        let is_name = |own: &str| own.eq_ignore_ascii_case(name);
        let named =
            |it: &Self| is_name(&it.to_string()) || it.consensus_name().is_some_and(is_name);
        Self::ALL.into_iter().find(named).ok_or_else(|| UnknownFork(name.into()))
    }
}

impl TryFrom<String> for Fork {
    type Error = UnknownFork;

    fn try_from(name: String) -> Result<Self, UnknownFork> {
        name.parse()
    }
}

impl From<Fork> for String {
    fn from(fork: Fork) -> Self {
        fork.to_string()
    }
}

/// The fork at genesis, and each later one with the block number or timestamp that activates it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ForkSchedule {
    pub first: Fork,
    #[serde(default)]
    pub upgrades: Vec<(Fork, u64)>,
}

impl ForkSchedule {
    pub fn fixed(fork: Fork) -> Self {
        Self { first: fork, upgrades: Vec::new() }
    }

    pub fn last(&self) -> Fork {
        self.upgrades.last().map_or(self.first, |&(fork, _)| fork)
    }

    pub fn activation(&self, fork: Fork) -> Option<u64> {
        if fork <= self.first {
            return Some(0);
        }
        self.upgrades.iter().find(|&&(upgrade, _)| upgrade >= fork).map(|&(_, at)| at)
    }

    pub fn at(&self, number: u64, timestamp: u64) -> Fork {
        let active = |&&(fork, at): &&(Fork, u64)| {
            at <= if fork.activates_by_time() { timestamp } else { number }
        };
        self.upgrades.iter().rfind(active).map_or(self.first, |&(fork, _)| fork)
    }
}

/// Reads a fixture's network name, such as `Cancun` or `CancunToPragueAtTime15k`.
impl FromStr for ForkSchedule {
    type Err = UnknownFork;

    fn from_str(network: &str) -> Result<Self, UnknownFork> {
        let transition = |name: &str| {
            let (first, rest) = name.split_once("to")?;
            let (next, at) = rest.rsplit_once("at")?;
            let at = at.strip_prefix("time").unwrap_or(at).replace('k', "000");
            let upgrades = vec![(next.parse().ok()?, at.parse().ok()?)];
            Some(Self { first: first.parse().ok()?, upgrades })
        };
        transition(&network.to_ascii_lowercase())
            .map_or_else(|| network.parse().map(Self::fixed), Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transition_by_time_ignores_block_numbers() {
        let schedule: ForkSchedule = "CancunToPragueAtTime15k".parse().unwrap();
        assert_eq!(schedule.at(20_000, 14_999), Fork::Cancun);
        assert_eq!(schedule.at(1, 15_000), Fork::Prague);
        assert_eq!(schedule.activation(Fork::Shanghai), Some(0));
        assert_eq!(schedule.activation(Fork::Osaka), None);
    }

    #[test]
    fn a_transition_before_the_merge_goes_by_block_number() {
        let schedule: ForkSchedule = "BerlinToLondonAt5".parse().unwrap();
        assert_eq!(schedule.at(4, 1_000), Fork::Berlin);
        assert_eq!(schedule.at(5, 0), Fork::London);
    }

    #[test]
    fn blob_forks_have_the_names_that_runners_know_and_osakas_rules() {
        let schedule: ForkSchedule = "BPO1ToBPO2AtTime15k".parse().unwrap();
        assert_eq!([schedule.first, schedule.last()].map(String::from), ["BPO1", "BPO2"]);
        let covered = Fork::ALL.into_iter().filter(|&fork| Fork::Bpo2.covers(fork));
        assert_eq!(Vec::from_iter(covered), [Fork::Osaka, Fork::Bpo1, Fork::Bpo2]);
        assert_eq!("fulu".parse::<Fork>().unwrap(), Fork::Osaka);
    }

    #[test]
    fn an_unknown_fork_is_named_with_the_known_ones() {
        let error = "Frontier".parse::<ForkSchedule>().unwrap_err().to_string();
        assert!(error.contains("\"Frontier\"") && error.contains("Osaka"), "{error}");
    }
}
