//! Shared memory in which a worker records what it is doing, at no cost in system calls. If the worker
//! dies or hangs, the supervisor reads from it which client and which input are to blame.

use anyhow::Result;
use dissent_oracle::CallTracker;
use dissent_util::files;
use memmap2::MmapRaw;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

const NAME_CAPACITY: usize = 256;
/// The file is sparse, so only what is written takes room.
const INPUT_CAPACITY: usize = 64 << 20;
/// Writing to a hole on a full disk kills the process, so all that inputs usually take is allocated.
const RESERVED: usize = 256 << 10;

/// Every field is an atomic, for which any bytes are a valid value.
#[repr(C)]
struct Layout {
    command: AtomicU8,
    cases: AtomicU64,
    calls: AtomicU64,
    client: Buffer<NAME_CAPACITY>,
    input: Buffer<INPUT_CAPACITY>,
}

#[repr(C)]
struct Buffer<const CAPACITY: usize> {
    len: AtomicUsize,
    bytes: [AtomicU8; CAPACITY],
}

impl<const CAPACITY: usize> Buffer<CAPACITY> {
    fn write(&self, bytes: &[u8]) {
        self.bytes.iter().zip(bytes).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
        self.len.store(bytes.len(), Relaxed);
    }

    fn read(&self) -> Vec<u8> {
        self.bytes.iter().take(self.len.load(Relaxed)).map(|byte| byte.load(Relaxed)).collect()
    }
}

/// What the supervisor wants of its workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub(crate) enum WorkerCommand {
    Run,
    /// Start no new input, and finish the queued work.
    Finish,
    /// Save what there is, and exit.
    Abort,
}

pub struct WorkerShmem(MmapRaw);

impl WorkerShmem {
    /// Creates the file if it is not there.
    pub fn open(path: &Path) -> Result<Self> {
        let map = || {
            let file =
                File::options().read(true).write(true).create(true).truncate(false).open(path)?;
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

    pub(crate) fn set_command(&self, command: WorkerCommand) {
        self.layout().command.store(command as u8, Relaxed);
    }

    pub(crate) fn command(&self) -> WorkerCommand {
        let stored = self.layout().command.load(Relaxed);
        WorkerCommand::from_repr(stored).unwrap_or(WorkerCommand::Abort)
    }

    /// How many new inputs the worker has begun, over all its restarts.
    pub(crate) fn cases(&self) -> u64 {
        self.layout().cases.load(Relaxed)
    }

    pub(crate) fn count_case(&self) {
        self.layout().cases.fetch_add(1, Relaxed);
    }

    pub(crate) fn set_input(&self, encoded: &[u8]) {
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

impl CallTracker for WorkerShmem {
    fn enter(&self, client: &str) {
        let Layout { calls, client: buffer, .. } = self.layout();
        calls.store(calls.load(Relaxed) + 1, Relaxed);
        buffer.write(client.as_bytes());
    }

    fn leave(&self) {
        self.layout().client.write(&[]);
    }

    fn is_cancelled(&self) -> bool {
        self.command() == WorkerCommand::Abort
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_supervisor_reads_what_a_dead_worker_wrote() {
        let dir = tempfile::tempdir().unwrap();
        let worker = WorkerShmem::open(&dir.path().join("evm-0")).unwrap();
        worker.count_case();
        worker.set_input(b"a longer input");
        worker.set_input(b"short");
        worker.enter("revm");
        drop(worker);
        let supervisor = WorkerShmem::open(&dir.path().join("evm-0")).unwrap();
        assert_eq!((supervisor.cases(), supervisor.input()), (1, b"short".to_vec()));
        assert_eq!(supervisor.call(), Some(("revm".into(), 1)));
    }

    #[test]
    fn calls_are_told_apart_and_only_an_abort_cancels() {
        let dir = tempfile::tempdir().unwrap();
        let shmem = WorkerShmem::open(&dir.path().join("evm-0")).unwrap();
        shmem.enter("revm");
        let first = shmem.call();
        shmem.leave();
        assert_eq!(shmem.call(), None);
        shmem.enter("revm");
        assert_ne!(shmem.call(), first);
        assert_eq!(shmem.command(), WorkerCommand::Run);
        shmem.set_command(WorkerCommand::Finish);
        assert!(!shmem.is_cancelled());
        shmem.set_command(WorkerCommand::Abort);
        assert!(shmem.is_cancelled());
    }
}
