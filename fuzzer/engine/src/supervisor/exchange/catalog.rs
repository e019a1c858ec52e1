//! All that this machine can send. It stays on disk until a peer has room for it.

use super::message::{Content, Key, Message, Parcel};
use crate::link::LARGEST_MESSAGE;
use anyhow::Result;
use dissent_oracle::{files, store};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

pub(super) struct Catalog {
    machine: String,
    sources: BTreeMap<Key, Source>,
    /// Holds parcels as they came, since others may want one that is of no use here.
    received: PathBuf,
}

pub(super) enum Source {
    Entry { lane: String, file: PathBuf },
    Finding { lane: String, id: String, folder: PathBuf },
    Received(PathBuf),
}

impl Catalog {
    pub(super) fn new(machine: String, received: PathBuf) -> Self {
        Self { machine, sources: BTreeMap::new(), received }
    }

    pub(super) fn keys(&self) -> BTreeSet<Key> {
        self.sources.keys().cloned().collect()
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        self.sources.contains_key(key)
    }

    pub(super) fn add(&mut self, key: Key, source: Source) {
        self.sources.insert(key, source);
    }

    pub(super) fn add_received(&mut self, key: Key, message: &[u8]) -> Result<()> {
        let file = self.received.join(self.sources.len().to_string());
        files::write_whole(&file, message)?;
        self.add(key, Source::Received(file));
        Ok(())
    }

    /// Gives nothing for what has since been withdrawn or set aside, or is too large to send.
    pub(super) fn message(&self, key: &Key) -> Option<Vec<u8>> {
        let (lane, content) = match self.sources.get(key)? {
            Source::Received(file) => return fs::read(file).ok(),
            Source::Entry { lane, file } => (lane, Content::Entry(files::read_text(file).ok()?)),
            Source::Finding { lane, id, folder } => {
                let files = store::read_folder(folder).ok().filter(|files| !files.is_empty())?;
                (lane, Content::Finding { id: id.clone(), files })
            }
        };
        let (key, machine, lane) = (key.clone(), self.machine.clone(), lane.clone());
        let message = Message::Parcel(Parcel { key, machine, lane, content }).encode();
        (message.len() <= LARGEST_MESSAGE).then_some(message)
    }
}
