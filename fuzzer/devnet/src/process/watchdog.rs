//! What ends a child once dissent is gone.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

/// The input of each watchdog that has not been let go, by its group.
static INPUTS: Mutex<BTreeMap<libc::pid_t, ChildStdin>> = Mutex::new(BTreeMap::new());
static HAS_ENDED: RwLock<bool> = RwLock::new(false);

/// Has every child of this process killed, whichever thread holds it. None can start after this.
pub fn end_all() {
    *HAS_ENDED.write().unwrap_or_else(PoisonError::into_inner) = true;
    inputs().clear();
}

/// To be held until the child is in its watchdog's group, or it could outlive that watchdog.
pub(super) fn leave_to_start() -> Option<RwLockReadGuard<'static, bool>> {
    Some(HAS_ENDED.read().unwrap_or_else(PoisonError::into_inner)).filter(|has_ended| !**has_ended)
}

fn inputs() -> MutexGuard<'static, BTreeMap<libc::pid_t, ChildStdin>> {
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Leads a process group, and kills all of it once dissent lets go of its input or dies. The kernel's
/// parent-death signal would miss a node behind a wrapper script. In a group of its own, a child also
/// does not die of Ctrl-C, which would look like a crash.
pub(super) struct Watchdog {
    shell: Child,
    is_released: bool,
    has_errand: bool,
}

impl Watchdog {
    pub(super) fn start(stop: &[String]) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", r#"read -r _; "$@"; kill -s KILL 0"#, "watchdog"])
            .args(stop)
            .process_group(0);
        let mut shell =
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group = shell.id() as libc::pid_t;
        inputs().extend(shell.stdin.take().map(|input| (group, input)));
        Ok(Self { shell, is_released: false, has_errand: !stop.is_empty() })
    }

    pub(super) fn group(&self) -> libc::pid_t {
        self.shell.id() as libc::pid_t
    }

    pub(super) fn release(&mut self) {
        if std::mem::replace(&mut self.is_released, true) {
            return;
        }
        let input = inputs().remove(&self.group());
        if !self.has_errand && input.is_some() {
            // SAFETY: it takes plain values. The group's number is ours until its leader is reaped.
            unsafe { libc::killpg(self.group(), libc::SIGKILL) };
        }
        drop(input);
        self.shell.wait().ok();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.release();
    }
}
