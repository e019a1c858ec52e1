//! Keeps an embedded client's own threads on the core of the thread that calls it.
//!
//! A client may hand each block to a score of threads. Spread over cores that are busy with other
//! clients, each waits for its turn there, while the caller's core stands idle.

use crate::cores;
use rustix::thread::{Pid, sched_getcpu, sched_setaffinity};
use std::{fs, thread};

/// The name of the threads that are left where they are. Those that they start inherit it.
const UNPINNED: &str = "unpinned";

/// One call in this many runs on all cores, so that a race between a client's threads can still show.
/// The first is one, since a client sizes its pools by the cores that it has then.
const UNPINNED_EVERY: u64 = 16;

#[derive(Default)]
pub struct ThreadPinner {
    /// Where the other threads were last put.
    core: Option<usize>,
    calls: u64,
}

impl ThreadPinner {
    /// For work that should have another core, as should the processes that it starts.
    pub fn spawn_unpinned(work: impl FnOnce() + Send + 'static) {
        thread::Builder::new().name(UNPINNED.into()).spawn(work).expect("a thread can be started");
    }

    /// Between calls the caller is free to move, so campaigns that share a machine do not pile up.
    /// Pinning only saves time, so where it is not allowed the work runs without it.
    pub fn run_pinned<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (here, allowed) = (sched_getcpu(), cores::allowed().unwrap_or_default());
        if allowed.len() <= 1 {
            return work();
        }
        self.calls += 1;
        if self.calls % UNPINNED_EVERY == 1 {
            self.core = None;
            move_threads(&allowed);
            return work();
        }
        if self.core.replace(here) != Some(here) {
            move_threads(&[here]);
        }
        cores::confine(&[here]).ok();
        let result = work();
        cores::confine(&allowed).ok();
        result
    }
}

/// It runs between imports, so it reads only `comm`, where `procfs` would parse all of `stat`.
fn move_threads(cores: &[usize]) {
    for task in fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
        if fs::read_to_string(task.path().join("comm")).is_ok_and(|it| it.trim_end() != UNPINNED)
            && let Ok(id) = task.file_name().to_string_lossy().parse()
        {
            sched_setaffinity(Pid::from_raw(id), &cores::set_of(cores)).ok();
        }
    }
}
