//! A real difference that needs no new finding.

use crate::{Mismatch, When};
use dissent_chain::Fork;
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deviation {
    pub name: String,
    /// Where it is public. A bundled manifest must give one.
    #[serde(default)]
    pub link: String,
    #[serde(default)]
    pub reason: String,
    /// The releases that have it. Without them, all do.
    pub versions: Option<VersionReq>,
    /// The first fork and the last. Without them, it holds at each.
    pub forks: Option<(Fork, Fork)>,
    /// A file that shows it, from the manifest's folder.
    pub input: Option<String>,
    pub when: When,
}

impl Deviation {
    pub fn is_in(&self, version: &Version) -> bool {
        self.versions.as_ref().is_none_or(|versions| versions.matches(version))
    }

    /// `message` is the client's own answer.
    pub fn matches(&self, mismatch: &Mismatch, message: &str) -> bool {
        let is_at = |(first, last)| mismatch.is_at(|fork| (first..=last).contains(&fork));
        self.forks.is_none_or(is_at) && self.when.matches(mismatch, message)
    }
}
