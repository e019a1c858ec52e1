//! Child processes that cannot outlive dissent, not even after `kill -9`.

use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io;
use std::os::unix::{fs::FileExt, process::CommandExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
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

pub struct Spawn {
    command: Command,
    memory: Option<u64>,
    stdout: Option<Stdio>,
}

impl Spawn {
    pub fn new(words: &[String]) -> Result<Self> {
        let (program, arguments) =
            words.split_first().context("a manifest has an empty command")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null());
        Ok(Self { command, memory: None, stdout: None })
    }

    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// Standard error always goes to the log. So does standard output, unless it is given here.
    pub fn talking(mut self, stdin: impl Into<Stdio>, stdout: impl Into<Stdio>) -> Self {
        self.command.stdin(stdin);
        self.stdout = Some(stdout.into());
        self
    }

    pub fn start(self) -> Result<Process> {
        let Self { mut command, memory, stdout } = self;
        let log = tempfile::tempfile().context("cannot create a temporary file")?;
        command.stderr(log.try_clone()?).stdout(stdout.unwrap_or(log.try_clone()?.into()));
        // In a group of its own, a child does not die of Ctrl-C, which would look like a crash.
        command.process_group(0);
        let parent = std::process::id();
        // SAFETY: `confine` makes only system calls that are safe between fork and exec.
        unsafe { command.pre_exec(move || confine(parent, memory)) };
        let program = command.get_program().display().to_string();
        let child = spawn_from_lasting_thread(command)
            .with_context(|| format!("cannot start {program}"))?;
        Ok(Process { child, log })
    }
}

fn confine(parent: u32, memory: Option<u64>) -> io::Result<()> {
    let limit = |bytes| libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
    // SAFETY: the calls take plain values, and pointers to values that outlive them.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::setrlimit(libc::RLIMIT_CORE, &limit(0));
        // This fails only where a tighter limit is already in force.
        memory.map(|bytes| libc::setrlimit(libc::RLIMIT_DATA, &limit(bytes)));
    }
    // The parent may have died before the signal was asked for.
    if std::os::unix::process::parent_id() == parent {
        Ok(())
    } else {
        Err(io::ErrorKind::Interrupted.into())
    }
}

/// The kernel sends the death signal when the *thread* that started a child ends.
fn spawn_from_lasting_thread(command: Command) -> io::Result<Child> {
    type Job = (Command, mpsc::Sender<io::Result<Child>>);
    static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || {
            for (mut command, reply) in jobs {
                let child = command.spawn();
                // The command holds the child's ends of its pipes.
                drop(command);
                reply.send(child).ok();
            }
        });
        sender
    });
    let (reply, child) = mpsc::channel();
    JOBS.send((command, reply)).map_err(|_| io::ErrorKind::BrokenPipe)?;
    child.recv().map_err(io::Error::other)?
}

/// Runs a command to its end, and fails with its last lines unless it succeeds.
pub fn run(spawn: Spawn) -> Result<()> {
    let program = spawn.command.get_program().display().to_string();
    let mut process = spawn.start()?;
    let status = process.child.wait()?;
    if !status.success() {
        bail!("{program} failed ({status}):\n{}", process.last_lines());
    }
    Ok(())
}

/// Dropping it kills the process, and whatever that started.
pub struct Process {
    child: Child,
    log: File,
}

/// How a process ended.
#[derive(Clone, Debug)]
pub struct Death {
    pub status: ExitStatus,
    /// The lines in which it said why, if it did.
    pub reason: Option<String>,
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
    pub fn id(&self) -> u32 {
        self.child.id()
    }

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

    pub fn last_lines(&self) -> String {
        let log = self.log_tail();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
    }

    fn fatal_lines(&self) -> Option<String> {
        let log = self.log_tail();
        let from_fatal =
            log.lines().skip_while(|line| !FATAL_WORDS.iter().any(|word| line.contains(word)));
        let lines: Vec<_> =
            from_fatal.filter(|line| !line.trim().is_empty()).take(LAST_LINES).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    fn log_tail(&self) -> String {
        let length = self.log.metadata().map_or(0, |metadata| metadata.len());
        let mut tail = vec![0; length.min(LOG_TAIL) as usize];
        self.log.read_exact_at(&mut tail, length.saturating_sub(LOG_TAIL)).ok();
        String::from_utf8_lossy(&tail).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once the child is reaped, its number may be someone else's.
        if matches!(self.child.try_wait(), Ok(None)) {
            // SAFETY: it takes plain values.
            unsafe { libc::killpg(self.child.id() as libc::pid_t, libc::SIGKILL) };
            self.child.wait().ok();
        }
    }
}
