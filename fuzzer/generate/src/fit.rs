//! Keeps a case within a campaign's fork, and from growing without bound.

use crate::walk;
use dissent_chain::case::{Block, Gas, Statement, TxKind};
use dissent_chain::{Case, Fork, ForkSchedule};

const MAX_BLOCKS: usize = 6;
const MAX_TRANSACTIONS: usize = 20;
const MAX_PROGRAMS: usize = 32;
const MAX_ACCOUNTS: usize = 32;
const MAX_STATEMENTS: usize = 40;
const MAX_AUTHORIZATIONS: usize = 6;
const MAX_GAS: u64 = 16_000_000;
/// JSON readers refuse deep nesting, and a corpus entry has to open again.
const MAX_NESTING: usize = 5;

pub fn fit(case: &mut Case, fork: Fork) {
    if case.schedule.last() != fork {
        case.schedule = ForkSchedule::fixed(fork);
    }
    case.bare = false;
    case.programs.truncate(MAX_PROGRAMS);
    case.accounts.truncate(MAX_ACCOUNTS);
    case.blocks.truncate(MAX_BLOCKS);
    if case.blocks.is_empty() {
        case.blocks.push(Block::default());
    }
    for program in &mut case.programs {
        // The last statements show the digest and end the frame, so they stay.
        walk::bodies(program, &mut |body| {
            drop(body.drain(..body.len().saturating_sub(MAX_STATEMENTS)))
        });
        flatten(program, MAX_NESTING);
    }
    keep_transactions(case, MAX_TRANSACTIONS);
    for tx in case.transactions_mut() {
        let (Gas::Spare(budget) | Gas::UpToStep { budget, .. }) = &mut tx.gas;
        *budget = MAX_GAS.min(*budget);
        if let TxKind::SetCode(list) = &mut tx.kind {
            list.truncate(MAX_AUTHORIZATIONS);
        }
    }
}

/// Keeps the first `room` transactions, and gives the room that is left.
fn keep_transactions(case: &mut Case, mut room: usize) -> usize {
    for block in &mut case.blocks {
        block.transactions.truncate(room);
        room -= block.transactions.len();
    }
    room
}

fn flatten(body: &mut Vec<Statement>, levels: usize) {
    body.retain_mut(|statement| match statement {
        Statement::If(..) | Statement::Repeat(..) if levels == 0 => false,
        Statement::If(_, inner) | Statement::Repeat(_, inner) => {
            flatten(inner, levels - 1);
            true
        }
        _ => true,
    });
}

/// Reasons for a rejection are never compared, so a second fault in a forged block would hide a
/// client that does not check for the forgery.
pub fn isolate_forgeries(case: &mut Case) {
    for block in case.blocks.iter_mut().filter(|block| block.forgery.is_some()) {
        (block.keeps_rejected, block.extends_invalid) = (false, false);
    }
}

/// Drops or repeats transactions until there are exactly `count`.
pub fn set_transaction_count(case: &mut Case, count: usize) {
    let all: Vec<_> = case.transactions().cloned().collect();
    let room = keep_transactions(case, count);
    if let Some(last) = case.blocks.last_mut() {
        last.transactions.extend(all.into_iter().cycle().take(room));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generator;
    use dissent_chain::case::ForgeryChoice;
    use fastrand::Rng;

    fn generated(seed: u64) -> Case {
        generator::case(Fork::Prague, &mut Rng::with_seed(seed))
    }

    #[test]
    fn an_overgrown_case_is_cut_to_the_limits_once_and_for_all() {
        for seed in 0..20 {
            let mut case = generated(seed);
            case.blocks = case.blocks.iter().cycle().take(50).cloned().collect();
            case.transactions_mut().for_each(|tx| tx.gas = Gas::Spare(u64::MAX));
            fit(&mut case, Fork::Osaka);
            assert_eq!(
                (case.blocks.len(), &case.schedule),
                (MAX_BLOCKS, &ForkSchedule::fixed(Fork::Osaka))
            );
            assert!(case.transactions().count() <= MAX_TRANSACTIONS);
            assert!(case.transactions().all(|tx| tx.gas == Gas::Spare(MAX_GAS)));
            let fitted = case.clone();
            fit(&mut case, Fork::Osaka);
            assert_eq!(case, fitted);
        }
    }

    #[test]
    fn a_long_program_keeps_its_end_and_a_deep_one_is_cut_off() {
        let nest =
            |levels| (0..levels).fold(Vec::new(), |body, _| vec![Statement::Repeat(1, body)]);
        let long: Vec<_> = (0..100).map(Statement::Record).collect();
        let mut case = Case { programs: vec![long.clone(), nest(20)], ..generated(0) };
        fit(&mut case, Fork::Prague);
        assert_eq!(case.programs, [long[100 - MAX_STATEMENTS..].to_vec(), nest(MAX_NESTING)]);
    }

    #[test]
    fn the_transaction_count_is_met_exactly() {
        for count in [1, 7, 40] {
            let mut case = generated(1);
            set_transaction_count(&mut case, count);
            assert_eq!(case.transactions().count(), count);
        }
    }

    #[test]
    fn a_forged_block_has_no_second_fault() {
        let sloppy = Block { keeps_rejected: true, extends_invalid: true, ..Block::default() };
        let forgery = Some(ForgeryChoice { name: "nonce".into(), variant: 0 });
        let forged = Block { forgery: forgery.clone(), ..sloppy.clone() };
        let mut case = Case { blocks: vec![sloppy.clone(), forged], ..generated(0) };
        isolate_forgeries(&mut case);
        assert_eq!(case.blocks, [sloppy, Block { forgery, ..Block::default() }]);
    }
}
