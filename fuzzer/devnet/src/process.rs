//! Child processes that cannot outlive dissent, not even after `kill -9`.

use crate::Stopwatch;
use anyhow::{Context, Result, bail};
use dissent_adapter::first_own_frame;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::{fs::FileExt, process::CommandExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};

/// How much of the end of a process's log is searched for the reason of its death.
const LOG_TAIL: u64 = 1 << 18;
const LAST_LINES: usize = 12;
/// How Rust, Go, Node and Python start to say why they died.
const FATAL_WORDS: [&str; 7] = [
    "panic",
    "fatal error",
    "Fatal:",
    "FATAL",
    "memory allocation",
    "overflowed its stack",
    "Traceback",
];

/// How Rust logs a panic in a task, and Geth one in a call to its API.
const SURVIVED_WORDS: [&str; 2] = ["panicked at", "crashed: "];

pub struct Spawn {
    command: Command,
    memory: Option<u64>,
    stdout: Option<Stdio>,
    log: Option<File>,
    stop: Vec<String>,
}

impl Spawn {
    pub fn new(words: &[String]) -> Result<Self> {
        let (program, arguments) =
            words.split_first().context("a manifest has an empty command")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null());
        // A crash must read the same whatever the user's environment, or its id would not be.
        command.env("RUST_BACKTRACE", "1").env("RUST_LIB_BACKTRACE", "0");
        Ok(Self { command, memory: None, stdout: None, log: None, stop: Vec::new() })
    }

    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub(crate) fn with_variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// A command that runs before the process is killed, even if dissent has died.
    pub fn stopped_by(mut self, command: Vec<String>) -> Self {
        self.stop = command;
        self
    }

    /// Standard error always goes to the log. So does standard output, unless it is given here.
    pub fn talking(mut self, stdin: impl Into<Stdio>, stdout: impl Into<Stdio>) -> Self {
        self.command.stdin(stdin);
        self.stdout = Some(stdout.into());
        self
    }

    /// Otherwise the log is a temporary file of its own.
    pub fn logging_to(mut self, log: File) -> Self {
        self.log = Some(log);
        self
    }

    pub fn start(self) -> Result<Process> {
        let Self { mut command, memory, stdout, log, stop } = self;
        let log =
            log.map_or_else(tempfile::tempfile, Ok).context("cannot create a temporary file")?;
        command.stderr(log.try_clone()?).stdout(stdout.unwrap_or(log.try_clone()?.into()));
        let watchdog = Watchdog::start(&stop).context("cannot start /bin/sh")?;
        command.process_group(watchdog.group());
        // SAFETY: `confine` makes only system calls that are safe between fork and exec.
        unsafe { command.pre_exec(move || confine(memory)) };
        let program = command.get_program().display().to_string();
        let child = command.spawn().with_context(|| format!("cannot start {program}"))?;
        Ok(Process { child, log, scanned: 0, watchdog })
    }
}

fn confine(memory: Option<u64>) -> io::Result<()> {
    let limit = |bytes| libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
    // SAFETY: the calls take plain values, and pointers to values that outlive them.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &limit(0));
        // This fails only where a tighter limit is already in force.
        memory.map(|bytes| libc::setrlimit(libc::RLIMIT_DATA, &limit(bytes)));
    }
    Ok(())
}

/// Leads a process group, and kills all of it once dissent lets go of its input or dies. The kernel's
/// parent-death signal would miss a node behind a wrapper script. In a group of its own, a child also
/// does not die of Ctrl-C, which would look like a crash.
struct Watchdog {
    shell: Child,
    has_errand: bool,
}

impl Watchdog {
    fn start(stop: &[String]) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", r#"read -r _; "$@"; kill -s KILL 0"#, "watchdog"])
            .args(stop)
            .process_group(0);
        let shell =
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { shell, has_errand: !stop.is_empty() })
    }

    fn group(&self) -> libc::pid_t {
        self.shell.id() as libc::pid_t
    }

    fn release(&mut self) {
        if !self.has_errand && self.shell.stdin.is_some() {
            // SAFETY: it takes plain values. The group's number is ours until its leader is reaped.
            unsafe { libc::killpg(self.group(), libc::SIGKILL) };
        }
        // Waiting closes its input.
        self.shell.wait().ok();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.release();
    }
}

/// Runs a command to its end, and fails with its last lines unless it succeeds.
pub fn run(spawn: Spawn) -> Result<()> {
    output(spawn).map(drop)
}

/// As [`run`], but gives those lines if it does.
pub fn output(spawn: Spawn) -> Result<String> {
    finish(spawn, |_| {})
}

/// As [`run`], but calls `watch` now and then with its newest line.
pub(crate) fn follow(spawn: Spawn, mut watch: impl FnMut(&str)) -> Result<()> {
    let follow = |process: &mut Process| {
        while process.death(Duration::from_millis(250)).is_none() {
            watch(process.last_lines().lines().last().unwrap_or_default());
        }
    };
    finish(spawn, follow).map(drop)
}

fn finish(spawn: Spawn, meanwhile: impl FnOnce(&mut Process)) -> Result<String> {
    let program = spawn.command.get_program().display().to_string();
    let mut process = spawn.start()?;
    meanwhile(&mut process);
    let status = process.child.wait()?;
    if !status.success() {
        bail!("{program} failed ({status}):\n{}", process.last_lines());
    }
    Ok(process.last_lines())
}

/// Dropping it kills the process, and whatever that started.
pub struct Process {
    child: Child,
    log: File,
    /// How much of the log has been searched for panics.
    scanned: u64,
    watchdog: Watchdog,
}

/// How a process ended.
#[derive(Clone, Debug)]
pub struct Death {
    pub status: ExitStatus,
    /// The lines in which it said why, if it did.
    pub reason: Option<String>,
}

impl Death {
    pub fn is_crash(&self) -> bool {
        self.reason.is_some() || self.status.code().is_none()
    }
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            Some(reason) => f.write_str(reason),
            None => write!(f, "{}", self.status),
        }
    }
}

impl Process {
    /// Waits up to `grace` for the process to end.
    pub fn death(&mut self, grace: Duration) -> Option<Death> {
        let deadline = Instant::now() + grace;
        loop {
            if let Ok(Some(status)) = self.child.try_wait() {
                return Some(Death { status, reason: self.fatal_lines() });
            }
            if Instant::now() >= deadline {
                return None;
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Holds it still, with whatever it started, or lets it go on.
    pub(crate) fn set_paused(&self, paused: bool) {
        let group = self.watchdog.group();
        // SAFETY: they take plain values. The group's number is ours until its leader is reaped.
        unsafe {
            libc::killpg(group, if paused { libc::SIGSTOP } else { libc::SIGCONT });
            libc::kill(group, libc::SIGCONT);
        }
    }

    /// Asks it to shut down.
    pub(crate) fn terminate(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // SAFETY: it takes plain values. The number is the child's until that is reaped.
            unsafe { libc::kill(self.child.id() as libc::pid_t, libc::SIGTERM) };
        }
    }

    /// With whatever it started, and at once. Its log stays.
    pub(crate) fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        self.watchdog.release();
    }

    pub fn stopwatch(&self) -> Stopwatch {
        Stopwatch::start(self.child.id())
    }

    /// A panic in one of its tasks, which it has logged since the last call and lived through.
    pub fn survived_panic(&mut self) -> Option<String> {
        let length = self.log.metadata().ok()?.len();
        let log = self.log_from(self.scanned);
        self.scanned = length;
        Some(reason(&log[SURVIVED_WORDS.iter().filter_map(|word| log.find(word)).min()?..]))
    }

    pub fn last_lines(&self) -> String {
        let log = self.log_from(0);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
    }

    fn fatal_lines(&self) -> Option<String> {
        let log = self.log_from(0);
        Some(reason(&log[FATAL_WORDS.iter().filter_map(|word| log.find(word)).min()?..]))
    }

    /// No more than the log's tail.
    fn log_from(&self, start: u64) -> String {
        let length = self.log.metadata().map_or(0, |metadata| metadata.len());
        let start = start.max(length.saturating_sub(LOG_TAIL));
        let mut tail = vec![0; length.saturating_sub(start) as usize];
        self.log.read_exact_at(&mut tail, start).ok();
        String::from_utf8_lossy(&tail).into_owned()
    }
}

fn reason(from_fatal: &str) -> String {
    let (message, backtrace) =
        from_fatal.split_once("stack backtrace:").unwrap_or((from_fatal, ""));
    let lines = message.lines().filter(|line| !line.trim().is_empty()).take(LAST_LINES);
    lines.chain(first_own_frame(backtrace)).collect::<Vec<_>>().join("\n")
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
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
        dissent_havoc::check_text([log], |log| {
            assert!(reason(log).lines().count() <= LAST_LINES + 1);
            reason(log).ends_with("\nevm::run")
        });
    }
}
