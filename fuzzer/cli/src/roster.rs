//! The clients that a command works with.

use crate::faults::FaultsSetup;
use anyhow::Result;
use dissent_chain::Fork;
use dissent_devnet::{Catalog, Client, Layer, Limits};
use dissent_oracle::{Names, Results, Rules, bad_input};
use std::collections::BTreeMap;
use std::path::Path;

/// The sealer takes part in every comparison, named or not.
pub(crate) const DEFAULT_SEALER: &str = "revm";
/// It takes part wherever a consensus client does.
pub(crate) const SPECIFICATION: &str = "consensus-specs";
/// The execution node beside each beacon node.
const ENGINE: &str = "ethrex";

pub(crate) struct Roster {
    /// Those that the user named, or else every current one that is installed.
    pub(crate) chosen: Vec<Client>,
    pub(crate) named: bool,
    pub(crate) sealer: Client,
    /// It breaks ties, where it is installed and takes no part otherwise.
    reference: Option<Client>,
    pub(crate) rules: Rules,
}

impl Roster {
    pub(crate) fn assemble(
        names: &[String],
        sealer: Option<&str>,
        baseline: Option<&Path>,
    ) -> Result<Self> {
        Self::with_attached(names, Vec::new(), sealer, baseline)
    }

    pub(crate) fn with_attached(
        names: &[String],
        attached: Vec<Client>,
        sealer: Option<&str>,
        baseline: Option<&Path>,
    ) -> Result<Self> {
        let catalog = Catalog::open()?;
        let names: Vec<_> = names
            .iter()
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty())
            .collect();
        let mut chosen = if names.is_empty() {
            catalog.resolve_all(&catalog.installed()?)?
        } else {
            catalog.resolve_all(&names)?
        };
        chosen.extend(attached);
        // Only naming a client installs anything.
        if !names.is_empty() {
            add_specification(&catalog, &mut chosen)?;
        }
        let sealer = catalog.resolve(sealer.unwrap_or(DEFAULT_SEALER))?;
        if !sealer.can_seal() {
            return Err(bad_input(format!(
                "{} cannot seal, which takes an adapter with execute depth; choose another --sealer",
                sealer.name
            )));
        }
        let taking_part = || chosen.iter().chain([&sealer]);
        let reference =
            catalog.reference()?.filter(|it| taking_part().all(|client| client.name != it.name));
        let engine = chosen
            .iter()
            .any(Client::has_beacon_node)
            .then(|| catalog.resolve(ENGINE))
            .transpose()?;
        let mut rules = dissent_devnet::rules(taking_part().chain(&reference).chain(&engine));
        let known = Names {
            clients: catalog.names(),
            lanes: vec![
                dissent_evm::LANE,
                dissent_devp2p::LANE,
                dissent_beacon::LANE,
                dissent_faults::LANE,
            ],
            codes: [
                dissent_evm::properties::ALL,
                dissent_devp2p::properties::ALL,
                dissent_beacon::properties::ALL,
                dissent_faults::properties::ALL,
            ]
            .concat()
            .iter()
            .map(|property| property.code)
            .collect(),
            forgeries: dissent_seal::forgery::FORGERIES
                .iter()
                .map(|forgery| forgery.name)
                .collect(),
        };
        rules
            .check_names(&known)
            .map_err(|error| bad_input(format!("a manifest is wrong {error}")))?;
        baseline.map_or(Ok(()), |path| rules.read_baseline(path, &known))?;
        Ok(Self { chosen, named: !names.is_empty(), sealer, reference, rules })
    }

    /// The ids that the baseline accepts, and that were not met.
    pub(crate) fn unmatched(&self, results: &Results) -> Vec<&String> {
        self.rules.accepted.iter().filter(|&id| !results.accepted.contains_key(id)).collect()
    }

    /// The sealer first.
    pub(crate) fn everyone(&self) -> impl Iterator<Item = &Client> {
        [&self.sealer]
            .into_iter()
            .chain(self.chosen.iter().filter(|client| client.name != self.sealer.name))
    }

    pub(crate) fn versions(&self, layer: Layer) -> BTreeMap<String, String> {
        self.everyone()
            .filter(|client| client.layer == layer)
            .map(|client| (client.name.clone(), client.version.clone()))
            .collect()
    }

    pub(crate) fn newest_shared_fork(&self) -> Option<Fork> {
        let released = Fork::ALL.into_iter().filter(|fork| !fork.is_experimental());
        released.rev().find(|&fork| self.everyone().all(|client| client.knows(fork)))
    }

    /// Without a fork, every client is in, for inputs that each bring their own.
    pub(crate) fn evm_setup(&self, fork: Option<Fork>, limits: Limits) -> dissent_evm::Setup {
        let clients = self.knowing(fork).filter(|client| client.has_adapter()).cloned().collect();
        let fork = fork.unwrap_or(self.sealer.forks.1);
        dissent_evm::Setup {
            clients,
            reference: self.reference.clone(),
            fork,
            limits,
            rules: self.rules.clone(),
            transactions: None,
            feedback: true,
            measured: false,
        }
    }

    pub(crate) fn devp2p_setup(
        &self,
        fork: Option<Fork>,
        limits: Limits,
        scratch: &Path,
    ) -> dissent_devp2p::Setup {
        let served = fork.is_none_or(|fork| fork >= Fork::Paris && !fork.is_experimental());
        dissent_devp2p::Setup {
            evm: self.evm_setup(fork, limits),
            nodes: self
                .knowing(fork)
                .filter(|client| client.has_node() && served)
                .cloned()
                .collect(),
            ports: BTreeMap::new(),
            scratch: scratch.into(),
            role: dissent_devp2p::Role::Both,
            steered: true,
        }
    }

    /// Nothing, unless there is a consensus client to hold against the specification.
    pub(crate) fn beacon_setup(
        &self,
        fork: Option<Fork>,
        limits: Limits,
        scratch: &Path,
    ) -> Result<Option<dissent_beacon::Setup>> {
        let Some(spec) = self.knowing(fork).find(|client| client.name == SPECIFICATION) else {
            return Ok(None);
        };
        let subjects = |wanted: fn(&Client) -> bool| {
            self.knowing(fork)
                .filter(|client| wanted(client) && client.name != spec.name)
                .cloned()
                .collect()
        };
        let setup = dissent_beacon::Setup {
            fork: fork.unwrap_or(spec.forks.1),
            spec: spec.clone(),
            transitions: subjects(Client::has_state_transition),
            nodes: subjects(Client::has_beacon_node),
            engine: Catalog::open()?.resolve(ENGINE)?,
            sealer: self.sealer.clone(),
            limits,
            rules: self.rules.clone(),
            scratch: scratch.into(),
        };
        Ok(Some(setup).filter(|setup| setup.subjects().next().is_some()))
    }

    /// dissent disturbs only nodes that it starts.
    pub(crate) fn faults_setup(
        &self,
        fork: Option<Fork>,
        limits: Limits,
        scratch: &Path,
    ) -> Result<FaultsSetup> {
        let (live, beacon) =
            (self.devp2p_setup(fork, limits, scratch), self.beacon_setup(fork, limits, scratch)?);
        let nodes =
            live.nodes.into_iter().chain(beacon.iter().flat_map(|setup| setup.nodes.clone()));
        let nodes = nodes.filter(|node| !node.is_attached()).collect();
        let lane =
            dissent_faults::Setup { evm: live.evm, nodes, scratch: scratch.into(), guided: true };
        Ok(FaultsSetup { lane, beacon })
    }

    fn knowing(&self, fork: Option<Fork>) -> impl Iterator<Item = &Client> {
        self.everyone().filter(move |client| fork.is_none_or(|fork| client.knows(fork)))
    }
}

pub(crate) fn unmatched_line(ids: &[&String]) -> Option<String> {
    let ids: Vec<_> = ids.iter().map(|id| id.as_str()).collect();
    (!ids.is_empty()).then(|| {
        format!("In the baseline, these ids matched nothing in this run: {}", ids.join(", "))
    })
}

/// Installs it and adds it, if a consensus client is among these.
pub(crate) fn add_specification(catalog: &Catalog, clients: &mut Vec<Client>) -> Result<()> {
    let has_consensus = clients.iter().any(|client| client.layer == Layer::Consensus);
    if has_consensus && clients.iter().all(|client| client.name != SPECIFICATION) {
        clients.push(catalog.resolve(SPECIFICATION)?);
    }
    Ok(())
}
