//! What a process's log says of its panics and its death.

use dissent_adapter::first_own_frame;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// How much of the end of a process's log is searched for the reason of its death.
const LOG_TAIL: u64 = 1 << 18;
const LAST_LINES: usize = 12;
/// How Rust, Go, Node, Python and Java start to say why they died.
const FATAL_MARKERS: [&str; 7] = [
    "panic",
    "fatal error",
    "Fatal:",
    "FATAL",
    "memory allocation",
    "overflowed its stack",
    "Traceback",
];

/// How Rust logs a panic in a task, and Geth one in a call to its API.
const SURVIVED_MARKERS: [&str; 2] = ["panicked at", "crashed: "];

pub struct ProcessLog {
    pub(super) file: File,
    /// How much of it has been searched for panics.
    pub(super) scanned: u64,
}

impl ProcessLog {
    /// A panic in one of its tasks, which it has logged since the last call and survived.
    pub fn survived_panic(&mut self) -> Option<String> {
        let length = self.file.metadata().ok()?.len();
        let start = std::mem::replace(&mut self.scanned, length);
        self.reason_after(start, &SURVIVED_MARKERS)
    }

    pub(super) fn last_lines(&self) -> String {
        let log = self.read_from(0);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
    }

    pub(super) fn fatal_lines(&self) -> Option<String> {
        self.reason_after(0, &FATAL_MARKERS)
    }

    fn reason_after(&self, start: u64, markers: &[&str]) -> Option<String> {
        let log = self.read_from(start);
        Some(reason(&log[markers.iter().filter_map(|marker| log.find(marker)).min()?..]))
    }

    /// No more than the log's tail.
    fn read_from(&self, start: u64) -> String {
        let length = self.file.metadata().map_or(0, |metadata| metadata.len());
        let start = start.max(length.saturating_sub(LOG_TAIL));
        let mut tail = vec![0; length.saturating_sub(start) as usize];
        self.file.read_exact_at(&mut tail, start).ok();
        String::from_utf8_lossy(&tail).into_owned()
    }
}

fn reason(from_fatal: &str) -> String {
    let (message, backtrace) =
        from_fatal.split_once("stack backtrace:").unwrap_or((from_fatal, ""));
    let lines = message.lines().filter(|line| !line.trim().is_empty()).take(LAST_LINES);
    lines.chain(first_own_frame(backtrace)).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parser_of_crash_logs_keeps_a_few_lines() {
        let log = format!(
            "panicked at a.rs\n{}stack backtrace:\n 0: core::panic\n 1: evm::run",
            "why\n".repeat(20)
        );
        dissent_parser_fuzz::check_text([log], |log| {
            assert!(reason(log).lines().count() <= LAST_LINES + 1);
            reason(log).ends_with("\nevm::run")
        });
    }
}
