//! What ends a child once dissent is gone.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// Leads a process group, and kills all of it once dissent lets go of its input or dies. The kernel's
/// parent-death signal would miss a node behind a wrapper script. In a group of its own, a child also
/// does not die of Ctrl-C, which would look like a crash.
pub(super) struct Watchdog {
    shell: Child,
    has_errand: bool,
}

impl Watchdog {
    pub(super) fn start(stop: &[String]) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", r#"read -r _; "$@"; kill -s KILL 0"#, "watchdog"])
            .args(stop)
            .process_group(0);
        let shell =
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { shell, has_errand: !stop.is_empty() })
    }

    pub(super) fn group(&self) -> libc::pid_t {
        self.shell.id() as libc::pid_t
    }

    pub(super) fn release(&mut self) {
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
