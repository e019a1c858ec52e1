//! What earlier blocks have worked on, for later ones to come back to.

use crate::sequence::{Change, Work};
use std::collections::VecDeque;

const RECENT_BLOCKS: usize = 300;
const WORKS_PER_BLOCK: usize = 4;
const OLD_WORKS: usize = 512;

/// It goes by the order of sealing, so after a fork the last blocks are those of the other side.
#[derive(Default)]
pub(super) struct WorkMemory {
    /// The newest first.
    recent: VecDeque<Vec<Work>>,
    /// Of any age: each that leaves `recent` may take the place of one of these.
    old: Vec<Work>,
    forgotten: usize,
}

impl WorkMemory {
    /// Puts what each revisit comes back to in its place, and remembers the block.
    pub(super) fn resolve(&mut self, works: &mut Vec<Work>) {
        works.retain_mut(|work| {
            let &mut Work::Revisit { distance, nth, change } = work else { return true };
            self.revisit(distance, nth, change).map(|earlier| *work = earlier).is_some()
        });
        self.recent.push_front(works.iter().take(WORKS_PER_BLOCK).cloned().collect());
        let is_full = self.recent.len() > RECENT_BLOCKS;
        let Some(work) = self.recent.pop_back_if(|_| is_full).and_then(|mut it| it.pop()) else {
            return;
        };
        self.forgotten += 1;
        // Some places are taken over often and others hardly ever, so all ages stay.
        let place = (1..=OLD_WORKS).rfind(|period| self.forgotten.is_multiple_of(*period));
        match place.filter(|_| self.old.len() == OLD_WORKS) {
            Some(place) => self.old[place - 1] = work,
            None => self.old.push(work),
        }
    }

    /// A block with no work stands for the nearest before it that has some.
    fn revisit(&self, distance: u16, nth: u8, change: Change) -> Option<Work> {
        let (distance, nth) = (usize::from(distance), usize::from(nth));
        let recent = self.recent.iter().skip(distance.saturating_sub(1)).find(|it| !it.is_empty());
        let oldest = || self.recent.iter().rfind(|works| !works.is_empty());
        let works = recent.or(Some(&self.old).filter(|old| !old.is_empty())).or_else(oldest)?;
        Some(match works[(nth * 2 + nth / 2 + distance) % works.len()].clone() {
            Work::Slots { table, keys, .. } => Work::Slots { table, keys, change },
            Work::Accounts { keys, .. } | Work::Withdrawals(keys) => {
                Work::Accounts { keys, change }
            }
            Work::Transfers(keys) if !matches!(change, Change::Write(_)) => {
                Work::Accounts { keys, change }
            }
            same => same,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sequence::Keys;

    fn written_in(block: u16) -> Work {
        let keys = Keys { first: block, count: 1, step: 1 };
        Work::Slots { table: 0, keys, change: Change::Write(1) }
    }

    #[test]
    fn a_revisit_comes_back_at_its_distance_and_the_longest_reach_any_age() {
        let mut memory = WorkMemory::default();
        (0..20_000).for_each(|block| memory.resolve(&mut vec![written_in(block)]));
        let block_of = |distance, nth| match memory.revisit(distance, nth, Change::Delete) {
            Some(Work::Slots { keys, change: Change::Delete, .. }) => keys.first,
            other => panic!("{other:?}"),
        };
        assert_eq!([1, 128].map(|distance| block_of(distance, 0)), [19_999, 19_872]);
        let old = Vec::from_iter((0..=u8::MAX).map(|nth| block_of(1_024, nth)));
        assert!(old.iter().any(|&it| it < 5_000) && old.iter().any(|&it| it > 19_000), "{old:?}");
    }
}
