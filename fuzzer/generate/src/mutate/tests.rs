//! The mutator that `docs/extending.md` shows.

use crate::generator;
use dissent_chain::{Case, Fork};
use dissent_util::Mutator;
use dissent_util::RngExt;
use fastrand::Rng;

/// The transactions of one block in the opposite order, so that each write meets other reads.
pub(super) fn reverse_transactions(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let transactions = &mut rng.pick(&mut case.blocks)?.transactions;
    (transactions.len() > 1).then(|| transactions.reverse())
}

#[test]
fn the_manual_shows_this_mutator() {
    let manual = include_str!("../../../../docs/extending.md");
    let (shown, _) = manual.split("```rust\n").nth(1).unwrap().split_once("```").unwrap();
    assert!(include_str!("tests.rs").contains(shown), "copy it from this file:\n{shown}");
}

#[test]
fn the_manuals_mutator_reverses_a_block_or_says_that_it_does_not_apply() {
    let (mutator, mut rng) = (Mutator::new("reverse", 4, reverse_transactions), Rng::with_seed(1));
    let mut case = generator::case_of(&generator::THEMES[0], Fork::Osaka, &mut rng);
    let mut transactions: Vec<_> = case.transactions().cloned().collect();
    case.blocks.truncate(1);
    case.blocks[0].transactions = transactions.clone();
    let donor = case.clone();

    assert_eq!((mutator.apply)(&mut case, &donor, &mut rng), Some(()));
    transactions.reverse();
    assert_eq!(case.blocks[0].transactions, transactions);

    case.blocks[0].transactions.truncate(1);
    assert_eq!((mutator.apply)(&mut case, &donor, &mut rng), None);
}
