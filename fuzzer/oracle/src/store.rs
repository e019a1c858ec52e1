//! Findings on disk: `findings/ID/`, with `case.json`, `README.md` and what the lane exports.

use crate::Export;
use crate::{Confirmed, Finding, Judge, Limits, RunReport, files, readme};
use anyhow::{Context, Result};
use dissent_chain::format::Format;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub const FINDING: Format = Format { name: "dissent-finding", version: 2 };
pub const CASE_FILE: &str = "case.json";

/// The text of each file in a finding's folder, by name.
pub type Files = BTreeMap<String, String>;

/// The circumstances of a finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// Each client that took part, with its version.
    pub clients: BTreeMap<String, String>,
    /// A crash or a hang may repeat only under these.
    pub limits: Limits,
    pub seed: u64,
    pub first_seen_s: f64,
}

/// What can be read of a finding without knowing its lane.
#[derive(Clone, Debug, Deserialize)]
pub struct Heading {
    /// The lane that replays it.
    pub lane: String,
    pub finding: Finding,
    pub flaky: bool,
    pub origin: Origin,
}

#[derive(Serialize)]
#[serde(bound = "")]
struct Record<'a, J: Judge> {
    lane: &'static str,
    origin: &'a Origin,
    #[serde(flatten)]
    confirmed: &'a Confirmed<J>,
}

/// Writes the whole folder or nothing. It replaces an earlier finding with the same id, and leaves
/// the user's own files there alone.
pub fn save<J: Judge>(
    findings: &Path,
    confirmed: &Confirmed<J>,
    origin: &Origin,
    exports: &[Export],
) -> Result<PathBuf> {
    let case =
        serde_json::to_string_pretty(&FINDING.wrap(&Record { lane: J::LANE, origin, confirmed }))?;
    let readme = readme::write(confirmed, origin, exports);
    let exports = exports.iter().map(|export| (export.name.clone(), export.content.clone()));
    let own = [(CASE_FILE.into(), case), ("README.md".into(), readme)];
    write_folder(findings, &confirmed.finding.id, &exports.chain(own).collect())
}

fn write_folder(findings: &Path, id: &str, files: &Files) -> Result<PathBuf> {
    let (folder, draft) = (findings.join(id), findings.join(format!(".{id}")));
    let write = || -> io::Result<()> {
        // A campaign that was killed may have left one.
        fs::remove_dir_all(&draft).ok();
        fs::create_dir_all(&draft)?;
        for (name, content) in files {
            let mut file = File::create(draft.join(name))?;
            file.write_all(content.as_bytes()).and_then(|()| file.sync_all())?;
        }
        if folder.exists() {
            move_over(&draft, &folder, files)
        } else {
            fs::rename(&draft, &folder)
        }
    };
    let written = write().map_err(|error| files::unwritable(&folder, error));
    fs::remove_dir_all(&draft).ok();
    written.map(|()| folder)
}

/// No moment is without a finding that replays. The case goes last, so that one that was cut short
/// is still marked for shrinking, and gets its other files again.
fn move_over(draft: &Path, folder: &Path, files: &Files) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if name.to_str().is_some_and(|name| is_export(name) && !files.contains_key(name)) {
            fs::remove_file(folder.join(name))?;
        }
    }
    let others = files.keys().map(String::as_str).filter(|name| *name != CASE_FILE);
    others.chain([CASE_FILE]).try_for_each(|name| fs::rename(draft.join(name), folder.join(name)))
}

fn is_export(name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".json") else { return false };
    let numbered = stem.split_once('-').filter(|(_, side)| side.parse::<u8>().is_ok());
    ["fixture", "state_test"].contains(&numbered.map_or(stem, |(kind, _)| kind))
}

pub fn read_folder(folder: &Path) -> Result<Files> {
    let entries = files::visible_entries(folder)?;
    let named = entries.iter().filter_map(|path| Some((path.file_name()?.to_str()?, path)));
    // Whatever else the user has put there stays on this machine.
    let own = named.filter(|(name, _)| name.ends_with(".json") || *name == "README.md");
    own.map(|(name, path)| Ok((name.into(), files::read_text(path)?))).collect()
}

/// Stores a finding from another machine. Gives nothing if it is here already, or is no finding.
pub fn adopt<J: Judge>(findings: &Path, id: &str, files: &Files) -> Result<Option<PathBuf>> {
    let is_plain = |name: &str| !name.starts_with('.') && !name.contains(['/', '\0']);
    let opens = |case: &String| {
        FINDING.decode::<Heading>(case).is_ok() && FINDING.decode::<Confirmed<J>>(case).is_ok()
    };
    let is_sound = files.keys().map(String::as_str).chain([id]).all(is_plain)
        && files.get(CASE_FILE).is_some_and(opens);
    (is_sound && !findings.join(id).exists()).then(|| write_folder(findings, id, files)).transpose()
}

pub fn remove(findings: &Path, id: &str) -> Result<()> {
    let folder = findings.join(id);
    let is_own = |name: &str| [CASE_FILE, "README.md"].contains(&name) || is_export(name);
    for path in files::visible_entries(&folder)? {
        if path.file_name().and_then(OsStr::to_str).is_some_and(is_own) {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
    }
    // It stays if the user has files in it.
    fs::remove_dir(&folder).ok();
    Ok(())
}

pub fn read<T: DeserializeOwned>(case_file: &Path) -> Result<T> {
    files::read_stored(case_file, FINDING)
}

/// A stored finding's sealed inputs.
pub fn sequence<Sealed: DeserializeOwned>(case_file: &Path) -> Result<Vec<Sealed>> {
    #[derive(Deserialize)]
    struct Replayable<Sealed> {
        sequence: Vec<Sealed>,
    }
    Ok(read::<Replayable<Sealed>>(case_file)?.sequence)
}

/// Runs a stored finding on fresh instances.
pub fn replay<J: Judge>(judge: &mut J, case_file: &Path) -> Result<RunReport> {
    judge.refresh();
    judge.replay_finding(&read::<Heading>(case_file)?.finding, &sequence(case_file)?)
}

/// The findings that earlier campaigns left, each with its folder.
pub fn list(findings: &Path) -> Result<Vec<(Heading, PathBuf)>> {
    let mut headings = Vec::new();
    for folder in files::visible_entries(findings)? {
        let path = folder.join(CASE_FILE);
        if path.is_file() {
            headings.push((read(&path)?, folder));
        }
    }
    Ok(headings)
}
