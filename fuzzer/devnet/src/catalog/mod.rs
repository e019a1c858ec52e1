//! The known clients, and what a name stands for.

mod listing;
mod resolve;

pub use listing::Listing;

use crate::install::Installation;
use crate::manifest::{Build, Manifest, ToolKind};
use crate::source::Source;
use anyhow::{Context, Result, anyhow};
use dissent_oracle::{bad_input, files};
use etcetera::BaseStrategy;
use include_dir::{Dir, include_dir};
use std::collections::BTreeMap;
use std::env;
use std::path::{self, Path, PathBuf};

static MANIFESTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../clients");

/// A client that is compiled into this program.
#[derive(Clone, Copy)]
pub struct Builtin {
    pub name: &'static str,
    pub version: &'static str,
    pub make: fn() -> Box<dyn dissent_adapter::Client>,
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

    /// Where clients are installed.
    pub fn names(&self) -> Vec<String> {
        let tools = ToolKind::ALL.map(ToolKind::suffix);
        let with_tools = |name: &String| {
            [""].into_iter()
                .chain(tools.iter().map(String::as_str))
                .map(|suffix| format!("{name}{suffix}"))
                .collect::<Vec<_>>()
        };
        self.manifests.keys().flat_map(with_tools).collect()
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    fn parse<'a>(&'a self, full_name: &str) -> Result<Choice<'a>> {
        let (name, suffix) = full_name
            .split_once('@')
            .map_or((full_name, None), |(name, suffix)| (name, Some(suffix)));
        let of_tool = |kind: ToolKind| {
            Some((self.manifests.get_key_value(name.strip_suffix(&kind.suffix())?)?, Some(kind)))
        };
        let plain = self.manifests.get_key_value(name).map(|found| (found, None));
        let ((name, manifest), tool) =
            plain.or_else(|| ToolKind::ALL.into_iter().find_map(of_tool)).ok_or_else(|| {
                let known = self.manifests.keys().cloned().collect::<Vec<_>>().join(", ");
                bad_input(format!("unknown client {name:?}; choose from {known}"))
            })?;
        let source = Source::parse(suffix, manifest)?;
        let build = build_for(name, manifest, &source)?;
        if tool.is_some_and(|kind| !build.tools.contains_key(&kind)) {
            return Err(bad_input(format!(
                "{full_name}: the manifest has no such tool for {name} {}; see `dissent clients list`",
                source.version
            )));
        }
        Ok(Choice { name, manifest, build, tool: tool.or(default_tool(build)), source })
    }

    fn installation<'a>(
        &self,
        name: &'a str,
        build: &'a Build,
        source: &'a Source,
    ) -> Option<Installation<'a>> {
        build.install.as_ref().map(|recipe| Installation::new(&self.home, name, recipe, source))
    }
}

/// What a client's full name stands for.
struct Choice<'a> {
    name: &'a str,
    manifest: &'a Manifest,
    build: &'a Build,
    tool: Option<ToolKind>,
    source: Source,
}

fn build_for<'a>(name: &str, manifest: &'a Manifest, source: &Source) -> Result<&'a Build> {
    let version = &source.version;
    let fits = |build: &&Build| {
        build.versions.matches(version) && !(build.embedded && source.checkout().is_some())
    };
    manifest.builds.iter().find(fits).ok_or_else(|| {
        anyhow!(
            "{name} {version} cannot be installed; its manifest covers {}",
            ranges(manifest).join("; ")
        )
    })
}

fn ranges(manifest: &Manifest) -> Vec<String> {
    manifest.builds.iter().map(|build| build.versions.to_string()).collect()
}

/// The program of a client that is only a node, if it is expected on PATH and is not there.
fn missing_program(build: &Build) -> Option<&str> {
    let binary = build
        .node
        .as_ref()
        .filter(|_| build.adapter.is_none() && build.tools.is_empty())?
        .binary
        .as_str();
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
