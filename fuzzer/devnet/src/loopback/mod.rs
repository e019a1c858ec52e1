//! Stops a node that holds a socket off loopback, so that no manifest has to be perfect.
//!
//! To a lane, such a node seems to have crashed. So the reason is kept for the rest of this process's
//! life, and whatever is about to report a result asks [`check`] first.

mod sockets;

use anyhow::{Result, anyhow};
use libc::pid_t;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A scan's cost grows with the machine's processes and sockets, and should stay a small share.
const PAUSE_PER_SCAN: u32 = 50;

/// Each watched process group, with its client's name.
static NODES: Mutex<BTreeMap<pid_t, String>> = Mutex::new(BTreeMap::new());
static FAILURE: OnceLock<String> = OnceLock::new();

/// Fails once any node of this process has been stopped.
pub fn check() -> Result<()> {
    FAILURE.get().map_or(Ok(()), |failure| Err(anyhow!("{failure}")))
}

/// The result of work that is done, unless a node was stopped meanwhile.
pub fn unless_stopped<T>(result: Result<T>) -> Result<T> {
    check().and(result)
}

/// As [`check`], but looks at the nodes first.
pub(crate) fn check_now() -> Result<()> {
    scan();
    check()
}

/// It must be dropped before the group's leader is reaped, after which the number may be another's.
pub(crate) struct Watch(pid_t);

impl Watch {
    pub(crate) fn start(client: String, group: pid_t) -> Self {
        static SCANNER: Once = Once::new();
        SCANNER.call_once(|| drop(thread::spawn(keep_scanning)));
        nodes().insert(group, client);
        Self(group)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        nodes().remove(&self.0);
    }
}

fn nodes() -> MutexGuard<'static, BTreeMap<pid_t, String>> {
    NODES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn keep_scanning() {
    loop {
        let started = Instant::now();
        scan();
        thread::sleep((started.elapsed() * PAUSE_PER_SCAN).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

fn scan() {
    if nodes().is_empty() {
        return;
    }
    if let Err(error) = stop_exposed_nodes() {
        FAILURE.get_or_init(|| {
            format!("cannot check that the nodes stay on loopback: {error}; let dissent read /proc")
        });
    }
}

fn stop_exposed_nodes() -> procfs::ProcResult<()> {
    let exposed = sockets::off_loopback()?;
    if exposed.is_empty() {
        return Ok(());
    }
    let processes = sockets::Processes::list()?;
    for (&group, client) in nodes().iter() {
        let members = processes.of_group(group);
        let mut held = members.iter().flat_map(|&member| sockets::held_by(member));
        let Some(socket) = held.find_map(|inode| exposed.get(&inode)) else { continue };
        // First the reason, so that no one sees the death without it.
        FAILURE.get_or_init(|| {
            format!(
                "the {client} node was stopped, because it held {socket}, which is off loopback; \
                 change its manifest's command to bind 127.0.0.1 only, and to turn discovery, \
                 NAT and downloads off"
            )
        });
        for member in members {
            // SAFETY: it takes plain values.
            unsafe { libc::kill(member, libc::SIGKILL) };
        }
    }
    Ok(())
}
