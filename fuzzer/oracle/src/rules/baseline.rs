//! The user's file of accepted findings.

use crate::finding::migration;
use crate::{Deviation, Rules, bare_name};
use anyhow::Result;
use dissent_util::files;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;

pub(crate) const VERSION: i64 = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Baseline {
    version: i64,
    #[serde(default)]
    accept: Vec<String>,
    /// By client, with or without its version.
    #[serde(default)]
    deviation: BTreeMap<String, Vec<Deviation>>,
}

/// The names that a baseline or a manifest may use, which only the command knows.
#[derive(Default)]
pub struct KnownNames<'a> {
    /// Without versions. A baseline may serve campaigns on other clients too.
    pub clients: Vec<String>,
    pub lanes: Vec<&'a str>,
    pub codes: Vec<&'a str>,
    pub forgeries: Vec<&'a str>,
}

impl Rules {
    pub fn read_baseline(&mut self, path: &Path, names: &KnownNames) -> Result<()> {
        let mut table: toml::Table = files::read_toml(path)?;
        let mut read = || -> Result<(), String> {
            match table.get("version").and_then(toml::Value::as_integer) {
                Some(1) => migration::baseline(&mut table, &names.forgeries),
                Some(newer) if newer > VERSION => {
                    return Err(format!("baseline version {newer} needs a newer dissent"));
                }
                _ => {}
            }
            self.absorb(table.clone().try_into().map_err(|error| format!("{error}"))?, names)
        };
        read().map_err(|error| files::unreadable(path, error.trim_end()))
    }

    fn absorb(&mut self, baseline: Baseline, names: &KnownNames) -> Result<(), String> {
        let Baseline { version, accept, deviation } = baseline;
        if version < 1 {
            return Err(format!(
                "there is no baseline version {version}; write version = {VERSION}"
            ));
        }
        if accept.iter().any(|id| id.trim().is_empty()) {
            return Err("`accept` holds an empty id; copy the id from the finding's README".into());
        }
        for (client, deviations) in &deviation {
            let bare = bare_name(client);
            let is_here = self.voters.keys().any(|name| bare_name(name) == bare);
            if !is_here && names.clients.iter().all(|name| name != bare) {
                let clients = names.clients.join(", ");
                return Err(format!("{client:?} is no client; choose from {clients}"));
            }
            deviations.iter().try_for_each(|deviation| check(client, deviation, names))?;
        }
        self.accepted.extend(accept);
        for (name, voter) in &mut self.voters {
            let bare = bare_name(name);
            let own = [name.clone(), bare.into(), format!("{bare}@{}", voter.version)];
            let listed = deviation.iter().filter(|(client, _)| own.contains(client));
            let version = voter.version.parse().ok();
            let applies = |it: &&Deviation| {
                version.as_ref().map_or(it.versions.is_none(), |version| it.is_in(version))
            };
            voter.deviations.extend(listed.flat_map(|(_, all)| all).filter(applies).cloned());
        }
        Ok(())
    }

    /// Of the deviations that came from manifests.
    pub fn check_names(&self, names: &KnownNames) -> Result<(), String> {
        self.voters.iter().try_for_each(|(client, voter)| {
            voter.deviations.iter().try_for_each(|deviation| check(client, deviation, names))
        })
    }
}

fn check(client: &str, deviation: &Deviation, names: &KnownNames) -> Result<(), String> {
    let Deviation { name, when, forks, .. } = deviation;
    let checked = match forks {
        _ if name.trim().is_empty() => Err("its `name` is empty; give it one".into()),
        Some((first, last)) if first > last => {
            Err("its `forks` are out of order; swap them".into())
        }
        _ => when.check_names(&names.lanes, &names.codes),
    };
    checked.map_err(|error| format!("in the deviation {name:?} of {client}: {error}"))
}
