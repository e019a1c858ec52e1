//! The bugs to find. Nothing that generates cases can see them.

use crate::commands::fuzz::LaneName;
use anyhow::Result;
use dissent_chain::Fork;
use dissent_oracle::{Finding, When, bad_input, bare_name};
use serde::Deserialize;

#[derive(Deserialize)]
struct Catalog {
    release: Vec<Release>,
}

/// One campaign looks for all of a release's bugs.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Release {
    pub(super) client: String,
    pub(super) fork: Fork,
    /// The evm lane, unless it is given.
    pub(super) lane: Option<LaneName>,
    /// Whether `--compare` runs it with parts of dissent switched off.
    #[serde(default)]
    pub(super) compared: bool,
    #[serde(rename = "bug")]
    pub(super) bugs: Vec<Bug>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Bug {
    pub(super) id: String,
    pub(super) fault: String,
    pub(super) link: String,
    /// A release that has the fix.
    pub(super) fixed: String,
    /// The ways in which a shrunk finding is this bug, each as a deviation's `when`.
    signs: Vec<When>,
}

impl Release {
    pub(super) fn is_live(&self) -> bool {
        self.lane == Some(LaneName::Devp2p)
    }
}

impl Bug {
    pub(super) fn shows_in(&self, finding: &Finding, client: &str) -> bool {
        let says = finding.dispute.says(client);
        let matches = |sign: &When| says.is_some_and(|says| sign.matches(&finding.dispute, says));
        finding.dissenters.iter().any(|dissenter| dissenter == client)
            && self.signs.iter().any(matches)
    }
}

/// `only` names bugs, releases or clients. If it is empty, all are wanted.
pub(super) fn releases(only: &[String]) -> Result<Vec<Release>> {
    let Catalog { release: mut releases } = toml::from_str(include_str!("catalog.toml"))?;
    let names = |name: &str, client: &str, bug: &Bug| {
        [&bug.id, client, bare_name(client)].iter().any(|own| own.eq_ignore_ascii_case(name))
    };
    let all = || {
        releases
            .iter()
            .flat_map(|release| release.bugs.iter().map(move |bug| (&release.client, bug)))
    };
    if let Some(name) =
        only.iter().find(|name| !all().any(|(client, bug)| names(name, client, bug)))
    {
        let ids: Vec<_> = all().map(|(_, bug)| bug.id.as_str()).collect();
        return Err(bad_input(format!(
            "{name:?} is no bug or release of the benchmark; choose from {}",
            ids.join(", ")
        )));
    }
    for Release { client, bugs, .. } in &mut releases {
        bugs.retain(|bug| only.is_empty() || only.iter().any(|name| names(name, client, bug)));
    }
    releases.retain(|release| !release.bugs.is_empty());
    Ok(releases)
}
