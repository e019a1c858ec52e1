//! Mutators of the tree of blocks and of the pre-state.

use crate::generator::Generator;
use crate::numbers::{self, Quantity};
use crate::walk::{self, NthPicker};
use dissent_chain::Case;
use dissent_chain::case::{Block, Code};
use dissent_util::RngExt;
use fastrand::Rng;

/// Points one reference at another account, most often one that the case already names.
pub(super) fn retarget(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let other = Generator::for_case(case, rng).target();
    let mut count = 0;
    walk::targets(case, &mut |_| count += 1);
    let mut picker = NthPicker::among(count, rng)?;
    walk::targets(case, &mut |target| {
        if picker.picks() {
            *target = other.clone();
        }
    });
    Some(())
}

pub(super) fn split_block(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let (empty, at) = (Generator::for_case(case, rng).block(), rng.index(case.blocks.len())?);
    let first = &mut case.blocks[at].transactions;
    let transactions = first.split_off(rng.usize(..=first.len()));
    case.blocks.insert(at + 1, Block { transactions, ..empty });
    Some(())
}

pub(super) fn merge_blocks(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let at = rng.index(case.blocks.len().checked_sub(1)?)?;
    let second = case.blocks.remove(at + 1);
    case.blocks[at].transactions.extend(second.transactions);
    Some(())
}

pub(super) fn edit_block(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let empty = Generator::for_case(case, rng).block();
    let block = rng.pick(&mut case.blocks)?;
    *block = Block { transactions: std::mem::take(&mut block.transactions), ..empty };
    Some(())
}

pub(super) fn toggle_forgery(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    if case.blocks.iter_mut().find_map(|block| block.forgery.take()).is_none() {
        Generator::for_case(case, rng).add_forgery(case)?;
    }
    Some(())
}

pub(super) fn add_account(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let account = Generator::for_case(case, rng).odd_account();
    case.accounts.iter().all(|listed| listed.at != account.at).then(|| case.accounts.push(account))
}

pub(super) fn edit_account(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let mut generator = Generator::for_case(case, rng);
    let account = generator.rng.pick(&mut case.accounts)?;
    match generator.rng.u8(..4) {
        0 => account.nonce = generator.odd_nonce(),
        1 => account.balance = generator.amount(),
        2 => account.code = Code::Program(generator.any_program()),
        _ => account.storage = generator.account(account.at.clone(), Code::None).storage,
    }
    Some(())
}

pub(super) fn remove_account(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    case.accounts.remove(rng.index(case.accounts.len())?);
    Some(())
}

pub(super) fn change_fees(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    case.fees = Generator::for_case(case, rng).fees();
    Some(())
}

pub(super) fn change_rules(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    case.rules = Generator::for_case(case, rng).rules();
    Some(())
}

/// Moves a count or a length by one, or to about half or twice of what it was.
pub(super) fn change_amount(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let is_amount = |(_, (quantity, value)): &(usize, (Quantity, u64))| {
        *value > 0 && !matches!(quantity, Quantity::Operand(..) | Quantity::Value | Quantity::Nonce)
    };
    let amounts: Vec<_> = numbers::list(case).into_iter().enumerate().filter(is_amount).collect();
    let (nth, (_, value)) = rng.choice(amounts)?;
    numbers::set(
        case,
        nth,
        rng.of(&[value - 1, value + 1, value / 2, value * 2, value.next_power_of_two()]),
    );
    Some(())
}
