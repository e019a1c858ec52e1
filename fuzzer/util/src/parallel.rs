//! Runs jobs side by side. Work on nodes is mostly waiting, so each gets a thread however few the cores.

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
