//! The known clients, and how a name becomes one that can run.

use crate::install::{Installation, Source};
use crate::manifest::{Build, Manifest};
use crate::template::Values;
use crate::{Client, Limits, ProcessAdapter};
use anyhow::{Context, Result, anyhow, bail};
use dissent_chain::{Depth, Fork};
use dissent_oracle::{Voter, bad_input, files};
use etcetera::BaseStrategy;
use include_dir::{Dir, include_dir};
use semver::Version;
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

/// One line of `dissent clients list`.
#[derive(Debug, serde::Serialize)]
pub struct Listing {
    pub name: String,
    pub version: String,
    pub embedded: bool,
    pub installed: bool,
    pub forks: (Fork, Fork),
    pub depths: Vec<Depth>,
    pub node: bool,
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

    /// Each client at its pinned version.
    pub fn list(&self) -> Result<Vec<Listing>> {
        let listing = |(name, manifest): (&String, &Manifest)| {
            let build = build_for(name, manifest, &manifest.version)?;
            let installed =
                self.installation(name, build, Source::Pinned(manifest.version.clone()));
            Ok(Listing {
                name: name.clone(),
                version: manifest.version.to_string(),
                embedded: build.embedded,
                installed: installed.is_none_or(|installation| installation.exists()),
                forks: build.forks,
                depths: build.depths.clone(),
                node: build.node.is_some(),
            })
        };
        self.manifests.iter().map(listing).collect()
    }

    /// The names of the clients whose pinned release is ready to run.
    pub fn installed(&self) -> Result<Vec<String>> {
        let ready = self.list()?.into_iter().filter(|listing| listing.installed);
        Ok(ready.map(|listing| listing.name).collect())
    }

    /// Fails on a name that no manifest has, before any time goes into installing the others.
    pub fn resolve_all(&self, names: &[String]) -> Result<Vec<Client>> {
        names.iter().try_for_each(|name| self.manifest(name).map(drop))?;
        let mut clients: Vec<Client> = Vec::new();
        for name in names {
            if clients.iter().all(|client| client.name != *name) {
                clients.push(self.resolve(name)?);
            }
        }
        Ok(clients)
    }

    /// Resolves `NAME`, `NAME@VERSION` or `NAME@PATH`, and installs it if it is not installed.
    pub fn resolve(&self, full_name: &str) -> Result<Client> {
        let (name, manifest, suffix) = self.manifest(full_name)?;
        let source = Source::parse(suffix, &manifest.version)?;
        let version = source.release().unwrap_or(&manifest.version);
        let build = build_for(name, manifest, version)?;
        let mut client = Client {
            name: full_name.into(),
            version: version.to_string(),
            forks: build.forks,
            depths: build.depths.clone(),
            embedded: build.embedded.then(|| name.into()),
            voter: voter(name, manifest, version),
            adapter: Vec::new(),
            node: build.node.clone(),
            values: Values::default().with_path("dissent", &env::current_exe()?),
        };
        if let Source::Binary(binary) = &source {
            let node = client.node.as_mut().ok_or_else(|| {
                bad_input(format!("{name} has no node, so {full_name} must name a folder"))
            })?;
            node.binary = "{own_binary}".into();
            client.values = client.values.with_path("own_binary", binary);
            (client.depths, client.embedded, client.version) =
                (Vec::new(), None, "own binary".into());
            return Ok(client);
        }
        let from_checkout = matches!(source, Source::Checkout(_));
        match self.installation(name, build, source) {
            Some(installation) => {
                installation.ensure().with_context(|| format!("cannot install {full_name}"))?;
                client.values = client.values.with_path("home", installation.folder());
            }
            None if from_checkout => {
                bail!("{name}'s manifest does not say how to build a checkout")
            }
            None => {}
        }
        client.adapter = client.values.fill_all(build.adapter.as_deref().unwrap_or_default());
        if from_checkout && client.has_adapter() {
            client.version = ProcessAdapter::new(&client, Limits::default())
                .version()
                .map_err(|fault| anyhow!("{full_name} {fault}"))?;
        }
        Ok(client)
    }

    fn manifest<'a>(&self, full_name: &'a str) -> Result<(&'a str, &Manifest, Option<&'a str>)> {
        let (name, suffix) = full_name
            .split_once('@')
            .map_or((full_name, None), |(name, suffix)| (name, Some(suffix)));
        let manifest = self.manifests.get(name).ok_or_else(|| {
            let known = self.manifests.keys().cloned().collect::<Vec<_>>().join(", ");
            bad_input(format!("unknown client {name:?}; choose from {known}"))
        })?;
        Ok((name, manifest, suffix))
    }

    fn installation<'a>(
        &self,
        name: &'a str,
        build: &'a Build,
        source: Source,
    ) -> Option<Installation<'a>> {
        build.install.as_ref().map(|recipe| Installation::new(&self.home, name, recipe, source))
    }
}

fn build_for<'a>(name: &str, manifest: &'a Manifest, version: &Version) -> Result<&'a Build> {
    manifest.builds.iter().find(|build| build.versions.matches(version)).ok_or_else(|| {
        let ranges: Vec<_> =
            manifest.builds.iter().map(|build| build.versions.to_string()).collect();
        anyhow!("{name} {version} cannot be installed; its manifest covers {}", ranges.join("; "))
    })
}

fn voter(name: &str, manifest: &Manifest, version: &Version) -> Voter {
    let applying = manifest.deviations.iter().filter(|ranged| ranged.versions.matches(version));
    Voter {
        version: version.to_string(),
        evm: manifest.evm.clone().unwrap_or_else(|| name.into()),
        deviations: applying.map(|ranged| ranged.deviation.clone()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bundled_deviation_is_public_and_narrow() {
        for file in MANIFESTS.files() {
            let manifest: Manifest = toml::from_slice(file.contents()).unwrap();
            for ranged in manifest.deviations {
                let deviation = ranged.deviation;
                assert!(deviation.link.starts_with("https://"), "{} has no link", deviation.name);
                assert!(
                    !deviation.when.is_empty() && !deviation.reason.is_empty(),
                    "{}",
                    deviation.name
                );
            }
        }
    }
}
