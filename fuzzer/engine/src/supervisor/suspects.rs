//! Suspects on disk, from their arrival until they are decided: `suspects/ID-HASH.json`.

use alloy_primitives::{hex, keccak256};
use anyhow::Result;
use dissent_chain::format::Format;
use dissent_oracle::store::Origin;
use dissent_oracle::{Finding, Source, files, resume};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::path::{Path, PathBuf};

const SUSPECT: Format = Format { name: "dissent-suspect", version: 1 };

#[derive(Serialize, Deserialize)]
pub(super) struct SuspectFile {
    pub(super) lane: String,
    pub(super) origin: Origin,
    pub(super) source: Source,
    /// Only its lane can read all of it.
    pub(super) suspect: Box<RawValue>,
}

impl SuspectFile {
    pub(super) fn finding(&self) -> serde_json::Result<Finding> {
        #[derive(Deserialize)]
        struct Heading {
            finding: Finding,
        }
        serde_json::from_str(self.suspect.get()).map(|Heading { finding }| finding)
    }

    pub(super) fn save(&self, folder: &Path, id: &str) -> Result<PathBuf> {
        let hash = hex::encode(&keccak256(self.suspect.get())[..4]);
        let path = folder.join(format!("{id}-{hash}.json"));
        files::write_whole(&path, &serde_json::to_vec(&SUSPECT.wrap(self))?).map(|()| path)
    }

    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        resume::read(path, SUSPECT)
    }

    /// Those that earlier runs left, each with its lane.
    pub(super) fn resume(folder: &Path) -> Result<Vec<(String, Finding, PathBuf)>> {
        let (paths, mut suspects) = (files::visible_entries(folder)?.into_iter(), Vec::new());
        for path in paths.filter(|path| path.extension().is_some_and(|it| it == "json")) {
            let Some(file) = Self::read(&path)? else { continue };
            match file.finding() {
                Ok(finding) => suspects.push((file.lane, finding, path)),
                Err(error) => resume::set_aside(&path, error)?,
            }
        }
        Ok(suspects)
    }
}
