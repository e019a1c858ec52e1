//! What concurrent readers saw of the append-only list that every block adds to (see `case/chain.rs`),
//! and whether the node's blocks explain that.

use crate::case::chain::{FaultChain, GENESIS};
use alloy_primitives::U256;
use dissent_oracle::Property;
use std::time::Instant;

dissent_oracle::properties! {
    READ_BY_HASH = Property::new("read-by-hash", "a read by hash shows another block");
    UNEXPLAINED_READ = Property::new("unexplained-read", "no block that it held explains a read");
    READ_GOES_BACK = Property::new("read-goes-back", "a read goes back on an earlier one, with no reorg between");
}

/// The block that a read asks about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Asked {
    Latest,
    Number(u64),
    Block(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Read {
    pub asked: Asked,
    pub began: Instant,
    pub ended: Instant,
    /// The block's number, and then the list.
    pub words: Vec<U256>,
}

/// A head that the node was told.
#[derive(Clone, Copy)]
pub(crate) struct HeadChoice {
    pub at: Instant,
    pub block: usize,
    /// When the node gave its verdict. Until then, it may be syncing toward it.
    pub answered: Option<Instant>,
}

/// One run of a node's process. A restart may rewind it.
#[derive(Default)]
pub(crate) struct ProcessHistory {
    pub choices: Vec<HeadChoice>,
    pub reads: Vec<Read>,
}

/// Reads that cannot all be right, though any fewer of them could.
#[derive(Debug)]
pub(crate) struct Conflict {
    pub property: Property,
    pub reads: Vec<Read>,
}

/// The smallest conflict: one read if one will do, and else two.
pub(crate) fn conflict(runs: &[ProcessHistory], chain: &FaultChain) -> Option<Conflict> {
    let mut reads = runs.iter().flat_map(|run| &run.reads);
    if let Some(read) = reads.find(|read| explanations(read, runs, chain).is_empty()) {
        let is_by_hash = matches!(read.asked, Asked::Block(_));
        let property = if is_by_hash { READ_BY_HASH } else { UNEXPLAINED_READ };
        return Some(Conflict { property, reads: vec![read.clone()] });
    }
    let reads = runs.iter().find_map(|run| backward_reads(run, runs, chain))?;
    Some(Conflict { property: READ_GOES_BACK, reads })
}

/// The blocks that show what was read, and that the node can have held by then.
fn explanations(read: &Read, runs: &[ProcessHistory], chain: &FaultChain) -> Vec<usize> {
    let heads = || runs.iter().flat_map(|run| &run.choices).filter(|it| it.at <= read.ended);
    let mut blocks = chain.showing(&read.words);
    blocks.retain(|&block| {
        let was_asked_for = match read.asked {
            Asked::Latest => true,
            Asked::Number(number) => chain.height(block) == number,
            Asked::Block(asked) => block == asked,
        };
        was_asked_for
            && (block == GENESIS || heads().any(|choice| chain.descends(choice.block, block)))
    });
    blocks
}

/// A read of the head, and the next one, which has lost blocks that no head choice took away.
fn backward_reads(
    run: &ProcessHistory,
    runs: &[ProcessHistory],
    chain: &FaultChain,
) -> Option<Vec<Read>> {
    let mut reads: Vec<_> = run.reads.iter().filter(|read| read.asked == Asked::Latest).collect();
    reads.sort_by_key(|read| read.ended);
    reads.iter().find_map(|later| {
        let earlier = reads[..reads.partition_point(|read| read.ended < later.began)].last()?;
        let choices =
            &run.choices[..run.choices.partition_point(|choice| choice.at <= later.ended)];
        let can_follow = |first| {
            let kept = last_kept(first, &in_force(choices, earlier.began, chain), chain);
            explanations(later, runs, chain).into_iter().any(|second| chain.descends(second, kept))
        };
        let is_sound = earlier.words == later.words
            || explanations(earlier, runs, chain).into_iter().any(can_follow);
        (!is_sound).then(|| vec![(*earlier).clone(), (*later).clone()])
    })
}

/// Without those that the node had answered by `time`, and then left for another head.
fn in_force(choices: &[HeadChoice], time: Instant, chain: &FaultChain) -> Vec<HeadChoice> {
    let was_answered = |it: &HeadChoice| it.answered.is_some_and(|answered| answered < time);
    let current = choices.iter().rposition(|it| was_answered(it) && chain.is_valid(it.block));
    let (earlier, later) = choices.split_at(current.unwrap_or(0));
    earlier.iter().filter(|it| !was_answered(it)).chain(later).copied().collect()
}

/// The newest ancestor of a head that the node must keep, whichever choice it is still working on.
fn last_kept(head: usize, choices: &[HeadChoice], chain: &FaultChain) -> usize {
    let led_there = choices.iter().position(|it| chain.descends(it.block, head));
    let (earlier, later) = choices.split_at(led_there.unwrap_or(0));
    let open = earlier.iter().filter(|it| !chain.descends(head, it.block)).chain(later);
    open.fold(head, |kept, choice| chain.common_ancestor(kept, choice.block))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    /// Blocks 1, 2 and 3 are a chain, and block 4 is a sibling of 2. Times are in seconds.
    fn conflicting(choices: &[(u64, usize)], reads: &[(u64, u64, &[u64])]) -> Option<usize> {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let read = |&(began, ended, list): &(u64, u64, &[u64])| Read {
            asked: Asked::Latest,
            began: at(began),
            ended: at(ended),
            words: [&[list.len() as u64], list].concat().into_iter().map(U256::from).collect(),
        };
        let choices = choices
            .iter()
            .map(|&(time, block)| HeadChoice { at: at(time), block, answered: Some(at(time)) })
            .collect();
        let run = ProcessHistory { choices, reads: reads.iter().map(read).collect() };
        conflict(&[run], &FaultChain::of_parents(&[0, 1, 2, 1]))
            .map(|conflict| conflict.reads.len())
    }

    #[test]
    fn a_read_that_mixes_branches_or_comes_too_early_conflicts_alone() {
        assert_eq!(conflicting(&[(0, 3), (1, 4)], &[(2, 3, &[1, 2, 3]), (4, 5, &[1, 4])]), None);
        assert_eq!(
            conflicting(&[(0, 3), (1, 4)], &[(2, 3, &[1, 2, 3]), (4, 5, &[1, 4, 3])]),
            Some(1)
        );
        assert_eq!(conflicting(&[(0, 3), (9, 4)], &[(4, 5, &[1, 4])]), Some(1));
    }

    #[test]
    fn a_head_goes_back_only_as_far_as_a_reorg_takes_it() {
        let [three, one] = [(2, 3, &[1, 2, 3][..]), (4, 5, &[1][..])];
        assert_eq!(conflicting(&[(0, 1), (1, 3)], &[three, one]), Some(2));
        assert_eq!(conflicting(&[(1, 3), (3, 4)], &[three, one]), None);
        assert_eq!(conflicting(&[(1, 3), (3, 4)], &[three, (4, 5, &[])]), Some(2));
        assert_eq!(conflicting(&[(0, 4), (1, 3)], &[three, (4, 5, &[1, 4])]), Some(2));
        // Reads that overlap may take effect in either order.
        assert_eq!(conflicting(&[(1, 3)], &[three, (2, 5, &[1])]), None);
    }
}
