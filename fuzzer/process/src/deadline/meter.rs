//! What the scheduler has given a process and its descendants, and what it has kept them waiting for.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Reading takes two files for each thread, so a reading is shared for this long.
const CACHE_TIME: Duration = Duration::from_millis(50);

/// Summed over threads.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CpuUsage {
    pub ran: Duration,
    /// Ready to run, with no core free.
    pub waited: Duration,
}

impl CpuUsage {
    pub(super) fn since(self, earlier: Self) -> Self {
        Self {
            ran: self.ran.saturating_sub(earlier.ran),
            waited: self.waited.saturating_sub(earlier.waited),
        }
    }
}

/// Its total never falls: it keeps what it has seen of threads and processes that have ended.
#[derive(Debug, Default)]
pub(super) struct CpuMeter {
    pub pid: Option<u32>,
    total: CpuUsage,
    threads: HashMap<i32, CpuUsage>,
    read_at: Option<Instant>,
}

impl CpuMeter {
    pub(super) fn total(&mut self) -> CpuUsage {
        self.total_within(CACHE_TIME)
    }

    /// Most deadlines are never reached, so one starts from a reading that is old by a small part of its budget.
    pub(super) fn total_for_start(&mut self, budget: Duration) -> CpuUsage {
        self.total_within((budget / 16).clamp(4 * CACHE_TIME, 16 * CACHE_TIME))
    }

    fn total_within(&mut self, age: Duration) -> CpuUsage {
        if self.read_at.is_none_or(|at| at.elapsed() > age) {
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
fn threads_under(root: u32) -> HashMap<i32, CpuUsage> {
    let (mut threads, mut processes) = (HashMap::new(), vec![root]);
    while let Some(pid) = processes.pop() {
        let tasks = procfs::process::Process::new(pid as i32).and_then(|process| process.tasks());
        for task in tasks.into_iter().flatten().flatten() {
            if let Ok(times) = task.schedstat() {
                let [ran, waited] =
                    [times.sum_exec_runtime, times.run_delay].map(Duration::from_nanos);
                threads.insert(task.tid, CpuUsage { ran, waited });
            }
            processes.extend(task.children().unwrap_or_default());
        }
    }
    threads
}
