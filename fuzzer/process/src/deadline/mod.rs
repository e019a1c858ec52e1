//! Deadlines that leave out the time that a process spends waiting for a core.
//!
//! A [`Timer`] belongs to one client's process. It gives a [`Deadline`] for each kind of [`Wait`].

pub(crate) mod budget;
mod meter;

use crate::{Limits, Timeouts, Wait};
use anyhow::Result;
use budget::Budgets;
use meter::{CpuMeter, CpuUsage};
use parking_lot::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{panic, thread};

/// However busy the machine, a process's clock runs at most this many times slower than the wall's.
const MAX_SLOWDOWN: u32 = 32;
/// The same for [`Wait::Silence`]. A node that is only being polled seems to wait for a core too.
const MAX_SILENCE_SLOWDOWN: u32 = 3;
/// How often a blocking wait looks at its deadline.
const TICK: Duration = Duration::from_millis(50);

static CORES: LazyLock<u32> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() as u32));

/// One client's budgets, and the clock of its process. Clones share the clock, so they stay right
/// when a node is restarted. Until it watches a process, it follows the wall clock.
#[derive(Clone, Debug)]
pub struct Timer {
    budgets: Budgets,
    meter: Arc<Mutex<CpuMeter>>,
}

impl Timer {
    /// For a process of dissent's own.
    pub fn new(limits: Limits) -> Self {
        Self::for_client(limits, 1, Timeouts::default())
    }

    /// `slowness` and `timeouts` are from a client's manifest.
    pub fn for_client(limits: Limits, slowness: u32, timeouts: Timeouts) -> Self {
        let budgets = Budgets { hang_time: limits.time, slowness, timeouts };
        Self { budgets, meter: Arc::default() }
    }

    pub fn watch(&self, pid: u32) {
        self.meter.lock().pid = Some(pid);
    }

    /// It starts now.
    pub fn deadline(&self, wait: Wait) -> Deadline {
        let budget = self.budget(wait);
        let before = self.meter.lock().total_for_start(budget);
        let slowdown =
            if matches!(wait, Wait::Silence { .. }) { MAX_SILENCE_SLOWDOWN } else { MAX_SLOWDOWN };
        Deadline { timer: self.clone(), budget, slowdown, started: Instant::now(), before }
    }

    /// For messages and for pacing. Only a [`Deadline`] can tell that a client is late.
    pub fn budget(&self, wait: Wait) -> Duration {
        self.budgets.of(wait)
    }
}

/// It is cheap to make and to poll.
#[derive(Clone, Debug)]
pub struct Deadline {
    timer: Timer,
    budget: Duration,
    /// The most by which the wall clock may be ahead.
    slowdown: u32,
    started: Instant,
    before: CpuUsage,
}

impl Deadline {
    pub fn has_passed(&self) -> bool {
        // Its own clock costs more to read, and the wall's bounds it on both sides.
        let wall = self.started.elapsed();
        wall > self.wall_limit() || wall > self.budget && self.elapsed() > self.budget
    }

    /// On the process's own clock.
    pub fn elapsed(&self) -> Duration {
        let usage = self.timer.meter.lock().total().since(self.before);
        let wall = self.started.elapsed();
        own_time(wall, usage, *CORES).max(wall / self.slowdown)
    }

    pub fn budget(&self) -> Duration {
        self.budget
    }

    /// Gives it its whole budget again, as after a sign of progress.
    pub fn restart(&mut self) {
        (self.started, self.before) =
            (Instant::now(), self.timer.meter.lock().total_for_start(self.budget));
    }

    /// By the wall clock, it has passed after this long. Give it to a call under [`Self::run`] as
    /// that call's own timeout, so that an abandoned one ends too.
    pub fn wall_limit(&self) -> Duration {
        self.budget.saturating_mul(self.slowdown)
    }

    /// The next message, unless the deadline passes first or the sender has gone.
    pub fn recv<T>(&self, receiver: &Receiver<T>) -> Result<T, RecvTimeoutError> {
        loop {
            // Looking first means that an answer which came while we waited for a core still counts.
            let is_last_try = self.has_passed();
            match receiver.recv_timeout(TICK.min(self.budget)) {
                Err(RecvTimeoutError::Timeout) if !is_last_try => {}
                received => return received,
            }
        }
    }

    /// Makes a blocking call, such as an HTTP request, on a thread of its own. Gives nothing if the
    /// deadline passes first, and leaves the call behind.
    pub fn run<T: Send + 'static>(&self, call: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (sender, answer) = mpsc::channel();
        let caller = thread::spawn(move || drop(sender.send(call())));
        match self.recv(&answer) {
            Ok(answer) => Some(answer),
            Err(RecvTimeoutError::Timeout) => None,
            // Our own panic must not pass for a client's hang.
            Err(RecvTimeoutError::Disconnected) => panic::resume_unwind(caller.join().err()?),
        }
    }
}

/// How long the same would have taken on an idle machine, at least. Threads that wait side by side
/// are each counted, and may wait only for each other, so the work that they did counts regardless.
fn own_time(wall: Duration, usage: CpuUsage, cores: u32) -> Duration {
    wall.saturating_sub(usage.waited).max(usage.ran / cores).clamp(wall / MAX_SLOWDOWN, wall)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::child::{Process, Spawn};
    use crate::cores;

    fn shell(script: &str) -> Process {
        Spawn::new(&["sh", "-c", script].map(String::from)).unwrap().start().unwrap()
    }

    fn deadline_of(process: &Process, millis: u64) -> Deadline {
        let timer = Timer::new(Limits { time: Duration::from_millis(millis), ..Limits::default() });
        timer.watch(process.id());
        timer.deadline(Wait::Rpc)
    }

    #[test]
    fn own_time_is_what_an_idle_machine_would_have_taken() {
        let own = |wall, ran, waited| {
            let [wall, ran, waited] = [wall, ran, waited].map(Duration::from_secs);
            own_time(wall, CpuUsage { ran, waited }, 2).as_secs()
        };
        assert_eq!(own(64, 0, 0), 64, "asleep");
        assert_eq!(own(64, 6, 58), 6, "one thread on a busy machine");
        assert_eq!(own(64, 128, 384), 64, "eight threads that wait for each other");
        assert_eq!(own(64, 0, 640), 2, "starved altogether");
    }

    #[test]
    fn a_sleeping_process_and_a_spinning_one_both_run_out_of_time() {
        for script in ["sleep 600", "while :; do :; done"] {
            let process = shell(script);
            let (_sender, silence) = mpsc::channel::<()>();
            assert_eq!(deadline_of(&process, 100).recv(&silence), Err(RecvTimeoutError::Timeout));
        }
    }

    #[test]
    fn the_time_that_a_grandchild_waits_for_a_core_does_not_count() {
        cores::confine(&cores::allowed().unwrap()[..1]).unwrap();
        let spin = "(while :; do :; done) & wait";
        let [watched, _, _, _] = &[spin; 4].map(shell);
        let deadline = deadline_of(watched, 300);
        while !deadline.has_passed() {
            thread::sleep(TICK);
        }
        assert!(deadline.started.elapsed() > 2 * deadline.budget);
    }

    #[test]
    fn a_blocking_call_is_answered_or_left_behind() {
        let process = shell("sleep 600");
        assert_eq!(deadline_of(&process, 60_000).run(|| 7), Some(7));
        let (_sender, silence) = mpsc::channel::<()>();
        assert_eq!(deadline_of(&process, 50).run(move || silence.recv()), None);
    }
}
