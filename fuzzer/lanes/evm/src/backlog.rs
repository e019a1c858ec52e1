//! What waits for a slow client, and in which order.

use crate::cost;
use crate::runner::EvmJob;
use dissent_chain::Depth;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// For each class. Past this many, the least novel case is dropped.
const CAPACITY: usize = 4_096;
/// Cases that reached nothing new are only there to keep the client busy.
const ORDINARY_CAPACITY: usize = 64;
/// The share of a client's time that each class gets: plain cases, those with curves, which can take a
/// client seconds, and `import` depth, most of whose cases have run at the other depth.
const SHARES: [f64; 3] = [0.6, 0.15, 0.25];

#[derive(Default)]
pub(crate) struct Backlog {
    /// For each class, by novelty, and then newest last.
    waiting: [BTreeMap<(u32, u64), Arc<EvmJob>>; SHARES.len()],
    /// The seconds that each class has had, over its share.
    time_used: [f64; SHARES.len()],
    pushed: u64,
    pub(crate) dropped: u64,
}

fn class(job: &EvmJob) -> usize {
    if job.case().depth() == Depth::Import { 2 } else { cost::has_curves(&job.input).into() }
}

impl Backlog {
    pub(crate) fn push(&mut self, job: Arc<EvmJob>, novelty: u32) {
        // Most cases end here, before the walk that finding their class takes.
        if novelty == 0
            && job.case().depth() == Depth::Execute
            && self.waiting[0].len() >= ORDINARY_CAPACITY
        {
            self.dropped += 1;
            return;
        }
        let waiting = &mut self.waiting[class(&job)];
        self.pushed += 1;
        waiting.insert((novelty, self.pushed), job);
        if waiting.len() > if novelty == 0 { ORDINARY_CAPACITY } else { CAPACITY } {
            waiting.pop_first();
            self.dropped += 1;
        }
    }

    /// The most novel case of the class that is furthest behind its share.
    pub(crate) fn pop(&mut self) -> Option<Arc<EvmJob>> {
        let classes = (0..SHARES.len()).filter(|&class| !self.waiting[class].is_empty());
        let behind = classes
            .min_by(|&first, &second| self.time_used[first].total_cmp(&self.time_used[second]))?;
        self.waiting[behind].pop_last().map(|(_, job)| job)
    }

    pub(crate) fn charge(&mut self, job: &EvmJob, time: Duration) {
        let class = class(job);
        self.time_used[class] += time.as_secs_f64() / SHARES[class];
    }

    pub(crate) fn len(&self) -> usize {
        self.waiting.iter().map(BTreeMap::len).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use dissent_chain::{Blocks, Case, Fork, ForkSchedule, SealedCase};
    use dissent_seal::{AddressBook, Linker, SealOutput};

    /// It is told from others by its base fee.
    fn job(tag: u64, depth: Depth) -> Arc<EvmJob> {
        let mut input = Case::empty(ForkSchedule::fixed(Fork::Istanbul));
        input.fees.base_fee = tag;
        let genesis = dissent_seal::genesis(&Linker::new(&input, AddressBook::standard())).into();
        let execute = SealedCase { genesis, blocks: Blocks::Execute(Vec::new()) };
        let import =
            (depth == Depth::Import).then(|| execute.with_blocks(Blocks::Import(Vec::new())));
        let sealed = SealOutput { execute, import, outcome: Default::default(), valid: Vec::new() };
        Arc::new(EvmJob { input, sealed, diverged: false.into() })
    }

    fn tags(backlog: &mut Backlog) -> Vec<u64> {
        std::iter::from_fn(|| backlog.pop()).map(|job| job.input.fees.base_fee).collect()
    }

    #[test]
    fn the_most_novel_comes_first_and_then_the_newest() {
        let mut backlog = Backlog::default();
        for (tag, novelty) in [(1, 5), (2, 9), (3, 0), (4, 5)] {
            backlog.push(job(tag, Depth::Execute), novelty);
        }
        assert_eq!(tags(&mut backlog), [2, 4, 1, 3]);
    }

    #[test]
    fn cases_that_reached_nothing_new_are_dropped_first() {
        let mut backlog = Backlog::default();
        (0..100).for_each(|tag| backlog.push(job(tag, Depth::Execute), 0));
        backlog.push(job(100, Depth::Execute), 1);
        assert_eq!((backlog.len(), backlog.dropped), (ORDINARY_CAPACITY + 1, 36));
        assert_eq!(tags(&mut backlog)[0], 100);
    }

    #[test]
    fn each_class_gets_its_share_of_the_time() {
        let mut backlog = Backlog::default();
        for _ in 0..100 {
            backlog.push(job(0, Depth::Execute), 9);
            backlog.push(job(1, Depth::Import), 1);
        }
        let mut runs = [0; 2];
        for _ in 0..85 {
            let next = backlog.pop().unwrap();
            backlog.charge(&next, Duration::from_secs(1));
            runs[next.input.fees.base_fee as usize] += 1;
        }
        assert_eq!(runs, [60, 25]);
    }
}
