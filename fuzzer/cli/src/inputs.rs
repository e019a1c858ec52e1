//! Finds the files under the paths that a user gives, and tells what each one is.

use anyhow::Result;
use dissent_beacon::BeaconJudge;
use dissent_chain::Case;
use dissent_chain::fixture::{self, Entry, FixtureError};
use dissent_devp2p::{Devp2pJudge, Script};
use dissent_evm::EvmJudge;
use dissent_faults::scenario::{self, Scenario};
use dissent_faults::{Drill, FaultJudge};
use dissent_oracle::store::{CASE_FILE, FINDING, Heading};
use dissent_oracle::{Judge, files};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

pub(crate) enum Content {
    Fixtures(Vec<Entry>),
    Finding(Box<Heading>),
    Case(Case),
    Script(Script),
    BeaconScript(dissent_beacon::Script),
    Drill(Box<Drill>),
    Scenario(Box<Scenario>),
    /// A file of some other kind, with why it cannot be run.
    Other(String),
}

/// A file that says which of dissent's formats it has, whatever else is wrong with it.
#[derive(serde::Deserialize)]
struct Named {
    format: String,
}

pub(crate) struct InputFile {
    pub(crate) path: PathBuf,
    /// Whether the user named this very file, and not only a folder above it.
    named: bool,
}

/// Each path that is a file, and the JSON and TOML files under each that is a folder. Of a finding's folder,
/// only the finding itself counts.
pub(crate) fn find(paths: &[PathBuf]) -> Result<Vec<InputFile>> {
    let mut found = Vec::new();
    for root in paths {
        let visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in WalkDir::new(root)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(visible)
        {
            let entry = entry.map_err(|error| {
                let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                files::unreadable(error.path().unwrap_or(root), cause)
            })?;
            let (path, named) = (entry.path(), entry.depth() == 0);
            let is_input = has_extension(path, "json") || has_extension(path, "toml");
            let is_export =
                !path.ends_with(CASE_FILE) && is_finding(&path.with_file_name(CASE_FILE));
            if !entry.file_type().is_dir() && (named || is_input && !is_export) {
                found.push(InputFile { path: path.into(), named });
            }
        }
    }
    Ok(found)
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

fn is_finding(path: &Path) -> bool {
    let label = || serde_json::from_str::<Named>(&files::read_text(path).ok()?).ok();
    label().is_some_and(|label| label.format == FINDING.name)
}

impl InputFile {
    pub(crate) fn is_toml(&self) -> bool {
        has_extension(&self.path, "toml")
    }

    /// A file that cannot be run is an error only if the user named it.
    pub(crate) fn read(&self) -> Result<Content> {
        let text = files::read_text(&self.path)?;
        let content = match self.is_toml() {
            true if self.named || scenario::is_one(&text) => scenario::parse(&text)
                .map(|scenario| Content::Scenario(scenario.into()))
                .map_err(Into::into),
            true => Ok(Content::Other("it is not a scenario".into())),
            false => parse(&text),
        };
        match content.map_err(|error| files::unreadable(&self.path, error))? {
            Content::Other(why) if self.named => Err(files::unreadable(&self.path, why)),
            content => Ok(content),
        }
    }
}

pub(crate) fn parse(text: &str) -> Result<Content> {
    let Ok(Named { format }) = serde_json::from_str(text) else {
        return match fixture::parse(text) {
            Ok(entries) => Ok(Content::Fixtures(entries)),
            Err(FixtureError::Json(error)) if !error.is_data() => {
                Err(anyhow::anyhow!("it is not valid JSON: {error}"))
            }
            Err(error @ FixtureError::Test { .. }) => Err(error.into()),
            Err(other) => Ok(Content::Other(other.to_string())),
        };
    };
    Ok(match format.as_str() {
        name if name == FINDING.name => Content::Finding(FINDING.decode(text)?),
        name if name == EvmJudge::INPUT.name => Content::Case(EvmJudge::INPUT.decode(text)?),
        name if name == Devp2pJudge::INPUT.name => {
            Content::Script(Devp2pJudge::INPUT.decode(text)?)
        }
        name if name == BeaconJudge::INPUT.name => {
            Content::BeaconScript(BeaconJudge::INPUT.decode(text)?)
        }
        name if name == FaultJudge::INPUT.name => Content::Drill(FaultJudge::INPUT.decode(text)?),
        other => Content::Other(format!("a {other} file holds nothing to run")),
    })
}
