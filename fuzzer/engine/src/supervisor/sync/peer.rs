//! One connection to another machine, and the files that it still lacks.

use super::inventory::Inventory;
use super::message::{FileKey, SyncFile, SyncMessage};
use crate::remote::connection::SignedConnection;
use anyhow::{Result, bail, ensure};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// A machine that is silent for this long counts as lost.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(15);
/// Bounds the time that one peer takes of a round, and the memory that a slow one takes.
const BYTES_PER_ROUND: usize = 256 << 10;

pub(crate) struct RemoteMachine {
    connection: SignedConnection,
    /// Known once it has said hello.
    pub(crate) machine: Option<String>,
    pub(crate) cases: u64,
    pub(crate) has_disconnected: bool,
    /// What it lacks, which is known once its inventory has come.
    unsent: Option<BTreeSet<FileKey>>,
    /// The files that it sent, each with the bytes of its message.
    pub(crate) inbox: Vec<(SyncFile, Vec<u8>)>,
    sent: u64,
    acknowledged: u64,
    received: u64,
    next_heartbeat: Instant,
}

impl RemoteMachine {
    /// Opens with a hello and this machine's inventory.
    pub(crate) fn new(mut connection: SignedConnection, inventory: &Inventory) -> Self {
        let (version, machine) = (VERSION.into(), inventory.machine.clone());
        connection.send(&SyncMessage::Hello { version, machine }.encode());
        connection.send(&SyncMessage::Inventory(inventory.keys()).encode());
        Self {
            connection,
            machine: None,
            cases: 0,
            has_disconnected: false,
            unsent: None,
            inbox: Vec::new(),
            sent: 0,
            acknowledged: 0,
            received: 0,
            next_heartbeat: Instant::now(),
        }
    }

    /// Reads the messages that have come. An error ends the connection.
    pub(crate) fn receive(&mut self, inventory: &Inventory) -> Result<()> {
        let mut size = 0;
        while size < BYTES_PER_ROUND
            && let Some(bytes) = self.connection.receive()?
        {
            size += bytes.len();
            match (postcard::from_bytes(&bytes)?, &self.machine) {
                (SyncMessage::Hello { version, machine }, None) => {
                    ensure!(
                        version == VERSION,
                        "it runs dissent {version}, and this machine {VERSION}; use one release"
                    );
                    self.machine = Some(machine);
                }
                (SyncMessage::Hello { .. }, _) | (_, None) => {
                    bail!("it does not open with one hello")
                }
                (SyncMessage::Inventory(has), _) => self.unsent = Some(&inventory.keys() - &has),
                (SyncMessage::File(file), _) => {
                    self.received += 1;
                    self.next_heartbeat = Instant::now();
                    self.inbox.push((file, bytes));
                }
                (SyncMessage::Heartbeat { cases, received }, _) => {
                    (self.cases, self.acknowledged) = (cases, received);
                }
                (SyncMessage::Disconnect, _) => {
                    self.has_disconnected = true;
                    bail!("its campaign has ended");
                }
            }
        }
        ensure!(self.connection.stream.silence() < SILENCE_TIMEOUT, "it fell silent");
        Ok(())
    }

    pub(crate) fn offer(&mut self, key: &FileKey) {
        self.unsent.iter_mut().for_each(|unsent| _ = unsent.insert(key.clone()));
    }

    pub(crate) fn mark_present(&mut self, key: &FileKey) {
        self.unsent.iter_mut().for_each(|unsent| _ = unsent.remove(key));
    }

    /// An error ends the connection.
    pub(crate) fn send(&mut self, inventory: &Inventory, cases: u64) -> Result<()> {
        if Instant::now() >= self.next_heartbeat {
            self.send_heartbeat(cases);
        }
        while self.connection.stream.backlog() < BYTES_PER_ROUND
            && let Some(key) = self.unsent.as_mut().and_then(BTreeSet::pop_first)
        {
            if let Some(message) = inventory.message(&key) {
                self.connection.send(&message);
                self.sent += 1;
            }
        }
        self.connection.stream.flush()
    }

    fn send_heartbeat(&mut self, cases: u64) {
        self.connection.send(&SyncMessage::Heartbeat { cases, received: self.received }.encode());
        self.next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
    }

    pub(crate) fn has_everything(&self) -> bool {
        self.unsent.as_ref().is_some_and(BTreeSet::is_empty) && self.acknowledged == self.sent
    }

    pub(crate) fn disconnect(&mut self, cases: u64) {
        self.send_heartbeat(cases);
        self.connection.send(&SyncMessage::Disconnect.encode());
    }

    /// Hanging up first, with messages unread, would reset the connection and could lose ours.
    pub(crate) fn has_hung_up(&mut self) -> bool {
        self.connection.stream.flush().and_then(|()| self.connection.receive()).is_err()
    }
}
