//! What the scheduler has given a process and its descendants, and what it has kept them waiting for.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

/// Reading takes two files for each thread, so a reading is shared for this long.
const FRESH: Duration = Duration::from_millis(50);

/// Summed over threads.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub(super) ran: Duration,
    /// Ready to run, with no core free.
    pub(super) waited: Duration,
}

impl Usage {
    pub(super) fn since(self, earlier: Self) -> Self {
        Self {
            ran: self.ran.saturating_sub(earlier.ran),
            waited: self.waited.saturating_sub(earlier.waited),
        }
    }
}

/// Its total never falls: it keeps what it has seen of threads and processes that have ended.
#[derive(Debug, Default)]
pub(super) struct Meter {
    pub(super) pid: Option<u32>,
    total: Usage,
    threads: HashMap<u32, Usage>,
    read_at: Option<Instant>,
}

impl Meter {
    pub(super) fn total(&mut self) -> Usage {
        if self.read_at.is_none_or(|at| at.elapsed() > FRESH) {
            let threads = self.pid.map(threads_under).unwrap_or_default();
            for (id, usage) in &threads {
                let new = usage.since(self.threads.get(id).copied().unwrap_or_default());
                self.total.ran += new.ran;
                self.total.waited += new.waited;
            }
            (self.threads, self.read_at) = (threads, Some(Instant::now()));
        }
        self.total
    }
}

/// A node is often the child of a wrapper script.
fn threads_under(root: u32) -> HashMap<u32, Usage> {
    let (mut threads, mut processes) = (HashMap::new(), vec![root]);
    while let Some(pid) = processes.pop() {
        for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let id = thread.file_name().to_str().and_then(|id| id.parse::<u32>().ok());
            threads.extend(id.zip(usage(&thread.path())));
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            processes.extend(children.split_whitespace().flat_map(str::parse::<u32>));
        }
    }
    threads
}

fn usage(thread: &Path) -> Option<Usage> {
    let text = fs::read_to_string(thread.join("schedstat")).ok()?;
    let mut times = text.split(' ').flat_map(str::parse).map(Duration::from_nanos);
    Some(Usage { ran: times.next()?, waited: times.next()? })
}
