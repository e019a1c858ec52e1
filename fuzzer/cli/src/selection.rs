//! Selects the clients that a command works with, and reads the user's baseline.

use crate::lanes;
use anyhow::{Context, Result};
use dissent_clients::{Catalog, Client};
use dissent_oracle::{KnownNames, Results};
use dissent_process::loopback;
use dissent_registration::ClientSelection;
use dissent_util::bad_input;
use itertools::Itertools;
use std::path::Path;

pub(crate) fn select_clients(
    names: &[String],
    attached: Vec<Client>,
    sealer: Option<&str>,
    baseline: Option<&Path>,
) -> Result<ClientSelection> {
    let mut selection = ClientSelection::new(names, attached, sealer)?;
    if let Some(isolated) = needing_a_namespace(&selection) {
        let is_attached = selection.chosen.iter().any(Client::is_attached);
        if is_attached && !loopback::is_the_only_network()? {
            return Err(cannot_reach_out(isolated, "an attached node"));
        }
        loopback::enter_network_namespace().with_context(|| format!("cannot run {isolated}"))?;
    }
    let known = KnownNames {
        clients: Catalog::open()?.names(),
        lanes: lanes::all().map(|lane| lane.name).collect(),
        codes: lanes::all().flat_map(|lane| (lane.info.properties)()).map(|it| it.code).collect(),
        forgeries: dissent_seal::forgery::FORGERIES.iter().map(|forgery| forgery.name).collect(),
    };
    let rules = &mut selection.rules;
    rules.check_names(&known).map_err(|error| bad_input(format!("a manifest is wrong {error}")))?;
    baseline.map_or(Ok(()), |path| rules.read_baseline(path, &known))?;
    Ok(selection)
}

/// A client whose node cannot turn discovery off.
pub(crate) fn needing_a_namespace(selection: &ClientSelection) -> Option<&str> {
    selection.chosen.iter().find(|it| it.quirks.needs_network_namespace).map(|it| &*it.name)
}

pub(crate) fn cannot_reach_out(client: &str, target: &str) -> anyhow::Error {
    bad_input(format!(
        "{client} cannot turn discovery off, so the run is in a network namespace, from which {target} is out of reach; name the clients without it"
    ))
}

/// The ids that the baseline accepts, and that were not met.
pub(crate) fn unmatched<'a>(selection: &'a ClientSelection, results: &Results) -> Vec<&'a String> {
    selection.rules.accepted.iter().filter(|&id| !results.accepted.contains_key(id)).collect()
}

pub(crate) fn unmatched_line(ids: &[&String]) -> Option<String> {
    let ids = Some(ids.iter().join(", ")).filter(|ids| !ids.is_empty())?;
    Some(format!("In the baseline, these ids matched nothing in this run: {ids}"))
}
