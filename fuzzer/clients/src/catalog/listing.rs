//! Which clients there are, and which of them are ready to run.

use super::{ParsedName, missing_program, ranges};
use crate::manifest::Build;
use crate::{Catalog, Layer};
use anyhow::Result;
use dissent_chain::{Depth, Fork};
use dissent_util::files;
use std::path::PathBuf;

/// One line of `dissent clients list`.
#[derive(Debug, serde::Serialize)]
pub struct Listing {
    pub name: String,
    pub version: String,
    pub layer: Layer,
    pub embedded: bool,
    pub installed: bool,
    /// Its manifest has not been seen to work, here or by its makers.
    pub untested: bool,
    pub forks: (Fork, Fork),
    /// Of its last fork, if that is experimental.
    pub draft: Option<String>,
    pub depths: Vec<Depth>,
    pub state_transition: bool,
    pub node: bool,
    /// The names under which its stock tools run.
    pub tools: Vec<String>,
    /// The ranges of releases that can be installed.
    pub releases: Vec<String>,
}

impl Catalog {
    /// Each client at its pinned version.
    pub fn list(&self) -> Result<Vec<Listing>> {
        let listing = |name: &String| {
            let parsed @ ParsedName { manifest, build, tool, .. } = &self.parse(name)?;
            let installed = parsed.installation();
            Ok(Listing {
                name: name.clone(),
                version: manifest.version.to_string(),
                layer: manifest.layer,
                embedded: build.embedded,
                installed: installed.map_or(missing_program(build).is_none(), |it| it.exists()),
                untested: manifest.untested && !self.checked_stamp(name).exists(),
                forks: build.forks,
                draft: build.draft.clone().filter(|_| build.forks.1.is_experimental()),
                depths: tool.map_or(build.depths.clone(), |kind| vec![kind.depth()]),
                state_transition: manifest.layer == Layer::Consensus
                    && (build.adapter.is_some() || build.transition.is_some()),
                node: has_node(build),
                tools: build.tools.keys().map(|kind| format!("{name}{}", kind.suffix())).collect(),
                releases: ranges(manifest),
            })
        };
        self.manifests.keys().map(listing).collect()
    }

    /// The names of the clients whose pinned release is ready to run.
    pub fn installed(&self) -> Result<Vec<String>> {
        let ready =
            self.list()?.into_iter().filter(|listing| listing.installed && !listing.untested);
        Ok(ready.map(|listing| listing.name).collect())
    }

    /// The installed releases of consensus clients that have a node, which a pinned one may lack.
    pub fn installed_beacon_nodes(&self) -> Vec<String> {
        let consensus = self.manifests.iter().filter(|(_, it)| it.layer == Layer::Consensus);
        let releases = consensus.flat_map(|(name, manifest)| {
            manifest.builds.iter().map(move |it| format!("{name}@{}", it.versions).replace('=', ""))
        });
        let is_ready = |full_name: &String| {
            let Ok(parsed) = self.parse(full_name) else { return false };
            has_node(parsed.build) && parsed.installation().is_some_and(|it| it.exists())
        };
        releases.filter(is_ready).collect()
    }

    /// Notes that a client has passed its checks on this machine.
    pub fn mark_checked(&self, full_name: &str) -> Result<()> {
        let ParsedName { name, manifest, .. } = self.parse(full_name)?;
        if manifest.untested { files::write_whole(&self.checked_stamp(name), &[]) } else { Ok(()) }
    }

    fn checked_stamp(&self, name: &str) -> PathBuf {
        self.home.join("clients").join(name).join("checked")
    }
}

fn has_node(build: &Build) -> bool {
    build.node.as_ref().is_some_and(|node| !node.binary.is_empty())
}
