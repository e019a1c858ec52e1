//! A lane's corpus on disk: one versioned JSON file for each input, named by its content.

use alloy_primitives::{hex, keccak256};
use anyhow::Result;
use dissent_oracle::Reproducer;
use dissent_util::{files, resume};
use serde_json::value::{RawValue, to_raw_value};
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

/// Several processes can share a folder. Each tracks for itself which files it has seen.
pub(crate) struct JsonFolder {
    path: PathBuf,
    seen: BTreeSet<PathBuf>,
}

impl JsonFolder {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, seen: BTreeSet::new() }
    }

    /// The files that have appeared since the last call, other than those put here.
    pub(crate) fn new_files(&mut self) -> Result<Vec<PathBuf>> {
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
pub struct CorpusDir<R> {
    folder: JsonFolder,
    /// How many of its files a newer release wrote.
    skipped: usize,
    lane: PhantomData<R>,
}

impl<R: Reproducer> CorpusDir<R> {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder: JsonFolder::new(folder), skipped: 0, lane: PhantomData }
    }

    /// The files that have appeared since the last call, other than those put here.
    pub fn new_files(&mut self) -> Result<Vec<PathBuf>> {
        self.folder.new_files()
    }

    /// Whether a text decodes as an input of this lane.
    pub fn is_valid_entry(text: &str) -> bool {
        R::INPUT.decode::<R::Input>(text).is_ok()
    }

    pub fn read(path: &Path) -> Result<R::Input> {
        files::read_stored(path, R::INPUT)
    }

    /// As [`Self::read`], but gives nothing for a file that the campaign has to go without.
    pub(crate) fn resume(&mut self, path: &Path) -> Result<Option<R::Input>> {
        let input = resume::read(path, R::INPUT)?;
        if !path.exists() {
            // A damaged file's name is free again, for the input that it was made from.
            self.folder.seen.remove(path);
        } else if input.is_none() {
            self.skipped += 1;
        }
        Ok(input)
    }

    /// From the encoding that a worker writes to its shared memory.
    pub fn input_as_json(encoded: &[u8]) -> Result<Box<RawValue>> {
        Ok(to_raw_value(&postcard::from_bytes::<R::Input>(encoded)?)?)
    }

    pub(crate) fn put(&mut self, input: &R::Input) -> Result<()> {
        self.folder.put(&serde_json::to_vec(&R::INPUT.wrap(input))?)
    }

    /// How many files it has seen or written, and can use.
    pub(crate) fn count(&self) -> usize {
        self.folder.seen.len() - self.skipped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_sees_each_file_of_another_once_and_never_its_own() {
        let dir = tempfile::tempdir().unwrap();
        let [mut writer, mut reader] = [(); 2].map(|()| JsonFolder::new(dir.path().join("evm")));
        assert!(reader.new_files().unwrap().is_empty(), "an absent folder is empty");
        for json in ["1", "2", "1"] {
            writer.put(json.as_bytes()).unwrap();
        }
        for other in ["notes.txt", ".unfinished.json"] {
            std::fs::write(dir.path().join("evm").join(other), "3").unwrap();
        }
        assert!(writer.new_files().unwrap().is_empty());
        assert_eq!(reader.new_files().unwrap().len(), 2, "equal content is one file");
        assert!(reader.new_files().unwrap().is_empty());
    }
}
