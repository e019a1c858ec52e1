//! What machines tell each other. None of it is a command: a machine can only offer files.

use dissent_oracle::store;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Serialize, Deserialize)]
pub(crate) enum SyncMessage {
    /// It stays first and as it is, so that any two releases can tell that they differ.
    Hello {
        version: String,
        machine: String,
    },
    /// All that the sender has. It is sent the rest, which makes up for any time offline.
    Inventory(BTreeSet<FileKey>),
    File(SyncFile),
    /// `received` counts the files that came on this connection.
    Heartbeat {
        cases: u64,
        received: u64,
    },
    Disconnect,
}

impl SyncMessage {
    pub(crate) fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("each collection in it has a length")
    }
}

/// Findings sort first, and so are sent first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum FileKey {
    Finding {
        id: String,
    },
    /// An entry's file is named by its content.
    Entry {
        lane: String,
        file: String,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SyncFile {
    pub(crate) key: FileKey,
    /// The machine that first sent it.
    pub(crate) machine: String,
    pub(crate) lane: String,
    pub(crate) content: FileContent,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FileContent {
    Entry(String),
    Finding { id: String, files: store::FolderContent },
}
