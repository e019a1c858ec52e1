//! `clients/NAME.toml`. `docs/clients.md` explains each key.

use dissent_chain::{Depth, Fork};
use dissent_oracle::Deviation;
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub(crate) type Command = Vec<String>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    /// The release that the bare name means.
    pub(crate) version: Version,
    /// The EVM inside it, if it is not its own.
    pub(crate) evm: Option<String>,
    /// The first whose range holds a version applies.
    #[serde(rename = "build")]
    pub(crate) builds: Vec<Build>,
    #[serde(default, rename = "deviation")]
    pub(crate) deviations: Vec<RangedDeviation>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Build {
    pub(crate) versions: VersionReq,
    /// The first fork and the last.
    pub(crate) forks: (Fork, Fork),
    #[serde(default)]
    pub(crate) depths: Vec<Depth>,
    /// It is compiled into dissent.
    #[serde(default)]
    pub(crate) embedded: bool,
    pub(crate) install: Option<Install>,
    pub(crate) adapter: Option<Command>,
    pub(crate) node: Option<Launch>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Install {
    /// Each program that the steps run, with how to get it.
    pub(crate) needs: BTreeMap<String, String>,
    /// Folders of `adapters/` whose files are copied into the install folder, in order.
    pub(crate) sources: Vec<String>,
    /// Run first, for any release but the pinned one.
    #[serde(default)]
    pub(crate) select_release: Vec<Command>,
    /// Run first, for the user's checkout.
    #[serde(default)]
    pub(crate) select_checkout: Vec<Command>,
    pub(crate) steps: Vec<Command>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Launch {
    /// The node's program, which the user's own binary replaces.
    pub(crate) binary: String,
    /// Written into the node's folder.
    #[serde(default)]
    pub(crate) files: BTreeMap<String, String>,
    /// Run to their end before the node starts.
    #[serde(default)]
    pub(crate) prepare: Vec<Command>,
    pub(crate) command: Command,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct RangedDeviation {
    #[serde(default)]
    pub(crate) versions: VersionReq,
    #[serde(flatten)]
    pub(crate) deviation: Deviation,
}
