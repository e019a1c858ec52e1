//! A lane's corpus on disk: one versioned JSON file for each input, named by its content.

use alloy_primitives::{hex, keccak256};
use anyhow::Result;
use dissent_oracle::{Judge, files, resume};
use serde_json::value::{RawValue, to_raw_value};
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

/// Several processes can share a folder. Each has a view of its own on it.
pub(crate) struct Folder {
    path: PathBuf,
    seen: BTreeSet<PathBuf>,
}

impl Folder {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, seen: BTreeSet::new() }
    }

    /// The files that have appeared since the last call, other than those put here.
    pub(crate) fn arrivals(&mut self) -> Result<Vec<PathBuf>> {
        let mut paths = files::visible_entries(&self.path)?;
        paths.retain(|path| {
            path.extension().is_some_and(|extension| extension == "json")
                && self.seen.insert(path.clone())
        });
        Ok(paths)
    }

    pub(crate) fn put(&mut self, json: &[u8]) -> Result<()> {
        let path = self.path.join(hex::encode(&keccak256(json)[..10])).with_extension("json");
        if !self.seen.contains(&path) {
            files::write_whole(&path, json)?;
            self.seen.insert(path);
        }
        Ok(())
    }
}

/// A folder of one lane's inputs.
pub struct Shelf<J> {
    folder: Folder,
    /// How many of its files a newer release wrote.
    skipped: usize,
    lane: PhantomData<J>,
}

impl<J: Judge> Shelf<J> {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder: Folder::new(folder), skipped: 0, lane: PhantomData }
    }

    /// The files that have appeared since the last call, other than those put here.
    pub fn arrivals(&mut self) -> Result<Vec<PathBuf>> {
        self.folder.arrivals()
    }

    pub fn opens(text: &str) -> bool {
        J::INPUT.decode::<J::Input>(text).is_ok()
    }

    pub fn read(path: &Path) -> Result<J::Input> {
        files::read_stored(path, J::INPUT)
    }

    /// As [`Self::read`], but gives nothing for a file that the campaign has to go without.
    pub(crate) fn resume(&mut self, path: &Path) -> Result<Option<J::Input>> {
        let input = resume::read(path, J::INPUT)?;
        if !path.exists() {
            // A damaged file's name is free again, for the input that it was made from.
            self.folder.seen.remove(path);
        } else if input.is_none() {
            self.skipped += 1;
        }
        Ok(input)
    }

    /// From the form in which a worker notes an input on its board.
    pub fn input_as_json(noted: &[u8]) -> Result<Box<RawValue>> {
        Ok(to_raw_value(&postcard::from_bytes::<J::Input>(noted)?)?)
    }

    pub(crate) fn put(&mut self, input: &J::Input) -> Result<()> {
        self.folder.put(&serde_json::to_vec(&J::INPUT.wrap(input))?)
    }

    /// How many files it has seen or written, and can use.
    pub(crate) fn count(&self) -> usize {
        self.folder.seen.len() - self.skipped
    }
}
