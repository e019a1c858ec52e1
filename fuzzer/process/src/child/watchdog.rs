//! What ends a child once dissent is gone.

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use rustix::process::{Pid, RawPid, Signal, kill_process_group};
use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};

/// The input of each watchdog that has not been let go, by its group.
static INPUTS: Mutex<BTreeMap<RawPid, ChildStdin>> = Mutex::new(BTreeMap::new());
static IS_STOPPING: RwLock<bool> = RwLock::new(false);

/// Has every child of this process killed, whichever thread holds it. None can start after this.
pub fn kill_all() {
    *IS_STOPPING.write() = true;
    INPUTS.lock().clear();
}

/// To be held until the child is in its watchdog's group, or it could outlive that watchdog.
pub(super) fn spawn_permit() -> Option<RwLockReadGuard<'static, bool>> {
    Some(IS_STOPPING.read()).filter(|is_stopping| !**is_stopping)
}

/// Leads a process group, and kills all of it once dissent lets go of its input or dies. The kernel's
/// parent-death signal would miss a node behind a wrapper script. In a group of its own, a child also
/// does not die of Ctrl-C, which would look like a crash.
pub(super) struct Watchdog {
    shell: Child,
    has_stop_command: bool,
}

impl Watchdog {
    pub(super) fn start(stop: &[String]) -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"read -r _; "$@"; kill -s KILL 0"#, "watchdog"]).args(stop);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut shell = command.process_group(0).spawn()?;
        let group = Pid::from_child(&shell).as_raw_pid();
        INPUTS.lock().extend(shell.stdin.take().map(|input| (group, input)));
        Ok(Self { shell, has_stop_command: !stop.is_empty() })
    }

    pub(super) fn group(&self) -> Pid {
        Pid::from_child(&self.shell)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let input = INPUTS.lock().remove(&self.group().as_raw_pid());
        if !self.has_stop_command && input.is_some() {
            // The group's number is ours until its leader is reaped.
            kill_process_group(self.group(), Signal::KILL).ok();
        }
        drop(input);
        self.shell.wait().ok();
    }
}
