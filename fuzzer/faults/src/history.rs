//! What concurrent readers saw of the list on one node, and whether its blocks explain that.

pub use crate::chain::LIST;
use crate::properties::{READ_BY_HASH, READ_GOES_BACK, UNEXPLAINED_READ};
use crate::{Chain, GENESIS};
use alloy_primitives::U256;
use dissent_oracle::Property;
use std::time::Instant;

/// The block that a read asks about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asked {
    Latest,
    Number(u64),
    Block(usize),
}

#[derive(Clone, Debug)]
pub struct Read {
    pub asked: Asked,
    pub began: Instant,
    pub ended: Instant,
    /// The block's number, and then the list.
    pub words: Vec<U256>,
}

/// A head that the node was told.
#[derive(Clone, Copy)]
pub struct Order {
    pub at: Instant,
    pub block: usize,
    /// When the node gave its verdict. Until then, it may be syncing toward it.
    pub answered: Option<Instant>,
}

/// One run of a node's process. A restart may rewind it.
#[derive(Default)]
pub struct Life {
    pub orders: Vec<Order>,
    pub reads: Vec<Read>,
}

/// Reads that cannot all be right, though any fewer of them could.
#[derive(Debug)]
pub struct Conflict {
    pub property: Property,
    pub reads: Vec<Read>,
}

/// The smallest conflict: one read if one will do, and else two.
pub fn conflict(lives: &[Life], chain: &Chain) -> Option<Conflict> {
    let unexplained = lives
        .iter()
        .flat_map(|life| &life.reads)
        .find(|read| explanations(read, lives, chain).is_empty());
    if let Some(read) = unexplained {
        let property = match read.asked {
            Asked::Block(_) => READ_BY_HASH,
            _ => UNEXPLAINED_READ,
        };
        return Some(Conflict { property, reads: vec![read.clone()] });
    }
    let reads = lives.iter().find_map(|life| retreat(life, lives, chain))?;
    Some(Conflict { property: READ_GOES_BACK, reads })
}

/// The blocks that show what was read, and that the node can have held by then.
fn explanations(read: &Read, lives: &[Life], chain: &Chain) -> Vec<usize> {
    let heads =
        || lives.iter().flat_map(|life| &life.orders).filter(|order| order.at <= read.ended);
    let mut blocks = chain.showing(&read.words);
    blocks.retain(|&block| {
        let was_asked_for = match read.asked {
            Asked::Latest => true,
            Asked::Number(number) => chain.height(block) == number,
            Asked::Block(asked) => block == asked,
        };
        was_asked_for
            && (block == GENESIS || heads().any(|order| chain.descends(order.block, block)))
    });
    blocks
}

/// A read of the head, and the next one, which has lost blocks that no order took away.
fn retreat(life: &Life, lives: &[Life], chain: &Chain) -> Option<Vec<Read>> {
    let mut reads: Vec<_> = life.reads.iter().filter(|read| read.asked == Asked::Latest).collect();
    reads.sort_by_key(|read| read.ended);
    reads.iter().find_map(|later| {
        let earlier = reads[..reads.partition_point(|read| read.ended < later.began)].last()?;
        let orders = &life.orders[..life.orders.partition_point(|order| order.at <= later.ended)];
        let can_follow = |first| {
            let kept = floor(first, &in_force(orders, earlier.began, chain), chain);
            explanations(later, lives, chain).into_iter().any(|second| chain.descends(second, kept))
        };
        let is_sound = earlier.words == later.words
            || explanations(earlier, lives, chain).into_iter().any(can_follow);
        (!is_sound).then(|| vec![(*earlier).clone(), (*later).clone()])
    })
}

/// Without those that the node had answered by `time`, and then left for another head.
fn in_force(orders: &[Order], time: Instant, chain: &Chain) -> Vec<Order> {
    let was_answered = |order: &Order| order.answered.is_some_and(|answered| answered < time);
    let current = orders
        .iter()
        .rposition(|order| was_answered(order) && chain.is_valid(order.block))
        .unwrap_or(0);
    let open =
        orders.iter().enumerate().filter(|(nth, order)| *nth >= current || !was_answered(order));
    open.map(|(_, order)| *order).collect()
}

/// The newest ancestor of a head that the node must keep, whichever order it is still working on.
fn floor(head: usize, orders: &[Order], chain: &Chain) -> usize {
    let led_there = orders.iter().position(|order| chain.descends(order.block, head)).unwrap_or(0);
    let is_overtaken = |nth, order: &Order| nth < led_there && chain.descends(head, order.block);
    let open = orders.iter().enumerate().filter(|(nth, order)| !is_overtaken(*nth, order));
    open.fold(head, |kept, (_, order)| chain.common_ancestor(kept, order.block))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    /// Blocks 1, 2 and 3 are a chain, and block 4 is a sibling of 2. Times are in seconds.
    fn conflicting(orders: &[(u64, usize)], reads: &[(u64, u64, &[u64])]) -> Option<usize> {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let read = |&(began, ended, list): &(u64, u64, &[u64])| Read {
            asked: Asked::Latest,
            began: at(began),
            ended: at(ended),
            words: [&[list.len() as u64], list].concat().into_iter().map(U256::from).collect(),
        };
        let orders = orders
            .iter()
            .map(|&(time, block)| Order { at: at(time), block, answered: Some(at(time)) })
            .collect();
        let life = Life { orders, reads: reads.iter().map(read).collect() };
        conflict(&[life], &Chain::of_parents(&[0, 1, 2, 1])).map(|conflict| conflict.reads.len())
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
