//! Keeps an embedded client's own threads on the core of the thread that calls it.
//!
//! A client may hand each block to a score of threads. Spread over cores that are busy with other
//! clients, each waits for its turn there, while the caller's core stands idle.

use crate::cores;
use std::{fs, thread};

/// The name of the threads that are left where they are. Those that they start inherit it.
const APART: &str = "apart";

/// One call in this many runs on all cores, so that a race between a client's threads can still show.
/// The first is one, since a client sizes its pools by the cores that it has then.
const LOOSE_SHARE: u64 = 16;

#[derive(Default)]
pub struct Huddle {
    /// Where the other threads were last put.
    core: Option<usize>,
    calls: u64,
}

impl Huddle {
    /// For work that should have another core, as should the processes that it starts.
    pub fn spawn_apart(work: impl FnOnce() + Send + 'static) {
        thread::Builder::new().name(APART.into()).spawn(work).expect("a thread can be started");
    }

    /// Between calls the caller is free to move, so campaigns that share a machine do not pile up.
    /// Pinning only saves time, so where it is not allowed the work runs without it.
    pub fn around<T>(&mut self, work: impl FnOnce() -> T) -> T {
        // SAFETY: it takes no arguments.
        let here = usize::try_from(unsafe { libc::sched_getcpu() });
        let allowed = cores::allowed().unwrap_or_default();
        let Some(here) = here.ok().filter(|_| allowed.len() > 1) else { return work() };
        self.calls += 1;
        if self.calls % LOOSE_SHARE == 1 {
            self.core = None;
            threads().for_each(|thread| drop(cores::confine_thread(thread, &allowed)));
            return work();
        }
        if self.core.replace(here) != Some(here) {
            threads().for_each(|thread| drop(cores::confine_thread(thread, &[here])));
        }
        cores::confine(&[here]).ok();
        let result = work();
        cores::confine(&allowed).ok();
        result
    }
}

fn threads() -> impl Iterator<Item = libc::pid_t> {
    let tasks = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let own = tasks.filter(|task| {
        fs::read_to_string(task.path().join("comm")).is_ok_and(|name| name.trim_end() != APART)
    });
    own.filter_map(|task| task.file_name().to_str()?.parse().ok())
}
