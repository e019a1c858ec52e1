//! Finds the files under the paths that a user gives, and tells what each one is.

use anyhow::Result;
use dissent_beacon::BeaconJudge;
use dissent_chain::Case;
use dissent_chain::fixture::{self, Entry, FixtureError};
use dissent_chain::format::Label;
use dissent_devp2p::{Devp2pJudge, Script};
use dissent_evm::EvmJudge;
use dissent_oracle::store::{CASE_FILE, FINDING, Heading};
use dissent_oracle::{Judge, bad_input, files};
use include_dir::{Dir, include_dir};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

static BUNDLED_SEEDS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../seeds/corpus");

pub(crate) enum Content {
    Fixtures(Vec<Entry>),
    Finding(Box<Heading>),
    Case(Case),
    Script(Script),
    BeaconScript(dissent_beacon::Script),
    /// JSON of some other kind, with why it cannot be run.
    Other(String),
}

pub(crate) struct InputFile {
    pub(crate) path: PathBuf,
    /// Whether the user named this very file, and not only a folder above it.
    named: bool,
}

/// Each path that is a file, and the JSON files under each that is a folder. Of a finding's folder,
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
            let is_json =
                path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
            let is_export =
                !path.ends_with(CASE_FILE) && is_finding(&path.with_file_name(CASE_FILE));
            if !entry.file_type().is_dir() && (named || is_json && !is_export) {
                found.push(InputFile { path: path.into(), named });
            }
        }
    }
    Ok(found)
}

fn is_finding(path: &Path) -> bool {
    let label = || serde_json::from_str::<Label>(&files::read_text(path).ok()?).ok();
    label().is_some_and(|label| label.format == FINDING.name)
}

impl InputFile {
    /// A file that cannot be run is an error only if the user named it.
    pub(crate) fn read(&self) -> Result<Content> {
        match parse(&files::read_text(&self.path)?)
            .map_err(|error| files::unreadable(&self.path, error))?
        {
            Content::Other(why) if self.named => Err(files::unreadable(&self.path, why)),
            content => Ok(content),
        }
    }
}

fn parse(text: &str) -> Result<Content> {
    let Ok(Label { format, .. }) = serde_json::from_str(text) else {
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
        other => Content::Other(format!("a {other} file holds nothing to run")),
    })
}

/// What `--seeds` asks for.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) enum Seeds {
    Bundled,
    None,
    Under(PathBuf),
}

impl Seeds {
    pub(crate) fn load(&self) -> Result<(Vec<Case>, Vec<dissent_beacon::Script>)> {
        let contents: Result<Vec<_>> = match self {
            Self::None => Ok(Vec::new()),
            Self::Bundled => {
                BUNDLED_SEEDS.files().filter_map(|file| file.contents_utf8()).map(parse).collect()
            }
            Self::Under(path) => {
                find(std::slice::from_ref(path))?.iter().map(InputFile::read).collect()
            }
        };
        let (mut cases, mut beacon) = (Vec::new(), Vec::new());
        for content in contents? {
            match content {
                Content::BeaconScript(script) => beacon.push(script),
                other => cases.extend(other.into_cases()),
            }
        }
        match self {
            Self::Under(path) if cases.is_empty() && beacon.is_empty() => Err(bad_input(format!(
                "{} holds no corpus entries or fixtures; use `--seeds none` to start from nothing",
                path.display()
            ))),
            _ => Ok((cases, beacon)),
        }
    }
}

impl Content {
    fn into_cases(self) -> Vec<Case> {
        match self {
            Self::Fixtures(entries) => entries
                .iter()
                .flat_map(|entry| &entry.test)
                .map(|test| dissent_evm::lift(&test.case))
                .collect(),
            Self::Case(case) | Self::Script(Script { case, .. }) => vec![case],
            Self::Finding(_) | Self::BeaconScript(_) | Self::Other(_) => Vec::new(),
        }
    }
}
