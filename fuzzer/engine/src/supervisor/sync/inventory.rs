//! All that this machine can send. It stays on disk until a peer has room for it.

use super::message::{FileContent, FileKey, SyncFile, SyncMessage};
use crate::remote::connection::MAX_MESSAGE_SIZE;
use anyhow::Result;
use dissent_oracle::store;
use dissent_util::files;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

pub(crate) struct Inventory {
    /// This machine's name.
    pub(crate) machine: String,
    pub(crate) sources: BTreeMap<FileKey, FileSource>,
    /// Holds messages as they came, since others may want one that is of no use here.
    received: PathBuf,
}

pub(crate) enum FileSource {
    Entry { lane: String, file: PathBuf },
    Finding { lane: String, id: String, folder: PathBuf },
    Received(PathBuf),
}

impl Inventory {
    pub(crate) fn new(machine: String, received: PathBuf) -> Self {
        Self { machine, sources: BTreeMap::new(), received }
    }

    pub(crate) fn keys(&self) -> BTreeSet<FileKey> {
        self.sources.keys().cloned().collect()
    }

    pub(crate) fn store_received(&self, message: &[u8]) -> Result<FileSource> {
        let file = self.received.join(self.sources.len().to_string());
        files::write_whole(&file, message).map(|()| FileSource::Received(file))
    }

    /// Gives nothing for what has since been removed or set aside, or is too large to send.
    pub(crate) fn message(&self, key: &FileKey) -> Option<Vec<u8>> {
        let (lane, content) = match self.sources.get(key)? {
            FileSource::Received(file) => return fs::read(file).ok(),
            FileSource::Entry { lane, file } => {
                (lane, FileContent::Entry(files::read_text(file).ok()?))
            }
            FileSource::Finding { lane, id, folder } => {
                let files = store::read_folder(folder).ok().filter(|files| !files.is_empty())?;
                (lane, FileContent::Finding { id: id.clone(), files })
            }
        };
        let (key, machine, lane) = (key.clone(), self.machine.clone(), lane.clone());
        let message = SyncMessage::File(SyncFile { key, machine, lane, content }).encode();
        (message.len() <= MAX_MESSAGE_SIZE).then_some(message)
    }
}
