//! A block as a fake peer holds it.

use crate::RawBlock;
use alloy_primitives::{B256, Bytes};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServedBlock {
    /// In parts, since no decoder can take a forged encoding apart.
    pub raw: RawBlock,
    pub parent: B256,
    /// What `newPayload` needs beside the block.
    pub requests: Vec<Bytes>,
    pub valid: bool,
    pub forgery: Option<String>,
    /// The valid block that it was forged from. Where only the body is forged, it has the same hash.
    #[serde(rename = "honest_twin")]
    pub honest_original: Option<RawBlock>,
}

impl ServedBlock {
    pub fn honest(raw: RawBlock, parent: B256, requests: Vec<Bytes>) -> Self {
        Self { raw, parent, requests, valid: true, forgery: None, honest_original: None }
    }
}
