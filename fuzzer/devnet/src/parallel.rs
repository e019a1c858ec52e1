//! Work on nodes is mostly waiting, so each gets a thread however few the cores.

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
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
