//! Mutators of transactions and their order.

use crate::generator::{Generator, aim};
use dissent_chain::Case;
use dissent_chain::case::{AccountRef, Calldata, Defect, Gas, Transaction, TxKind};
use dissent_seal::MAX_EXECUTION_GAS;
use dissent_util::RngExt;
use fastrand::Rng;

fn pick<'a>(case: &'a mut Case, rng: &mut Rng) -> Option<&'a mut Transaction> {
    let nth = rng.index(case.transactions().count())?;
    case.transactions_mut().nth(nth)
}

fn take(case: &mut Case, rng: &mut Rng) -> Option<Transaction> {
    let transactions = &mut rng.pick(&mut case.blocks)?.transactions;
    Some(transactions.remove(rng.index(transactions.len())?))
}

pub(super) fn insert(case: &mut Case, tx: Transaction, rng: &mut Rng) -> Option<()> {
    let transactions = &mut rng.pick(&mut case.blocks)?.transactions;
    transactions.insert(rng.usize(..=transactions.len()), tx);
    Some(())
}

pub(super) fn insert_transaction(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let tx = Generator::for_case(case, rng).transaction();
    insert(case, tx, rng)
}

pub(super) fn remove_transaction(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    (case.transactions().count() > 2).then(|| take(case, rng).map(drop))?
}

/// The same transaction again, right after one that may have run out of gas or paid differently.
pub(super) fn retry_transaction(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let mut generator = Generator::for_case(case, rng);
    let transactions = &mut generator.rng.pick(&mut case.blocks)?.transactions;
    let at = generator.rng.index(transactions.len())?;
    let mut first = transactions[at].clone();
    match generator.rng.u8(..3) {
        0 => first.gas = generator.gas_up_to_step(first.gas.budget()),
        1 => first.value = generator.amount(),
        _ => {}
    }
    transactions.insert(at, first);
    Some(())
}

pub(super) fn move_transaction(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let tx = take(case, rng)?;
    insert(case, tx, rng)
}

pub(super) fn splice_transaction(case: &mut Case, donor: &Case, rng: &mut Rng) -> Option<()> {
    let tx = donor.transactions().nth(rng.index(donor.transactions().count())?)?;
    insert(case, tx.clone(), rng)
}

pub(super) fn edit_transaction(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let mut generator = Generator::for_case(case, rng);
    let tx = pick(case, generator.rng)?;
    match (generator.rng.u8(..10), &mut tx.data, &mut tx.kind) {
        (0, ..) => tx.sender = generator.rng.u8(..AccountRef::SENDERS),
        (1, ..) => tx.value = generator.amount(),
        (2, ..) => tx.gas = generator.gas(),
        (3, ..) => (tx.tip, tx.headroom) = (generator.tip(), generator.headroom()),
        (4, ..) => tx.access_list = generator.access_list(),
        (5 | 6, _, TxKind::SetCode(list)) => list.push(generator.authorization()),
        (5, ..) => tx.kind = generator.kind(),
        (_, Calldata::Program(program), _) => *program = generator.any_program(),
        (_, Calldata::Fill(byte, _), _) => *byte = generator.rng.of(&[0, 1, 0xff]),
        (_, Calldata::Bytes(bytes), _) => *bytes = generator.corrupt(bytes).into(),
    }
    Some(())
}

/// Makes gas run out at one step, or gives it all back.
pub(super) fn tighten_gas(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    let mut generator = Generator::for_case(case, rng);
    let tx = pick(case, generator.rng)?;
    let loosens = matches!(tx.gas, Gas::UpToStep { .. }) && !generator.rng.one_in(4);
    let budget = match tx.gas {
        // Its number is what it has beyond the most that execution may use.
        Gas::Reservoir(_) => MAX_EXECUTION_GAS / 2,
        gas => gas.budget(),
    };
    tx.gas = if loosens { Gas::Spare(budget) } else { generator.gas_up_to_step(budget) };
    Some(())
}

pub(super) fn aim_at_limit(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    if case.transactions_mut().find_map(|tx| tx.aim.take()).is_none() || rng.bool() {
        let fork = case.schedule.last();
        pick(case, rng)?.aim = Some(aim(fork, rng));
    }
    Some(())
}

pub(super) fn add_defect(case: &mut Case, _: &Case, rng: &mut Rng) -> Option<()> {
    pick(case, rng)?.defect = Some(rng.of(&Defect::ALL));
    Some(())
}

/// Without this, defects would pile up over the generations.
pub(super) fn remove_defect(case: &mut Case, _: &Case, _: &mut Rng) -> Option<()> {
    case.transactions_mut().find_map(|tx| tx.defect.take()).map(drop)
}
