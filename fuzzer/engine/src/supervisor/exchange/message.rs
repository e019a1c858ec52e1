//! What machines tell each other. None of it is an order: a machine can only offer files.

use dissent_oracle::store;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// It stays first and as it is, so that any two releases can tell that they differ.
    Hello {
        version: String,
        machine: String,
    },
    /// All that the sender has. It is sent the rest, which makes up for any time apart.
    Inventory(BTreeSet<Key>),
    Parcel(Parcel),
    /// `taken` counts the parcels that came on this connection.
    Beat {
        cases: u64,
        taken: u64,
    },
    Leave,
}

impl Message {
    pub(super) fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("each collection in it has a length")
    }
}

/// Findings sort first, and so are sent first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Key {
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
pub(super) struct Parcel {
    pub(super) key: Key,
    /// The machine that first sent it.
    pub(super) machine: String,
    pub(super) lane: String,
    pub(super) content: Content,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Content {
    Entry(String),
    Finding { id: String, files: store::Files },
}
