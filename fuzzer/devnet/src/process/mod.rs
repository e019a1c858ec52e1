//! Child processes that cannot outlive dissent, not even after `kill -9`.

mod log;
mod watchdog;

use crate::Deadline;
use crate::loopback::Watch;
use anyhow::{Context, Result, bail};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};
use watchdog::Watchdog;
pub use watchdog::end_all;

/// It may hold a campaign's secret, which no child needs.
pub const SECRET_VARIABLE: &str = "DISSENT_SECRET";

pub struct Spawn {
    command: Command,
    memory: Option<u64>,
    stdout: Option<Stdio>,
    log: Option<File>,
    stop: Vec<String>,
    node_of: Option<String>,
}

impl Spawn {
    pub fn new(words: &[String]) -> Result<Self> {
        let (program, arguments) =
            words.split_first().context("a manifest has an empty command")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).env_remove(SECRET_VARIABLE);
        // A crash must read the same whatever the user's environment, or its id would not be.
        command.env("RUST_BACKTRACE", "1").env("RUST_LIB_BACKTRACE", "0");
        Ok(Self { command, memory: None, stdout: None, log: None, stop: Vec::new(), node_of: None })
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

    /// It is stopped if it leaves [loopback](crate::loopback).
    pub(crate) fn node_of(mut self, client: &str) -> Self {
        self.node_of = Some(client.into());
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
        let Self { mut command, memory, stdout, log, stop, node_of } = self;
        let log =
            log.map_or_else(tempfile::tempfile, Ok).context("cannot create a temporary file")?;
        command.stderr(log.try_clone()?).stdout(stdout.unwrap_or(log.try_clone()?.into()));
        let _leave = watchdog::leave_to_start().context("dissent is stopping")?;
        let watchdog = Watchdog::start(&stop).context("cannot start /bin/sh")?;
        command.process_group(watchdog.group());
        // SAFETY: `confine` makes only system calls that are safe between fork and exec.
        unsafe { command.pre_exec(move || confine(memory)) };
        let program = command.get_program().display().to_string();
        let child = command.spawn().with_context(|| format!("cannot start {program}"))?;
        let watch = node_of.map(|client| Watch::start(client, watchdog.group()));
        Ok(Process { child, log, scanned: 0, watch, watchdog })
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
    watch: Option<Watch>,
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

    /// Waits for the process to end, until the deadline passes.
    pub fn death_by(&mut self, deadline: &Deadline) -> Option<Death> {
        loop {
            let is_last_try = deadline.has_passed();
            let death = self.death(Duration::from_millis(20));
            if death.is_some() || is_last_try {
                return death;
            }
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
        // After a signal, another thread may have reaped it.
        if let Ok(None) = self.child.try_wait() {
            self.child.kill().ok();
        }
        self.child.wait().ok();
        drop(self.watch.take());
        self.watchdog.release();
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
