//! Shared memory in which a worker notes what it is doing, at no cost in system calls. If the worker
//! dies or falls silent, the supervisor reads from it which client and which input are to blame.

use anyhow::Result;
use dissent_oracle::{Probe, files};
use memmap2::MmapRaw;
use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};

const NAME_CAPACITY: usize = 256;
/// The file is sparse, so only what is written takes room.
const INPUT_CAPACITY: usize = 64 << 20;
/// Writing to a hole on a full disk kills the process, so all that inputs usually take is allocated.
const RESERVED: usize = 256 << 10;

/// Every field is an atomic, for which any bytes are a valid value.
#[repr(C)]
struct Layout {
    order: AtomicU8,
    cases: AtomicU64,
    calls: AtomicU64,
    client: Note<NAME_CAPACITY>,
    input: Note<INPUT_CAPACITY>,
}

#[repr(C)]
struct Note<const CAPACITY: usize> {
    len: AtomicUsize,
    bytes: [AtomicU8; CAPACITY],
}

impl<const CAPACITY: usize> Note<CAPACITY> {
    fn write(&self, bytes: &[u8]) {
        self.bytes.iter().zip(bytes).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
        self.len.store(bytes.len(), Relaxed);
    }

    fn read(&self) -> Vec<u8> {
        self.bytes.iter().take(self.len.load(Relaxed)).map(|byte| byte.load(Relaxed)).collect()
    }
}

/// What the supervisor wants of its workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    Run,
    Finish,
    Hurry,
}

pub struct Board(MmapRaw);

impl Board {
    /// Creates the file if it is not there.
    pub fn open(path: &Path) -> Result<Self> {
        let map = || {
            let file = OpenOptions::new()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(path)?;
            if file.metadata()?.len() == 0 {
                file.write_all_at(&vec![0; RESERVED], 0)?;
            }
            file.set_len(size_of::<Layout>() as u64)?;
            MmapRaw::map_raw(&file)
        };
        map().map(Self).map_err(|error| files::unwritable(path, error))
    }

    fn layout(&self) -> &Layout {
        // SAFETY: the map is page-aligned, as large as the layout, and lives as long as `self`.
        unsafe { &*self.0.as_ptr().cast() }
    }

    pub(crate) fn give(&self, order: Order) {
        self.layout().order.store(order as u8, Relaxed);
    }

    pub(crate) fn order(&self) -> Order {
        *[Order::Run, Order::Finish]
            .get(usize::from(self.layout().order.load(Relaxed)))
            .unwrap_or(&Order::Hurry)
    }

    /// How many new inputs this board's workers have begun, over all their lives.
    pub(crate) fn cases(&self) -> u64 {
        self.layout().cases.load(Relaxed)
    }

    pub(crate) fn count_case(&self) {
        self.layout().cases.fetch_add(1, Relaxed);
    }

    pub(crate) fn note_input(&self, encoded: &[u8]) {
        self.layout().input.write(encoded);
    }

    pub(crate) fn input(&self) -> Vec<u8> {
        self.layout().input.read()
    }

    /// The embedded client that is running, with a number that is different for each call.
    pub(crate) fn call(&self) -> Option<(String, u64)> {
        let client = String::from_utf8_lossy(&self.layout().client.read()).into_owned();
        (!client.is_empty()).then(|| (client, self.layout().calls.load(Relaxed)))
    }
}

impl Probe for Board {
    fn enter(&self, client: &str) {
        let Layout { calls, client: note, .. } = self.layout();
        calls.store(calls.load(Relaxed) + 1, Relaxed);
        note.write(client.as_bytes());
    }

    fn leave(&self) {
        self.layout().client.write(&[]);
    }

    fn is_hurried(&self) -> bool {
        self.order() == Order::Hurry
    }
}
