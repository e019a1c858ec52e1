//! The layout of `--out`.

use anyhow::{Context, Result, ensure};
use dissent_util::bad_input;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use tempfile::TempDir;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutFolder(pub PathBuf);

impl OutFolder {
    pub fn corpus(&self, lane: &str) -> PathBuf {
        self.0.join("corpus").join(lane)
    }

    pub fn findings(&self) -> PathBuf {
        self.0.join("findings")
    }

    /// Mismatches that are not confirmed yet.
    pub fn candidates(&self) -> PathBuf {
        self.0.join("suspects")
    }

    pub fn models(&self) -> PathBuf {
        self.0.join("models")
    }

    /// A record of each time that the campaign was run.
    pub fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    /// Nodes' data and shared memory. Nothing in it outlasts a campaign.
    pub fn scratch(&self) -> PathBuf {
        self.0.join(".scratch")
    }

    /// Reserves the folder for one campaign. Dropping the result clears the scratch space.
    pub(crate) fn lock(&self) -> Result<(TempDir, File)> {
        let shown = self.0.display();
        let lock =
            fs::create_dir_all(self.findings()).and_then(|()| File::create(self.0.join(".lock")));
        let lock = lock.map_err(|error| {
            bad_input(format!("cannot write to {shown}: {error}; choose another --out"))
        })?;
        let locked = lock.try_lock();
        let in_use =
            || bad_input(format!("another campaign is using {shown}; choose another --out"));
        ensure!(!matches!(locked, Err(TryLockError::WouldBlock)), in_use());
        locked.with_context(|| format!("cannot lock {shown}"))?;
        // A campaign that was killed leaves its scratch space behind.
        fs::remove_dir_all(self.scratch()).ok();
        let scratch = tempfile::Builder::new().prefix(".scratch").rand_bytes(0).tempdir_in(&self.0);
        Ok((scratch.with_context(|| format!("cannot write to {shown}"))?, lock))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_campaign_at_a_time_has_the_folder_and_gets_an_empty_scratch_space() {
        let dir = tempfile::tempdir().unwrap();
        let out = OutFolder(dir.path().into());
        fs::create_dir_all(out.scratch().join("stale")).unwrap();
        let lock = out.lock().unwrap();
        assert_eq!(fs::read_dir(out.scratch()).unwrap().count(), 0);
        assert!(out.lock().err().unwrap().is::<dissent_util::BadInput>());
        drop(lock);
        assert!(!out.scratch().exists());
    }
}
