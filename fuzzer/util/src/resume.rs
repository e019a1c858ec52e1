//! Reads what an earlier campaign stored, where no one file may stop this one.

use crate::format::{FormatError, Label};
use crate::{Format, files};
use anyhow::Result;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::ErrorKind;
use std::path::Path;
use std::{fmt, fs};

/// Lanes read their own files, so these wait here for whoever reports on the process.
static SKIPPED: Mutex<Vec<SkippedFile>> = Mutex::new(Vec::new());

/// A file that the campaign goes on without.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SkippedFile {
    pub path: String,
    #[serde(flatten)]
    pub problem: Problem,
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error,
)]
#[serde(tag = "problem", rename_all = "snake_case")]
pub enum Problem {
    #[error("it is damaged ({error}), and was set aside as {moved_to}")]
    Damaged { error: String, moved_to: String },
    #[error("it has version {version}, and was left alone; upgrade dissent to use it")]
    Newer { version: u32 },
    /// The rest of its finding's folder is there.
    #[error("it is missing; restore it, or delete its folder")]
    Missing,
}

/// Gives nothing for a file that is absent, of a newer version, or damaged. A damaged one is renamed.
pub fn read<T: DeserializeOwned>(path: &Path, format: Format) -> Result<Option<T>> {
    match fs::File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        // Running out of descriptors, say, is no fault of the file's.
        Err(error) if error.kind() != ErrorKind::PermissionDenied => {
            return Err(files::unreadable(path, error));
        }
        _ => {}
    }
    match files::read_text(path).map(|text| format.decode(&text)) {
        Ok(Ok(content)) => return Ok(Some(content)),
        Ok(Err(FormatError::Newer { found, .. })) => note(path, Problem::Newer { version: found }),
        Ok(Err(error)) => set_aside(path, error)?,
        Err(error) => set_aside(path, error)?,
    }
    Ok(None)
}

/// Saves a file that each campaign goes on with. Gives false if a newer release wrote the one that is
/// there, and leaves that alone.
pub fn write(path: &Path, format: Format, content: &impl Serialize) -> Result<bool> {
    let label = fs::read(path).ok().and_then(|json| serde_json::from_slice::<Label>(&json).ok());
    if label.is_some_and(|label| label.format == format.name && label.version > format.version) {
        return Ok(false);
    }
    files::write_whole(path, &serde_json::to_vec(&format.wrap(content))?).map(|()| true)
}

/// Its new name does not end in `.json`, so nothing reads it again.
pub fn set_aside(path: &Path, error: impl fmt::Display) -> Result<()> {
    let numbered = (2..).map(|number| format!("damaged-{number}"));
    let mut names =
        ["damaged".into()].into_iter().chain(numbered).map(|it| path.with_added_extension(it));
    let free = names.find(|name| !name.exists()).expect("the names have no end");
    match fs::rename(path, &free) {
        // Another worker was first.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        renamed => renamed.map_err(|error| files::unwritable(&free, error))?,
    }
    note(path, Problem::Damaged { error: error.to_string(), moved_to: free.display().to_string() });
    Ok(())
}

pub fn note(path: &Path, problem: Problem) {
    let file = SkippedFile { path: path.display().to_string(), problem };
    SKIPPED.lock().push(file);
}

/// Those that this process has met since the last call.
pub fn take_skipped() -> Vec<SkippedFile> {
    std::mem::take(&mut SKIPPED.lock())
}
