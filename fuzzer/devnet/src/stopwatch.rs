//! Times a process on a clock that a busy machine does not run down.

use std::fs;
use std::time::{Duration, Instant};

/// Threads that wait side by side are each counted, so the discount has a limit.
const MOST_STRETCH: u32 = 4;

/// Leaves out the time that the process's threads have waited for a core.
pub struct Stopwatch {
    pid: u32,
    started: Instant,
    /// From the first reading, so that a stopwatch that is never read costs nothing.
    waited_before: Option<Duration>,
}

impl Stopwatch {
    pub(crate) fn start(pid: u32) -> Self {
        Self { pid, started: Instant::now(), waited_before: None }
    }

    pub fn elapsed(&mut self) -> Duration {
        let (waited, passed) = (self.waited(), self.started.elapsed());
        let meanwhile = waited.saturating_sub(*self.waited_before.get_or_insert(waited));
        passed.saturating_sub(meanwhile).max(passed / MOST_STRETCH)
    }

    fn waited(&self) -> Duration {
        let threads =
            fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        let waited = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .nth(1)?
                .parse::<u64>()
                .ok()
        };
        Duration::from_nanos(threads.filter_map(waited).sum())
    }
}
