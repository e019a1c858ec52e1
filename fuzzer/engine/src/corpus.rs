//! A lane's corpus on disk: one versioned JSON file for each input, named by its content.

use alloy_primitives::{hex, keccak256};
use anyhow::Result;
use dissent_oracle::{Judge, files};
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

/// Several workers can share a folder. Each has a shelf of its own on it.
pub struct Shelf<J> {
    folder: PathBuf,
    seen: BTreeSet<PathBuf>,
    lane: PhantomData<J>,
}

impl<J: Judge> Shelf<J> {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, seen: BTreeSet::new(), lane: PhantomData }
    }

    /// The files that have appeared since the last call, other than those put here.
    pub fn arrivals(&mut self) -> Result<Vec<PathBuf>> {
        let mut paths = files::visible_entries(&self.folder)?;
        paths.retain(|path| {
            path.extension().is_some_and(|extension| extension == "json")
                && self.seen.insert(path.clone())
        });
        Ok(paths)
    }

    pub fn read(path: &Path) -> Result<J::Input> {
        J::INPUT.decode(&files::read_text(path)?).map_err(|error| files::unreadable(path, error))
    }

    pub(crate) fn put(&mut self, input: &J::Input) -> Result<()> {
        let json = serde_json::to_vec(&J::INPUT.wrap(input))?;
        let path = self.folder.join(hex::encode(&keccak256(&json)[..10])).with_extension("json");
        files::write_whole(&path, &json)?;
        self.seen.insert(path);
        Ok(())
    }

    /// How many files it has seen or written.
    pub(crate) fn count(&self) -> usize {
        self.seen.len()
    }
}
