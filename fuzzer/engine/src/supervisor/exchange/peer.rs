//! One connection to another machine, and what is still owed on it.

use super::catalog::Catalog;
use super::message::{Key, Message, Parcel};
use crate::link::Connection;
use anyhow::{Result, bail, ensure};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const BEAT_INTERVAL: Duration = Duration::from_millis(500);
/// A machine that is silent for this long counts as lost.
const SILENCE: Duration = Duration::from_secs(15);
/// Bounds the time that one peer takes of a round, and the memory that a slow one takes.
const BYTES_PER_ROUND: usize = 256 << 10;

pub(super) struct Peer {
    connection: Connection,
    /// Known once it has said hello.
    pub(super) machine: Option<String>,
    pub(super) cases: u64,
    pub(super) has_left: bool,
    /// What it lacks, which is known once its inventory has come.
    unsent: Option<BTreeSet<Key>>,
    sent: u64,
    acknowledged: u64,
    taken: u64,
    next_beat: Instant,
}

impl Peer {
    pub(super) fn greet(mut connection: Connection, machine: &str, catalog: &Catalog) -> Self {
        let hello = Message::Hello { version: VERSION.into(), machine: machine.into() };
        connection.send(&hello.encode());
        connection.send(&Message::Inventory(catalog.keys()).encode());
        Self {
            connection,
            machine: None,
            cases: 0,
            has_left: false,
            unsent: None,
            sent: 0,
            acknowledged: 0,
            taken: 0,
            next_beat: Instant::now(),
        }
    }

    /// Adds each parcel that has come, with its bytes. An error ends the connection.
    pub(super) fn receive(
        &mut self,
        catalog: &Catalog,
        parcels: &mut Vec<(Parcel, Vec<u8>)>,
    ) -> Result<()> {
        let mut size = 0;
        while size < BYTES_PER_ROUND
            && let Some(bytes) = self.connection.receive()?
        {
            size += bytes.len();
            match (postcard::from_bytes(&bytes)?, &self.machine) {
                (Message::Hello { version, machine }, None) => {
                    ensure!(
                        version == VERSION,
                        "it runs dissent {version}, and this machine {VERSION}; use one release"
                    );
                    self.machine = Some(machine);
                }
                (Message::Hello { .. }, _) | (_, None) => bail!("it does not open with one hello"),
                (Message::Inventory(has), _) => self.unsent = Some(&catalog.keys() - &has),
                (Message::Parcel(parcel), _) => {
                    self.taken += 1;
                    self.next_beat = Instant::now();
                    parcels.push((parcel, bytes));
                }
                (Message::Beat { cases, taken }, _) => {
                    (self.cases, self.acknowledged) = (cases, taken);
                }
                (Message::Leave, _) => {
                    self.has_left = true;
                    bail!("its campaign has ended");
                }
            }
        }
        ensure!(self.connection.silence() < SILENCE, "it fell silent");
        Ok(())
    }

    pub(super) fn offer(&mut self, key: &Key) {
        self.unsent.iter_mut().for_each(|unsent| _ = unsent.insert(key.clone()));
    }

    pub(super) fn note_that_it_has(&mut self, key: &Key) {
        self.unsent.iter_mut().for_each(|unsent| _ = unsent.remove(key));
    }

    /// An error ends the connection.
    pub(super) fn send(&mut self, catalog: &Catalog, cases: u64) -> Result<()> {
        if Instant::now() >= self.next_beat {
            self.connection.send(&Message::Beat { cases, taken: self.taken }.encode());
            self.next_beat = Instant::now() + BEAT_INTERVAL;
        }
        while self.connection.backlog() < BYTES_PER_ROUND
            && let Some(key) = self.unsent.as_mut().and_then(BTreeSet::pop_first)
        {
            if let Some(message) = catalog.message(&key) {
                self.connection.send(&message);
                self.sent += 1;
            }
        }
        self.connection.flush()
    }

    pub(super) fn has_everything(&self) -> bool {
        self.unsent.as_ref().is_some_and(BTreeSet::is_empty) && self.acknowledged == self.sent
    }

    pub(super) fn say_goodbye(&mut self, cases: u64) {
        self.connection.send(&Message::Beat { cases, taken: self.taken }.encode());
        self.connection.send(&Message::Leave.encode());
    }

    /// Hanging up first, with its beats unread, would reset the connection and could lose the goodbye.
    pub(super) fn has_hung_up(&mut self) -> bool {
        self.connection.flush().and_then(|()| self.connection.receive()).is_err()
    }
}
