//! The known clients, and what a name stands for.

pub(crate) mod listing;
mod resolve;

use crate::install::Installation;
use crate::install::source::{Source, SourceKind};
use crate::manifest::{Build, Manifest, NodeRecipe, ToolKind};
use anyhow::{Context, Result};
use dissent_util::{bad_input, files};
use etcetera::BaseStrategy;
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::env;
use std::path::{self, Path, PathBuf};

static MANIFESTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../clients");

/// A client that is compiled into this program.
#[derive(Clone, Copy)]
pub struct Builtin {
    pub name: &'static str,
    pub version: &'static str,
    pub make: fn() -> Box<dyn dissent_adapter::ClientLibrary>,
}

pub struct Catalog {
    home: PathBuf,
    manifests: BTreeMap<String, Manifest>,
}

impl Catalog {
    /// Reads the bundled manifests, and then the user's own in `DISSENT_HOME/manifests`.
    pub fn open() -> Result<Self> {
        let home = match env::var_os("DISSENT_HOME").filter(|home| !home.is_empty()) {
            Some(home) => path::absolute(home)?,
            None => etcetera::choose_base_strategy()
                .context("no home folder; set DISSENT_HOME")?
                .cache_dir()
                .join("dissent"),
        };
        let stem =
            |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut manifests = BTreeMap::new();
        for file in MANIFESTS.files() {
            manifests.insert(stem(file.path()), toml::from_slice(file.contents())?);
        }
        for path in files::visible_entries(&home.join("manifests"))? {
            if path.extension().is_some_and(|extension| extension == "toml") {
                manifests.insert(stem(&path), files::read_toml(&path)?);
            }
        }
        Ok(Self { home, manifests })
    }

    /// Every name that [`Self::resolve`] may take, without a version.
    pub fn names(&self) -> Vec<String> {
        let suffixes = [String::new()].into_iter().chain(ToolKind::ALL.map(ToolKind::suffix));
        let pairs = self.manifests.keys().cartesian_product(suffixes);
        pairs.map(|(name, suffix)| format!("{name}{suffix}")).collect()
    }

    /// Where clients are installed.
    pub fn home(&self) -> &Path {
        &self.home
    }

    fn parse<'a>(&'a self, full_name: &str) -> Result<ParsedName<'a>> {
        let (name, suffix) = full_name.split_once('@').unzip();
        let name = name.unwrap_or(full_name);
        let of_tool = |kind: ToolKind| {
            Some((self.manifests.get_key_value(name.strip_suffix(&kind.suffix())?)?, Some(kind)))
        };
        let plain = self.manifests.get_key_value(name).map(|found| (found, None));
        let ((name, manifest), tool) =
            plain.or_else(|| ToolKind::ALL.into_iter().find_map(of_tool)).ok_or_else(|| {
                let known = self.manifests.keys().join(", ");
                bad_input(format!("unknown client {name:?}; choose from {known}"))
            })?;
        let source = Source::parse(suffix, manifest)?;
        let (version, is_checkout) = (&source.version, source.checkout().is_some());
        let fits = |it: &&Build| it.versions.matches(version) && !(it.embedded && is_checkout);
        let build = manifest.builds.iter().find(fits).with_context(|| {
            let ranges = ranges(manifest).join("; ");
            format!("{name} {version} cannot be installed; its manifest covers {ranges}")
        })?;
        if tool.is_some_and(|kind| !build.tools.contains_key(&kind)) {
            return Err(bad_input(format!(
                "{full_name}: the manifest has no such tool for {name} {version}; see `dissent clients list`"
            )));
        }
        let tool = tool.or(default_tool(build));
        Ok(ParsedName { home: &self.home, name, manifest, build, tool, source })
    }
}

/// What a client's full name stands for.
struct ParsedName<'a> {
    home: &'a Path,
    name: &'a str,
    manifest: &'a Manifest,
    build: &'a Build,
    tool: Option<ToolKind>,
    source: Source,
}

impl ParsedName<'_> {
    fn installation(&self) -> Option<Installation<'_>> {
        Some(Installation::new(self.home, self.name, self.build.install.as_ref()?, &self.source))
    }

    fn durable(&self) -> Option<(&NodeRecipe, Installation<'_>)> {
        let is_binary = matches!(self.source.origin, SourceKind::Binary(_));
        let durable = self.build.durable.as_ref().filter(|_| !is_binary)?;
        let installation = Installation::new(self.home, self.name, &durable.install, &self.source);
        Some((&durable.node, installation.labelled("durable")))
    }
}

fn ranges(manifest: &Manifest) -> Vec<String> {
    manifest.builds.iter().map(|build| build.versions.to_string()).collect()
}

/// The program of a client that is only a node, if it is expected on PATH and is not there.
fn missing_program(build: &Build) -> Option<&str> {
    let node = build.node.as_ref().filter(|_| build.adapter.is_none() && build.tools.is_empty());
    let binary = node?.binary.as_str();
    (!binary.contains('{') && which::which(binary).is_err()).then_some(binary)
}

/// A client with no adapter goes by its first tool.
fn default_tool(build: &Build) -> Option<ToolKind> {
    build.tools.keys().next().copied().filter(|_| build.adapter.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bundled_deviation_is_public_and_narrow() {
        for file in MANIFESTS.files() {
            let manifest: Manifest = toml::from_slice(file.contents()).unwrap();
            for deviation in manifest.deviations {
                assert!(deviation.link.starts_with("https://"), "{} has no link", deviation.name);
                assert!(!deviation.reason.is_empty(), "{}", deviation.name);
            }
        }
    }
}
