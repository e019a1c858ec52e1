//! Candidates on disk, until triage has decided them: `suspects/ID-HASH.json`.

use alloy_primitives::{hex, keccak256};
use anyhow::Result;
use dissent_oracle::store::Origin;
use dissent_oracle::{CandidateSource, Finding};
use dissent_util::{Format, files, resume};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::path::{Path, PathBuf};

const CANDIDATE: Format = Format { name: "dissent-suspect", version: 2 };

#[derive(Serialize, Deserialize)]
pub(crate) struct CandidateFile {
    pub(crate) lane: String,
    pub(crate) origin: Origin,
    pub(crate) source: CandidateSource,
    /// Only its lane can read all of it.
    #[serde(rename = "suspect")]
    pub(crate) candidate: Box<RawValue>,
}

/// The part of a candidate that is the same in every lane.
#[derive(Deserialize)]
pub(crate) struct FindingOnly {
    pub(crate) finding: Finding,
}

impl CandidateFile {
    pub(crate) fn save(&self, folder: &Path, id: &str) -> Result<PathBuf> {
        let hash = hex::encode(&keccak256(self.candidate.get())[..4]);
        let path = folder.join(format!("{id}-{hash}.json"));
        files::write_whole(&path, &serde_json::to_vec(&CANDIDATE.wrap(self))?).map(|()| path)
    }

    /// With its candidate as a `T`. A damaged file is set aside.
    pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<(Self, T)>> {
        let Some(file) = resume::read::<Self>(path, CANDIDATE)? else { return Ok(None) };
        match serde_json::from_str(file.candidate.get()) {
            Ok(candidate) => Ok(Some((file, candidate))),
            Err(error) => resume::set_aside(path, error).map(|()| None),
        }
    }
}
