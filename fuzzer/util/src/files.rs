//! Reading the user's files, and writing ours so that a crash leaves each whole or absent.

use crate::{Format, bad_input};
use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

/// The largest standard fixtures have a few hundred.
const MAX_MIB: u64 = 512;
/// No settings come near this, and TOML takes far more memory than its size.
const MAX_TOML_MIB: u64 = 4;

pub const FULL_DISK_REMEDY: &str = "free some space and run it again. What was saved is kept";

/// Reads UTF-8 text, without the byte-order mark that some editors add.
pub fn read_text(path: &Path) -> Result<String> {
    read_up_to(path, MAX_MIB)
}

fn read_up_to(path: &Path, mib: u64) -> Result<String> {
    let (limit, mut text) = (mib << 20, String::new());
    let mut read = || -> io::Result<bool> {
        let file = File::open(path)?;
        // A pipe or a device has no size to tell beforehand.
        Ok(file.metadata()?.len() <= limit
            && file.take(limit + 1).read_to_string(&mut text)? as u64 <= limit)
    };
    match read() {
        Ok(true) => Ok(text.strip_prefix('\u{feff}').map(String::from).unwrap_or(text)),
        Ok(false) => Err(unreadable(path, format!("it is over {mib} MiB; split it"))),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(unreadable(path, "it is not UTF-8 text; save it as UTF-8"))
        }
        Err(error) => Err(unreadable(path, error)),
    }
}

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    toml::from_str(&read_up_to(path, MAX_TOML_MIB)?).map_err(|error| unreadable(path, error))
}

/// Reads a file that dissent stored.
pub fn read_stored<T: DeserializeOwned>(path: &Path, format: Format) -> Result<T> {
    format.decode(&read_text(path)?).map_err(|error| unreadable(path, error))
}

pub fn unreadable(path: &Path, cause: impl std::fmt::Display) -> anyhow::Error {
    bad_input(format!("cannot read {}: {cause}", path.display()))
}

pub fn write_whole(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // Temporary files are private by default, but these become the user's results.
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut temporary = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
        temporary.write_all(content)?;
        temporary.persist(path)?;
        Ok(())
    };
    write().map_err(|error| unwritable(path, error))
}

pub fn unwritable(path: &Path, error: io::Error) -> anyhow::Error {
    let is_full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
    let remedy = if is_full { FULL_DISK_REMEDY } else { "check the path and its permissions" };
    anyhow!("cannot write {}: {error}; {remedy}", path.display())
}

/// A folder's entries in order, without hidden ones such as unfinished files. An absent one is empty.
pub fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let listed = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = listed.map_err(|error| unreadable(folder, error))?.into_iter();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}
