//! The layout of `--out`.

use anyhow::{Context, Result};
use dissent_oracle::bad_input;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutFolder(pub PathBuf);

/// Holds the folder for one campaign. Dropping it clears the scratch space.
pub(crate) struct Claim {
    scratch: PathBuf,
    _lock: File,
}

impl OutFolder {
    pub fn corpus(&self, lane: &str) -> PathBuf {
        self.0.join("corpus").join(lane)
    }

    pub fn findings(&self) -> PathBuf {
        self.0.join("findings")
    }

    /// Differences that were seen, and are not confirmed yet.
    pub fn suspects(&self) -> PathBuf {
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

    pub(crate) fn claim(&self) -> Result<Claim> {
        let shown = self.0.display();
        let lock =
            fs::create_dir_all(self.findings()).and_then(|()| File::create(self.0.join(".lock")));
        let lock = lock.map_err(|error| {
            bad_input(format!("cannot write to {shown}: {error}; choose another --out"))
        })?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(bad_input(format!(
                    "another campaign is using {shown}; choose another --out"
                )));
            }
            locked => locked.with_context(|| format!("cannot lock {shown}"))?,
        }
        // A campaign that was killed leaves its scratch space behind.
        fs::remove_dir_all(self.scratch()).ok();
        fs::create_dir(self.scratch()).with_context(|| format!("cannot write to {shown}"))?;
        Ok(Claim { scratch: self.scratch(), _lock: lock })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.scratch).ok();
    }
}
