//! The numbers in a case that a client may compare with a constant, and cases that hit such a constant.

use crate::walk;
use alloy_primitives::{Bytes, U256};
use dissent_chain::Case;
use dissent_chain::case::{Calldata, Expr, Statement, TxKind};

/// Of a list or of bytes. Longer ones have compact forms.
const MAX_LENGTH: u64 = 4_200;

/// What a number stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quantity {
    /// Of this opcode, counted from the top of the stack.
    Operand(u8, usize),
    Rounds,
    Written,
    Calldata,
    Value,
    Nonce,
    Transactions,
    ListItems,
    Range,
    History,
}

/// Gives what each number stands for, and its value, in a fixed order.
pub fn list(case: &Case) -> Vec<(Quantity, u64)> {
    let mut listed = Vec::new();
    visit(&mut case.clone(), &mut |quantity, value| {
        listed.push((quantity, value));
        value
    });
    listed
}

/// Sets the nth of those that [`list`] gives, as nearly as its place allows.
pub fn set(case: &mut Case, nth: usize, value: u64) {
    let mut picker = walk::NthPicker::nth(nth);
    visit(case, &mut |_, old| if picker.picks() { value } else { old });
}

type Visitor<'a> = dyn FnMut(Quantity, u64) -> u64 + 'a;

fn visit(case: &mut Case, visit: &mut Visitor) {
    for program in &mut case.programs {
        walk::expressions(program, &mut |expr, (opcode, nth)| {
            if let Expr::Const(value) = expr {
                word(value, Quantity::Operand(opcode, nth), visit);
            }
        });
        walk::statements(program, &mut |statement| match statement {
            Statement::Repeat(count, _) | Statement::Fill(_, count) => {
                small(count, 0, Quantity::Rounds, visit)
            }
            Statement::Write(_, written) => bytes(written, Quantity::Written, visit),
            _ => {}
        });
    }
    case.accounts
        .iter_mut()
        .for_each(|account| account.nonce = visit(Quantity::Nonce, account.nonce));
    case.ranges.iter_mut().for_each(|range| small(&mut range.count, 0, Quantity::Range, visit));
    small(&mut case.history, 0, Quantity::History, visit);
    for block in &mut case.blocks {
        items(&mut block.withdrawals, visit);
        let listed = block.transactions.len() as u64;
        for (nth, tx) in block.transactions.iter_mut().enumerate() {
            if nth == 0 || tx.copies.count > 0 {
                small(&mut tx.copies.count, listed, Quantity::Transactions, visit);
            }
            word(&mut tx.value, Quantity::Value, visit);
            items(&mut tx.access_list, visit);
            tx.access_list.iter_mut().take(1).for_each(|(_, slots)| items(slots, visit));
            if let TxKind::SetCode(list) = &mut tx.kind {
                items(list, visit);
            }
            match &mut tx.data {
                Calldata::Bytes(data) => bytes(data, Quantity::Calldata, visit),
                Calldata::Fill(_, length) => {
                    *length =
                        visit(Quantity::Calldata, (*length).into()).try_into().unwrap_or(*length)
                }
                Calldata::Program(_) => {}
            }
        }
    }
}

fn word(value: &mut U256, quantity: Quantity, visit: &mut Visitor) {
    if let Ok(number) = u64::try_from(*value) {
        *value = U256::from(visit(quantity, number));
    }
}

/// A client sees it with `more` added.
fn small(count: &mut u16, more: u64, quantity: Quantity, visit: &mut Visitor) {
    let seen = visit(quantity, u64::from(*count) + more);
    *count = seen.saturating_sub(more).try_into().unwrap_or(*count);
}

fn bytes(data: &mut Bytes, quantity: Quantity, visit: &mut Visitor) {
    let length = visit(quantity, data.len() as u64);
    if length != data.len() as u64 && length <= MAX_LENGTH {
        *data = data.iter().copied().chain(std::iter::repeat(1)).take(length as usize).collect();
    }
}

fn items<T: Clone>(list: &mut Vec<T>, visit: &mut Visitor) {
    if !list.is_empty() {
        let length = visit(Quantity::ListItems, list.len() as u64);
        if length != list.len() as u64 && length <= MAX_LENGTH {
            *list = list.iter().cycle().take(length as usize).cloned().collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generator;
    use dissent_chain::Fork;
    use fastrand::Rng;

    #[test]
    fn a_number_that_is_set_is_listed_with_its_new_value() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..300 {
            let mut case = generator::case(Fork::Bpo2, &mut rng);
            let before = list(&case);
            let nth = rng.usize(..before.len());
            set(&mut case, nth, 77);
            assert_eq!(list(&case)[..=nth], [&before[..nth], &[(before[nth].0, 77)]].concat());
        }
    }
}
