//! Runs jobs side by side. Work on nodes is mostly waiting, so each gets a thread however few the cores.

use anyhow::Result;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// Runs one job for each item at once, and gives the results in order.
pub fn in_parallel<Item: Send, T: Send>(
    items: impl IntoIterator<Item = Item>,
    job: impl Fn(Item) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let job = &job;
        let threads: Vec<_> =
            items.into_iter().map(|item| scope.spawn(move || job(item))).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// Runs `count` numbered jobs, each on the first of the workers that is free.
pub fn share_out<Worker: Send>(
    count: usize,
    workers: impl IntoIterator<Item = Worker>,
    job: impl Fn(&mut Worker, usize) -> Result<()> + Sync,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = |mut worker| {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        turns.take_while(|&nth| nth < count).try_for_each(|nth| job(&mut worker, nth))
    };
    in_parallel(workers, work).into_iter().collect()
}
