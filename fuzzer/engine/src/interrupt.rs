//! SIGINT and SIGTERM. A command that catches them gives up its work, writes what it has, and ends.
//!
//! Work that may block runs on a thread that the command can leave behind. Its clients are then
//! killed, so nothing that it concludes after the signal may be used.

use anyhow::{Context, Result};
use dissent_process::child;
use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};
use std::panic;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// After a signal, the process ends by then even if it is stuck, as on a pipe that nobody reads.
const EXIT_TIMEOUT: Duration = Duration::from_secs(9);
/// `timeout` signals its child and then its whole group, which is one request and not two.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(1);
/// How long killed children get to die, and the thread that had them to clear its temporary files.
const CLEANUP_TIME: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// As much as the main thread has.
const STACK_SIZE: usize = 8 << 20;

/// The number of the signal that came, or zero.
static CAUGHT: OnceLock<Arc<AtomicUsize>> = OnceLock::new();

/// It is also the error of the work that it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("interrupted by {}, so the run is incomplete", self.name())]
pub struct Signal(i32);

impl Signal {
    /// As a shell gives it.
    pub fn exit_status(self) -> u8 {
        128 + self.0 as u8
    }

    fn name(self) -> &'static str {
        low_level::signal_name(self.0).unwrap_or("a signal")
    }
}

/// From here on, the first signal only shows in [`caught`]. A second one ends the process at once.
pub fn catch() -> Result<()> {
    let caught = Arc::<AtomicUsize>::default();
    if CAUGHT.set(caught.clone()).is_err() {
        return Ok(());
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    for signal in [SIGINT, SIGTERM] {
        flag::register_usize(signal, caught.clone(), signal as usize)?;
    }
    thread::spawn(move || {
        let Some(first) = signals.forever().next().map(Signal) else { return };
        let since = Instant::now();
        // The nodes of a killed worker become ours to wait for.
        set_child_subreaper(Some(getpid())).ok();
        while since.elapsed() < EXIT_TIMEOUT
            && (signals.pending().count() == 0 || since.elapsed() < DUPLICATE_WINDOW)
        {
            thread::sleep(POLL_INTERVAL);
        }
        low_level::exit(first.exit_status().into());
    });
    Ok(())
}

pub fn caught() -> Option<Signal> {
    let number = CAUGHT.get()?.load(SeqCst);
    (number != 0).then_some(Signal(number as i32))
}

pub fn check() -> Result<(), Signal> {
    caught().map_or(Ok(()), Err)
}

/// Runs `work` on a thread, and fails with the [`Signal`] if one comes before its end.
pub fn unless_caught<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    catch()?;
    let (sender, result) = mpsc::channel();
    let thread = thread::Builder::new().stack_size(STACK_SIZE);
    let thread =
        thread.spawn(move || drop(sender.send(work()))).context("cannot start a thread")?;
    loop {
        match (result.recv_timeout(POLL_INTERVAL), caught()) {
            (_, Some(signal)) => {
                abandon(thread);
                return Err(signal.into());
            }
            (Ok(result), None) => return result,
            (Err(RecvTimeoutError::Timeout), None) => {}
            (Err(RecvTimeoutError::Disconnected), None) => {
                panic::resume_unwind(thread.join().expect_err("it sends unless it panics"))
            }
        }
    }
}

/// Kills every child of this process, and waits a little for them and for a thread that used them.
pub(crate) fn abandon(thread: JoinHandle<()>) {
    child::kill_all();
    let since = Instant::now();
    while (has_children() || !thread.is_finished()) && since.elapsed() < CLEANUP_TIME {
        thread::sleep(POLL_INTERVAL);
    }
}

/// Reaps those that have died.
fn has_children() -> bool {
    while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    wait(WaitOptions::NOHANG).is_ok()
}
