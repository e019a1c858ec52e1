//! The registry of lanes. To add one, list its setup in [`LANES`]: every command then loops over it.

pub(crate) mod entry;

use anyhow::Result;
use clap::builder::PossibleValue;
use dissent_oracle::Reproducer;
use dissent_registration::{LaneRegistration, ReproducerOf};
use entry::LaneEntry;
use itertools::Itertools;
use serde::Deserialize;

pub(crate) static LANES: &[LaneName] = &[
    LaneName(&LaneEntry::of::<dissent_evm::EvmSetup>()),
    LaneName(&LaneEntry::of::<dissent_engine_api::EngineApiSetup>()),
    LaneName(&LaneEntry::of::<dissent_devp2p::Devp2pSetup>()),
    LaneName(&LaneEntry::of::<dissent_beacon::BeaconSetup>()),
    LaneName(&LaneEntry::of::<dissent_faults::FaultsSetup>()),
];

/// A lane, as a flag or a file names it.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct LaneName(pub(crate) &'static LaneEntry);

pub(crate) fn all() -> impl Iterator<Item = &'static LaneEntry> {
    LANES.iter().map(|lane| lane.0)
}

pub(crate) fn named(name: &str) -> Option<&'static LaneEntry> {
    all().find(|lane| lane.name == name)
}

impl LaneName {
    /// For the commands that are about one lane.
    pub(crate) fn of<S: LaneRegistration>() -> Self {
        Self(named(<ReproducerOf<S>>::LANE).expect("every lane is registered"))
    }
}

impl TryFrom<String> for LaneName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let names = all().map(|lane| lane.name).join(", ");
        named(&name)
            .map(Self)
            .ok_or_else(|| format!("there is no lane {name:?}; choose from {names}"))
    }
}

impl clap::ValueEnum for LaneName {
    fn value_variants<'a>() -> &'a [Self] {
        LANES
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.0.name).help(self.0.info.about))
    }
}
