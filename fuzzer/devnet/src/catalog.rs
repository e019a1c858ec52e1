//! The known clients, and how a name becomes one that can run.

use crate::install::Installation;
use crate::manifest::{Build, Launch, Layer, Manifest, ToolKind};
use crate::source::{Origin, Source};
use crate::template::Values;
use crate::{ATTACHED, Attachment, Client};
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
    pub layer: Layer,
    pub embedded: bool,
    pub installed: bool,
    /// Its manifest has not been seen to work, here or by its makers.
    pub untested: bool,
    pub forks: (Fork, Fork),
    pub depths: Vec<Depth>,
    pub state_transition: bool,
    pub node: bool,
    /// The names under which its stock tools run.
    pub tools: Vec<String>,
    /// The ranges of releases that can be installed.
    pub releases: Vec<String>,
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
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Each client at its pinned version.
    pub fn list(&self) -> Result<Vec<Listing>> {
        let listing = |(name, manifest): (&String, &Manifest)| {
            let source = Source::parse(None, manifest)?;
            let build = build_for(name, manifest, &source)?;
            let installed = self.installation(name, build, &source);
            Ok(Listing {
                name: name.clone(),
                version: manifest.version.to_string(),
                layer: manifest.layer,
                embedded: build.embedded,
                installed: installed
                    .map_or(missing_program(build).is_none(), |installation| installation.exists()),
                untested: manifest.untested && !self.checked_stamp(name).exists(),
                forks: build.forks,
                depths: default_tool(build).map_or(build.depths.clone(), |kind| vec![kind.depth()]),
                state_transition: manifest.layer == Layer::Consensus && build.adapter.is_some(),
                node: build.node.as_ref().is_some_and(|node| !node.binary.is_empty()),
                tools: build.tools.keys().map(|kind| format!("{name}{}", kind.suffix())).collect(),
                releases: ranges(manifest),
            })
        };
        self.manifests.iter().map(listing).collect()
    }

    /// The names of the clients whose pinned release is ready to run.
    pub fn installed(&self) -> Result<Vec<String>> {
        let ready =
            self.list()?.into_iter().filter(|listing| listing.installed && !listing.untested);
        Ok(ready.map(|listing| listing.name).collect())
    }

    /// The installed releases of consensus clients that have a node, which a pinned one may lack.
    pub fn installed_beacon_nodes(&self) -> Vec<String> {
        let releases = self
            .manifests
            .iter()
            .filter(|(_, manifest)| manifest.layer == Layer::Consensus)
            .flat_map(|(name, manifest)| {
                manifest
                    .builds
                    .iter()
                    .map(move |build| format!("{name}@{}", build.versions).replace('=', ""))
            });
        let is_ready = |full_name: &String| {
            self.parse(full_name).is_ok_and(|Choice { name, build, source, .. }| {
                build.node.as_ref().is_some_and(|node| !node.binary.is_empty())
                    && self.installation(name, build, &source).is_some_and(|it| it.exists())
            })
        };
        releases.filter(is_ready).collect()
    }

    /// Notes that a client has passed its checks on this machine.
    pub fn mark_checked(&self, full_name: &str) -> Result<()> {
        let Choice { name, manifest, .. } = self.parse(full_name)?;
        if manifest.untested { files::write_whole(&self.checked_stamp(name), &[]) } else { Ok(()) }
    }

    fn checked_stamp(&self, name: &str) -> PathBuf {
        self.home.join("clients").join(name).join("checked")
    }

    /// A node that the user started. If `name` is a known client's, it has that one's deviations.
    pub fn attach(
        &self,
        name: &str,
        attachment: &Attachment,
        allow_remote: bool,
    ) -> Result<Client> {
        let version = String::from("unknown");
        let stranger = Voter { version: version.clone(), evm: name.into(), deviations: Vec::new() };
        Ok(Client {
            name: format!("{name}@{ATTACHED}"),
            version,
            layer: Layer::Execution,
            forks: (Fork::Paris, Fork::Amsterdam),
            depths: Vec::new(),
            embedded: None,
            slowness: 1,
            voter: self
                .manifests
                .get(name)
                .map_or(stranger, |manifest| voter(name, manifest, &manifest.version)),
            adapter: Vec::new(),
            tool: None,
            node: None,
            durable_node: None,
            is_disturbed: false,
            attached: Some(attachment.endpoints(allow_remote)?),
            values: Values::default(),
        })
    }

    /// Fails on a name or version that no manifest has, before any time goes into installing the others.
    pub fn resolve_all(&self, names: &[String]) -> Result<Vec<Client>> {
        names.iter().try_for_each(|name| self.parse(name).map(drop))?;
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
        let Choice { name, manifest, build, tool, source } = self.parse(full_name)?;
        let mut client = Client {
            name: full_name.into(),
            version: source.version.to_string(),
            layer: manifest.layer,
            forks: build.forks,
            depths: tool.map_or(build.depths.clone(), |kind| vec![kind.depth()]),
            embedded: (build.embedded && tool.is_none()).then(|| name.into()),
            slowness: build.slowness.unwrap_or(1),
            voter: voter(name, manifest, &source.version),
            adapter: build.adapter.clone().unwrap_or_default(),
            tool: tool.map(|kind| (kind, build.tools[&kind].clone())),
            node: build.node.clone().filter(|_| tool.is_none() || tool == default_tool(build)),
            durable_node: None,
            is_disturbed: false,
            attached: None,
            values: Values::default()
                .with_path("dissent", &env::current_exe()?)
                .with("version", &source.version),
        };
        match (&source.origin, self.installation(name, build, &source)) {
            (Origin::Binary(binary), _) => client.use_binary(binary)?,
            (_, Some(installation)) => {
                installation.ensure().with_context(|| format!("cannot install {full_name}"))?;
                client.values = client.values.with_path("home", installation.folder());
            }
            (Origin::Checkout(_), None) => {
                bail!("{name}'s manifest does not say how to build a checkout")
            }
            (_, None) => {
                if let Some(program) = missing_program(build) {
                    bail!(
                        "`{program}` is not on PATH; put it there, or give its path as in {name}@./{program}"
                    );
                }
            }
        }
        if let Some((durable, installation)) = self.durable(name, build, &source)
            && installation.is_current()?
        {
            let home = Values::default().with_path("home", installation.folder());
            client.durable_node =
                Some(Launch { binary: home.fill(&durable.binary), ..durable.clone() });
        }
        client.node.take_if(|node| node.binary.is_empty());
        let is_foreign = build.install.is_none() || matches!(source.origin, Origin::Binary(_));
        if is_foreign
            && let Some(version) =
                client.read_version().with_context(|| format!("cannot run {full_name}"))?
        {
            if source.origin == Origin::Release && version != source.version {
                bail!(
                    "the {name} on PATH is {version}; give the path of {}, as in {name}@./{name}",
                    source.version
                );
            }
            client.voter = voter(name, manifest, &version);
        }
        Ok(client)
    }

    /// Builds a client's durable node, if its manifest has one.
    pub fn install_durable(&self, full_name: &str) -> Result<()> {
        let Choice { name, build, source, .. } = self.parse(full_name)?;
        let installed = self.durable(name, build, &source).map_or(Ok(()), |(_, it)| it.ensure());
        installed.with_context(|| format!("cannot build the durable node of {full_name}"))
    }

    fn durable<'a>(
        &self,
        name: &'a str,
        build: &'a Build,
        source: &'a Source,
    ) -> Option<(&'a Launch, Installation<'a>)> {
        let durable =
            build.durable.as_ref().filter(|_| !matches!(source.origin, Origin::Binary(_)))?;
        Some((
            &durable.node,
            Installation::new(&self.home, name, &durable.install, source).labelled("durable"),
        ))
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
