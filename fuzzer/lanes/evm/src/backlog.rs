//! What waits for a slow client, and in which order.

use crate::runner::EvmJob;
use dissent_chain::Depth;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Cases that reached nothing new are only there to keep the client busy.
const ORDINARY_CAPACITY: usize = 64;
/// In microseconds. A case is heavy from this cost on, or from four times it at `import` depth.
const HEAVY: u64 = 4_000;
/// Such a case may hold tens of megabytes.
const HUGE: u64 = 50_000;

/// For plain cases, heavy ones, those at `import` depth and huge ones: the share of a client's time, and
/// how many may wait. Past that many, the one that tells least is dropped.
const CLASSES: [(f64, usize); 4] = [(0.55, 4_096), (0.19, 128), (0.2, 2_048), (0.06, 3)];

pub(crate) struct Backlog {
    /// For each class, the best last: novel cases by novelty for their cost, and the others by rank.
    waiting: [BTreeMap<(u64, u64, u64), Arc<EvmJob>>; CLASSES.len()],
    /// The seconds that each class has had.
    time_used: [f64; CLASSES.len()],
    /// About how many seconds the client takes for a unit of cost.
    pace: f64,
    /// A slow client never empties its backlog, which would hold the memory for good.
    is_slow: bool,
    pushed: u64,
    pub(crate) dropped: u64,
}

fn class(job: &EvmJob) -> usize {
    match job.sealed.case().depth() {
        Depth::Execute if job.cost < HEAVY => 0,
        Depth::Import if job.cost < 4 * HEAVY => 2,
        _ if job.cost < HUGE => 1,
        _ => 3,
    }
}

impl Backlog {
    /// A manifest's `slowness` is for time limits, which the fast clients have to spare. Its square is
    /// nearer to how much longer the client takes.
    pub(crate) fn new(slowness: u32) -> Self {
        let pace = f64::from(slowness).powi(2) * 1e-6;
        Self {
            waiting: Default::default(),
            time_used: Default::default(),
            pace,
            is_slow: slowness > 1,
            pushed: 0,
            dropped: 0,
        }
    }

    pub(crate) fn push(&mut self, job: Arc<EvmJob>, novelty: u32) {
        let (class, worth) = (class(&job), (u64::from(novelty) << 32) / job.cost.max(1));
        let capacity = CLASSES[class].1.div_ceil(if self.is_slow { 2 } else { 1 });
        let waiting = &mut self.waiting[class];
        self.pushed += 1;
        waiting.insert((worth, job.rank.load(Relaxed), self.pushed), job);
        if waiting.len() > capacity || novelty == 0 && waiting.len() > ORDINARY_CAPACITY {
            waiting.pop_first();
            self.dropped += 1;
        }
    }

    /// The best case of the class that would then be furthest behind its share. So a slow client does
    /// not start on a case that takes it minutes until it has had time for the others.
    pub(crate) fn pop(&mut self) -> Option<Arc<EvmJob>> {
        let time_after = |class: usize| {
            let (_, next) = self.waiting[class].last_key_value()?;
            Some(((self.time_used[class] + self.pace * next.cost as f64) / CLASSES[class].0, class))
        };
        let (_, behind) =
            (0..CLASSES.len()).filter_map(time_after).min_by(|a, b| a.0.total_cmp(&b.0))?;
        self.waiting[behind].pop_last().map(|(_, job)| job)
    }

    pub(crate) fn charge(&mut self, job: &EvmJob, time: Duration) {
        self.time_used[class(job)] += time.as_secs_f64();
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
        costly_job(tag, depth, 0)
    }

    fn costly_job(tag: u64, depth: Depth, work: u64) -> Arc<EvmJob> {
        let mut input = Case::empty(ForkSchedule::fixed(Fork::Istanbul));
        input.fees.base_fee = tag;
        let genesis = dissent_seal::genesis(&Linker::new(&input, AddressBook::standard())).into();
        let execute = SealedCase { genesis, blocks: Blocks::Execute(Vec::new()) };
        let import =
            (depth == Depth::Import).then(|| execute.with_blocks(Blocks::Import(Vec::new())));
        let sealed = SealOutput { execute, import, outcome: Default::default(), valid: Vec::new() };
        Arc::new(EvmJob::new(input, sealed, work))
    }

    fn tags(backlog: &mut Backlog) -> Vec<u64> {
        std::iter::from_fn(|| backlog.pop()).map(|job| job.input.fees.base_fee).collect()
    }

    #[test]
    fn the_most_novel_comes_first_and_then_the_newest() {
        let mut backlog = Backlog::new(1);
        for (tag, novelty) in [(1, 5), (2, 9), (3, 0), (4, 5)] {
            backlog.push(job(tag, Depth::Execute), novelty);
        }
        assert_eq!(tags(&mut backlog), [2, 4, 1, 3]);
    }

    #[test]
    fn cases_that_reached_nothing_new_are_dropped_first() {
        let mut backlog = Backlog::new(1);
        (0..100).for_each(|tag| backlog.push(job(tag, Depth::Execute), 0));
        backlog.push(job(100, Depth::Execute), 1);
        assert_eq!((backlog.len(), backlog.dropped), (ORDINARY_CAPACITY + 1, 36));
        assert_eq!(tags(&mut backlog)[0], 100);
    }

    #[test]
    fn each_class_gets_its_share_of_the_time() {
        let mut backlog = Backlog::new(1);
        for _ in 0..100 {
            backlog.push(job(0, Depth::Execute), 9);
            backlog.push(job(1, Depth::Import), 1);
        }
        let mut runs = [0; 2];
        for _ in 0..75 {
            let next = backlog.pop().unwrap();
            backlog.charge(&next, Duration::from_secs(1));
            runs[next.input.fees.base_fee as usize] += 1;
        }
        assert_eq!(runs, [55, 20]);
    }

    #[test]
    fn a_slow_client_gets_cheap_cases_first_and_a_heavy_one_once_it_has_earned_the_time() {
        let mut backlog = Backlog::new(30);
        backlog.push(costly_job(0, Depth::Execute, 10_000_000), 500);
        backlog.push(costly_job(1, Depth::Execute, 1_000_000), 10);
        (0..40).for_each(|_| backlog.push(job(2, Depth::Execute), 1));
        let mut run = || {
            let next = backlog.pop()?;
            backlog.charge(&next, Duration::from_secs(1));
            Some(next.input.fees.base_fee)
        };
        let order: Vec<_> = std::iter::from_fn(&mut run).collect();
        assert_eq!([0, 1].map(|tag| order.iter().position(|&it| it == tag)), [Some(27), Some(41)]);
    }
}
