//! When a chain's forks activate.

use super::{Fork, UnknownFork};
use serde::{Deserialize, Serialize};
use std::str::FromStr;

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
        let upgrade = |part: &str| {
            let (next, at) = part.rsplit_once("at")?;
            let at = at.strip_prefix("time").unwrap_or(at).replace('k', "000");
            Some((next.parse().ok()?, at.parse().ok()?))
        };
        let transition = |name: &str| {
            let (first, rest) = name.split_once("to")?;
            let upgrades = rest.split("to").map(upgrade).collect::<Option<_>>()?;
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
    fn a_network_can_have_several_transitions() {
        let schedule: ForkSchedule = "ShanghaiToCancunAtTime24ToPragueAtTime1k".parse().unwrap();
        assert_eq!(schedule.upgrades, [(Fork::Cancun, 24), (Fork::Prague, 1_000)]);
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
    fn a_fork_keeps_what_its_entry_does_not_change() {
        let schedule: ForkSchedule = "BPO2ToAmsterdamAtTime15k".parse().unwrap();
        let [before, after] = [14_999, 15_000].map(|time| schedule.at(1, time));
        assert_eq!(after.previous(), Some(before));
        assert_eq!(after.blob_params(), before.blob_params());
        assert_eq!([before, after].map(|fork| fork.has(crate::Eip::StateGas)), [false, true]);
        assert_eq!([before, after].map(Fork::is_experimental), [false, true]);
    }

    #[test]
    fn an_unknown_fork_is_named_with_the_known_ones() {
        let error = "Frontier".parse::<ForkSchedule>().unwrap_err().to_string();
        assert!(error.contains("\"Frontier\"") && error.contains("Osaka"), "{error}");
    }
}
