//! Child processes that cannot outlive dissent, not even after `kill -9`.

mod log;
mod watchdog;

pub use watchdog::kill_all;

use crate::loopback::LoopbackGuard;
use crate::{Deadline, cores};
use anyhow::{Context, Result, ensure};
use log::ProcessLog;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, kill_process_group, setrlimit};
use rustix::thread::sched_setaffinity;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};
use watchdog::Watchdog;

/// It may hold a campaign's secret, which no child needs.
pub const SECRET_VARIABLE: &str = "DISSENT_SECRET";

/// Parts how a process died from the end of its log, which differs from run to run.
pub const LOG_FOLLOWS: &str = "\nIts log ends with:\n";

pub struct Spawn {
    command: Command,
    stdout: Option<Stdio>,
    log: Option<File>,
    stop: Vec<String>,
    node_of: Option<String>,
}

impl Spawn {
    pub fn new(line: &[String]) -> Result<Self> {
        let (program, arguments) = line.split_first().context("a manifest has an empty command")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).env_remove(SECRET_VARIABLE);
        // A crash must read the same whatever the user's environment, or its id would not be.
        command.env("RUST_BACKTRACE", "1").env("RUST_LIB_BACKTRACE", "0");
        let spawn = Self { command, stdout: None, log: None, stop: Vec::new(), node_of: None };
        Ok(spawn.with_limit(Resource::Core, 0))
    }

    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn with_variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn memory(self, bytes: u64) -> Self {
        self.with_limit(Resource::Data, bytes)
    }

    /// Setting it fails only where a tighter limit is already in force, which then stays.
    fn with_limit(mut self, resource: Resource, value: u64) -> Self {
        let limit = Rlimit { current: Some(value), maximum: Some(value) };
        // SAFETY: it is one system call, which is safe between fork and exec.
        unsafe { self.command.pre_exec(move || setrlimit(resource, limit).or(Ok(()))) };
        self
    }

    pub fn pinned_to(mut self, core: Option<usize>) -> Self {
        if let Some(set) = core.map(|core| cores::set_of(&[core])) {
            // SAFETY: it is one system call, which is safe between fork and exec.
            unsafe { self.command.pre_exec(move || Ok(sched_setaffinity(None, &set)?)) };
        }
        self
    }

    /// A command that runs before the process is killed, even if dissent has died.
    pub fn stopped_by(mut self, command: Vec<String>) -> Self {
        self.stop = command;
        self
    }

    /// It is stopped if it leaves [loopback](crate::loopback).
    pub fn node_of(mut self, client: &str) -> Self {
        self.node_of = Some(client.into());
        self
    }

    /// Standard error always goes to the log. So does standard output, unless it is given here.
    pub fn with_stdio(mut self, stdin: impl Into<Stdio>, stdout: impl Into<Stdio>) -> Self {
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
        let Self { mut command, stdout, log, stop, node_of } = self;
        let log =
            log.map_or_else(tempfile::tempfile, Ok).context("cannot create a temporary file")?;
        command.stderr(log.try_clone()?).stdout(stdout.unwrap_or(log.try_clone()?.into()));
        let _permit = watchdog::spawn_permit().context("dissent is stopping")?;
        let watchdog = Watchdog::start(&stop).context("cannot start /bin/sh")?;
        let group = watchdog.group().as_raw_pid();
        command.process_group(group);

        let program = command.get_program().display().to_string();
        let child = command.spawn().with_context(|| format!("cannot start {program}"))?;
        let loopback = node_of.map(|client| LoopbackGuard::start(client, group));
        let log = ProcessLog { file: log, scanned: 0 };
        Ok(Process { child, log, loopback, watchdog: Some(watchdog) })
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
pub fn follow(spawn: Spawn, mut watch: impl FnMut(&str)) -> Result<()> {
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
    ensure!(status.success(), "{program} failed ({status}):\n{}", process.last_lines());
    Ok(process.last_lines())
}

/// Dropping it kills the process, and whatever that started.
pub struct Process {
    child: Child,
    pub log: ProcessLog,
    loopback: Option<LoopbackGuard>,
    watchdog: Option<Watchdog>,
}

/// How a process ended.
#[derive(Clone, Debug)]
pub struct Death {
    pub status: ExitStatus,
    /// The lines in which it said why, if it did.
    pub reason: Option<String>,
}

impl Death {
    /// Whether its reason is Rust's, or the C library's, for memory that it was refused.
    pub fn is_out_of_memory(&self) -> bool {
        self.reason.as_ref().is_some_and(|reason| reason.contains("allocat"))
    }

    pub fn is_by_sigterm(&self) -> bool {
        self.status.signal() == Some(Signal::TERM.as_raw())
    }

    /// A JVM gives 128 and the signal's number once its shutdown hooks have run.
    pub fn is_orderly_after_sigterm(&self) -> bool {
        self.status.success()
            || self.reason.is_none() && self.status.code() == Some(128 + Signal::TERM.as_raw())
    }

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
        let started = Instant::now();
        self.wait_until(|| started.elapsed() >= grace)
    }

    /// Waits for the process to end, until the deadline passes.
    pub fn death_by(&mut self, deadline: &Deadline) -> Option<Death> {
        self.wait_until(|| deadline.has_passed())
    }

    fn wait_until(&mut self, is_late: impl Fn() -> bool) -> Option<Death> {
        loop {
            let is_last_try = is_late();
            match self.child.try_wait() {
                Ok(Some(status)) => return Some(Death { status, reason: self.log.fatal_lines() }),
                _ if is_last_try => return None,
                _ => thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    /// Pauses or resumes it, with whatever it started.
    pub fn set_paused(&self, paused: bool) {
        let Some(group) = self.watchdog.as_ref().map(Watchdog::group) else { return };
        kill_process_group(group, if paused { Signal::STOP } else { Signal::CONT }).ok();
        // The watchdog leads the group, and has to stay awake.
        kill_process(group, Signal::CONT).ok();
    }

    /// Asks it to shut down.
    pub fn terminate(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // The number is the child's until that is reaped.
            kill_process(Pid::from_child(&self.child), Signal::TERM).ok();
        }
    }

    /// With whatever it started, and at once. Its log stays.
    pub fn kill(&mut self) {
        // After a signal, another thread may have reaped it.
        if let Ok(None) = self.child.try_wait() {
            self.child.kill().ok();
        }
        self.child.wait().ok();
        drop(self.loopback.take());
        drop(self.watchdog.take());
    }

    pub fn last_lines(&self) -> String {
        self.log.last_lines()
    }

    /// With the end of its log, if it gave no reason that is known as one.
    pub fn describe(&self, death: &Death) -> String {
        match self.last_lines() {
            log if death.reason.is_none() && !log.is_empty() => {
                format!("{death}{LOG_FOLLOWS}{log}")
            }
            _ => death.to_string(),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
