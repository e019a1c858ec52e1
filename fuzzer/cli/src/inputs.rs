//! Finds the files under the paths that a user gives, and tells what each one is.

use crate::lanes;
use crate::lanes::entry::{AnyInput, LaneEntry};
use anyhow::Result;
use dissent_chain::Case;
use dissent_chain::fixture::{self, FixtureEntry, FixtureError};
use dissent_diff::CaseReproducer;
use dissent_faults::scenario::{self, Scenario};
use dissent_oracle::Reproducer;
use dissent_oracle::store::{CASE_FILE, FINDING, FindingHeader};
use dissent_util::files;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

pub(crate) enum Content {
    Fixtures(Vec<FixtureEntry>),
    Finding(Box<FindingHeader>),
    Case(Case),
    /// A corpus entry of any other lane.
    Input(&'static LaneEntry, AnyInput),
    Scenario(Box<Scenario>),
    /// A file of some other kind, with why it cannot be run.
    Other(String),
}

/// A file that says which of dissent's formats it has, whatever else is wrong with it.
#[derive(serde::Deserialize)]
struct FormatTag {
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
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(visible) {
            let entry = entry.map_err(|error| {
                let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                files::unreadable(error.path().unwrap_or(root), cause)
            })?;
            let (path, named) = (entry.path(), entry.depth() == 0);

            let is_export =
                !path.ends_with(CASE_FILE) && is_finding(&path.with_file_name(CASE_FILE));
            if !entry.file_type().is_dir() && (named || looks_like_input(path) && !is_export) {
                found.push(InputFile { path: path.into(), named });
            }
        }
    }
    Ok(found)
}

pub(crate) fn looks_like_input(path: &Path) -> bool {
    has_extension(path, "json") || has_extension(path, "toml")
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

fn is_finding(path: &Path) -> bool {
    let label = || serde_json::from_str::<FormatTag>(&files::read_text(path).ok()?).ok();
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
    let Ok(FormatTag { format }) = serde_json::from_str(text) else {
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
        name if name == CaseReproducer::INPUT.name => {
            Content::Case(CaseReproducer::INPUT.decode(text)?)
        }
        other => match lanes::all().find(|lane| lane.format.name == other) {
            Some(lane) => Content::Input(lane, (lane.decode)(text)?),
            None => Content::Other(format!("a {other} file holds nothing to run")),
        },
    })
}
