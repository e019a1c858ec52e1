//! How a name becomes a client that can run.

use super::{ParsedName, default_tool, missing_program};
use crate::install::source::SourceKind;
use crate::manifest::template::Placeholders;
use crate::manifest::{Manifest, NodeRecipe};
use crate::{ATTACHED, Attachment, Catalog, Client, Layer, Quirks};
use anyhow::{Context, Result, bail};
use dissent_chain::{Eip, Fork};
use dissent_oracle::Voter;
use dissent_process::Timeouts;
use semver::Version;
use std::env;
use std::path::PathBuf;

impl Catalog {
    /// An attached node without a client's name may be any of them.
    fn of_any_node(&self) -> (Timeouts, Quirks) {
        let builds = self.manifests.values().flat_map(|manifest| &manifest.builds);
        let nodes: Vec<_> = builds.filter_map(|build| build.node.as_ref()).collect();
        let any = |has: fn(&Quirks) -> bool| nodes.iter().any(|node| has(&node.quirks));
        let peer = nodes.iter().map(|node| node.timeouts.peer).max().unwrap_or_default();
        let quirks = Quirks {
            blocking_forkchoice: any(|it| it.blocking_forkchoice),
            syncs_only_higher_chains: any(|it| it.syncs_only_higher_chains),
            needs_payload_after_lost_peer: any(|it| it.needs_payload_after_lost_peer),
            ..Quirks::default()
        };
        (Timeouts { peer, ..Timeouts::default() }, quirks)
    }

    /// A node that the user started. If `name` is a known client's, it has that one's deviations,
    /// timeouts and quirks.
    pub fn attach(
        &self,
        name: &str,
        attachment: &Attachment,
        allow_remote: bool,
    ) -> Result<Client> {
        let version = String::from("unknown");
        let unknown = Voter { version: version.clone(), evm: name.into(), ..Voter::default() };
        let manifest = self.manifests.get(name);
        let pinned = manifest.and_then(|manifest| {
            manifest.builds.iter().find(|build| build.versions.matches(&manifest.version))
        });
        let (timeouts, quirks) = match pinned.and_then(|build| build.node.as_ref()) {
            Some(node) => (node.timeouts, node.quirks),
            None => self.of_any_node(),
        };
        Ok(Client {
            name: format!("{name}@{ATTACHED}"),
            version,
            layer: Layer::Execution,
            forks: (Eip::Merge.since(), Fork::LAST),
            draft: None,
            wanted_draft: None,
            depths: Vec::new(),
            embedded: None,
            any_deposit_contract: false,
            writes_system_storage: false,
            crosses_forks: false,
            transition_tool: None,
            mutants: Vec::new(),
            gas_in_time: None,
            slowness: pinned.and_then(|build| build.slowness).unwrap_or(1),
            timeouts,
            quirks,
            voter: manifest.map_or(unknown, |manifest| voter(name, manifest, &manifest.version)),
            adapter: Vec::new(),
            tool: None,
            node: None,
            durable_node: None,
            is_under_faults: false,
            attached: Some(attachment.endpoints(allow_remote)?),
            values: Placeholders::default(),
        })
    }

    /// Fails on a name or version that no manifest has, before any time goes into installing the others.
    pub fn resolve_all(&self, names: &[String]) -> Result<Vec<Client>> {
        names.iter().try_for_each(|name| self.parse(name).map(drop))?;
        let is_first = |&(at, name): &(usize, &String)| !names[..at].contains(name);
        names.iter().enumerate().filter(is_first).map(|(_, name)| self.resolve(name)).collect()
    }

    /// Resolves `NAME`, `NAME@VERSION` or `NAME@PATH`, and installs it if it is not installed.
    pub fn resolve(&self, full_name: &str) -> Result<Client> {
        self.parse(full_name)?.resolve(full_name)
    }

    /// The client that breaks ties, if it is ready to run. Nothing is installed for that.
    pub fn reference(&self) -> Result<Option<Client>> {
        for (name, _) in self.manifests.iter().filter(|(_, manifest)| manifest.reference) {
            let parsed = self.parse(name)?;
            let is_on_path = Ok(missing_program(parsed.build).is_none());
            if parsed.installation().map_or(is_on_path, |it| it.is_current())? {
                return self.resolve(name).map(Some);
            }
        }
        Ok(None)
    }

    /// Builds a client's durable node, if its manifest has one.
    pub fn install_durable(&self, full_name: &str) -> Result<()> {
        let installed = self.parse(full_name)?.durable().map_or(Ok(()), |(_, it)| it.ensure());
        installed.with_context(|| format!("cannot build the durable node of {full_name}"))
    }
}

impl ParsedName<'_> {
    /// Several releases of a node can be on PATH at once, as in `reth-1.6.0`.
    fn versioned_binary(&self) -> Option<PathBuf> {
        let node =
            self.build.node.as_ref().filter(|_| self.source.origin == SourceKind::Release)?;
        which::which(format!("{}-{}", node.binary, self.source.version)).ok()
    }

    fn resolve(self, full_name: &str) -> Result<Client> {
        let ParsedName { name, manifest, build, tool, ref source, .. } = self;
        let mut client = Client {
            name: full_name.into(),
            version: source.version.to_string(),
            layer: manifest.layer,
            forks: build.forks,
            draft: build.draft.clone(),
            wanted_draft: None,
            depths: tool.map_or(build.depths.clone(), |kind| vec![kind.depth()]),
            embedded: (build.embedded && tool.is_none()).then(|| name.into()),
            any_deposit_contract: build.any_deposit_contract && tool.is_none(),
            writes_system_storage: build.writes_system_storage,
            crosses_forks: build.crosses_forks,
            transition_tool: build.transition.clone(),
            mutants: build.mutants.clone(),
            slowness: build.slowness.unwrap_or(1),
            gas_in_time: build.gas_in_time,
            timeouts: build.node.as_ref().map(|node| node.timeouts).unwrap_or_default(),
            quirks: build.node.as_ref().map(|node| node.quirks).unwrap_or_default(),
            voter: voter(name, manifest, &source.version),
            adapter: build.adapter.clone().unwrap_or_default(),
            tool: tool.map(|kind| (kind, build.tools[&kind].clone())),
            node: build.node.clone().filter(|_| tool.is_none() || tool == default_tool(build)),
            durable_node: None,
            is_under_faults: false,
            attached: None,
            values: Placeholders::default()
                .with_path("dissent", &env::current_exe()?)
                .with("version", &source.version),
        };
        client.voter.is_reference = manifest.reference && full_name == name;
        match (&source.origin, self.installation()) {
            (SourceKind::Binary(binary), _) => client.use_binary(binary)?,
            (_, Some(installation)) => {
                installation.ensure().with_context(|| format!("cannot install {full_name}"))?;
                client.values = client.values.with_path("home", &installation.folder);
            }
            (SourceKind::Checkout(_), None) => {
                bail!("{name}'s manifest does not say how to build a checkout")
            }
            (_, None) if let Some(binary) = self.versioned_binary() => {
                client.use_binary(&binary)?
            }
            (_, None) => {
                if let Some(program) = missing_program(build) {
                    let is_pinned = source.origin == SourceKind::Pinned;
                    let program = if is_pinned {
                        program.into()
                    } else {
                        format!("{program}-{}", source.version)
                    };
                    bail!(
                        "`{program}` is not on PATH; put it there, or give its path as in {name}@./{program}"
                    );
                }
            }
        }
        if let Some((durable, installation)) = self.durable()
            && installation.is_current()?
        {
            let home = Placeholders::default().with_path("home", &installation.folder);
            client.durable_node =
                Some(NodeRecipe { binary: home.fill(&durable.binary), ..durable.clone() });
        }
        client.node.take_if(|node| node.binary.is_empty());
        let is_foreign = build.install.is_none() || matches!(source.origin, SourceKind::Binary(_));
        if is_foreign
            && let Some(version) =
                client.read_version().with_context(|| format!("cannot run {full_name}"))?
        {
            if source.origin == SourceKind::Release && version != source.version {
                let wanted = &source.version;
                let remedy = format!(
                    "put {wanted} there as `{name}-{wanted}`, or give its path as in {name}@./{name}"
                );
                bail!("the {name} on PATH is {version}; {remedy}");
            }
            // A binary is run as the pinned release only until its own version is known.
            let own = manifest.builds.iter().find(|it| it.versions.matches(&version));
            if let Some(own) = own.filter(|&own| own.node.is_some() && !std::ptr::eq(own, build)) {
                return Self { build: own, ..self }.resolve(full_name);
            }
            client.voter = voter(name, manifest, &version);
        }
        Ok(client)
    }
}

fn voter(name: &str, manifest: &Manifest, version: &Version) -> Voter {
    let applying = manifest.deviations.iter().filter(|deviation| deviation.is_in(version));
    Voter {
        version: version.to_string(),
        evm: manifest.evm.clone().unwrap_or_else(|| name.into()),
        is_reference: false,
        deviations: applying.cloned().collect(),
    }
}
