//! The ways to make a case smaller, the boldest first.

use crate::walk::{self, Lottery};
use alloy_primitives::{Bytes, U256};
use dissent_chain::case::{Block, Calldata, Expr, Gas, Market, Statement, Transaction, TxKind};
use dissent_chain::opcode::{RETURN, STOP};
use dissent_chain::{Case, Schedule};

/// The case after its `nth` simplification, or nothing if it has fewer.
pub fn simplify(case: &Case, nth: usize) -> Option<Case> {
    let (mut simpler, mut edit) = (case.clone(), OneEdit(Lottery::nth(nth)));
    edit.structure(&mut simpler);
    edit.programs(&mut simpler);
    edit.details(&mut simpler);
    edit.0.is_drawn().then_some(simpler)
}

/// The case without its last transaction, or without the last statement of one program.
pub(crate) fn beginnings(case: &Case) -> Vec<Case> {
    let mut fewer = case.clone();
    let cut = fewer.blocks.iter_mut().rev().find_map(|block| block.transactions.pop());
    let shorter = (0..case.programs.len()).filter_map(|index| {
        let mut shorter = case.clone();
        let program = &mut shorter.programs[index];
        // What shows the digest and ends the frame stays.
        let is_work = |statement: &Statement| {
            !matches!(statement, Statement::Record(_) | Statement::Op(STOP | RETURN, _))
        };
        program.remove(program.iter().rposition(is_work)?);
        Some(shorter)
    });
    cut.map(|_| fewer).into_iter().chain(shorter).collect()
}

/// Is offered every possible edit in turn, and makes one.
struct OneEdit(Lottery);

impl OneEdit {
    fn set<T: PartialEq>(&mut self, value: &mut T, simple: T) {
        if *value != simple && self.0.wins() {
            *value = simple;
        }
    }

    /// Offers to drop each half of a long list, and then each item.
    fn thin<T>(&mut self, items: &mut Vec<T>) {
        let half = items.len() / 2;
        if half > 1 && self.0.wins() {
            items.truncate(half);
        }
        if half > 1 && self.0.wins() {
            items.drain(..half);
        }
        items.retain(|_| !self.0.wins());
    }

    fn shorten(&mut self, bytes: &mut Bytes) {
        for keep in [0, bytes.len() / 2, bytes.len().saturating_sub(1)] {
            let shorter = bytes.slice(..keep.min(bytes.len()));
            self.set(bytes, shorter);
        }
    }

    fn structure(&mut self, case: &mut Case) {
        self.thin(&mut case.blocks);
        case.blocks.iter_mut().for_each(|block| self.thin(&mut block.transactions));
        if let Some(second) = (1..case.blocks.len()).find(|_| self.0.wins()) {
            let transactions = case.blocks.remove(second).transactions;
            case.blocks[second - 1].transactions.extend(transactions);
        }
        self.thin(&mut case.accounts);
        if let Some(unused) = unused_programs(case).find(|_| self.0.wins()) {
            case.programs.remove(unused.into());
            walk::program_references(case, &mut |index| *index -= u8::from(*index > unused));
        }
        // A transaction can often skip its callers, and go straight to the contract that matters.
        for tx in case.blocks.iter_mut().flat_map(|block| &mut block.transactions) {
            let callee =
                case.accounts.iter().position(|account| Some(&account.at) == tx.to.as_ref());
            for earlier in &case.accounts[..callee.unwrap_or(0)] {
                self.set(&mut tx.to, Some(earlier.at.clone()));
            }
        }
    }

    fn programs(&mut self, case: &mut Case) {
        for program in &mut case.programs {
            self.set(program, Vec::new());
            walk::bodies(program, &mut |body| {
                self.thin(body);
                let nested = |statement: &Statement| {
                    matches!(statement, Statement::If(..) | Statement::Repeat(..))
                };
                if let Some(at) =
                    body.iter().position(|statement| nested(statement) && self.0.wins())
                    && let Statement::If(_, inner) | Statement::Repeat(_, inner) = body.remove(at)
                {
                    body.splice(at..at, inner);
                }
            });
        }
        for program in &mut case.programs {
            walk::statements(program, &mut |statement| self.statement(statement));
            walk::expressions(program, &mut |expr, _| self.expression(expr));
        }
    }

    fn statement(&mut self, statement: &mut Statement) {
        match statement {
            Statement::Write(_, bytes) | Statement::Raw(bytes) => self.shorten(bytes),
            Statement::Op(_, operands) | Statement::If(Expr::Op(_, operands), _) => {
                let is_op =
                    |operand: &&Expr| matches!(operand, Expr::Op(_, inner) if !inner.is_empty());
                if let Some(Expr::Op(opcode, inner)) =
                    operands.iter().filter(is_op).find(|_| self.0.wins()).cloned()
                {
                    *statement = Statement::Op(opcode, inner);
                }
            }
            _ => {}
        }
    }

    fn expression(&mut self, expr: &mut Expr) {
        for small in [0, 1, 32].map(U256::from) {
            if !matches!(expr, Expr::Const(value) if *value <= small) {
                self.set(expr, Expr::Const(small));
            }
        }
    }

    fn details(&mut self, case: &mut Case) {
        let fixed = Schedule::fixed(case.schedule.last());
        self.set(&mut case.schedule, fixed);
        self.set(&mut case.market, Market::default());
        for account in &mut case.accounts {
            self.thin(&mut account.storage);
            self.set(&mut account.nonce, 1);
            self.set(&mut account.balance, U256::ZERO);
        }
        for block in &mut case.blocks {
            let plain = Block::default();
            self.set(&mut block.forgery, None);
            self.set(&mut block.skip, plain.skip);
            self.set(&mut block.extends_invalid, plain.extends_invalid);
            self.set(&mut block.keeps_rejected, plain.keeps_rejected);
            self.set(&mut block.coinbase, plain.coinbase);
            self.set(&mut block.delay, plain.delay);
            self.set(&mut block.gas_limit_drift, plain.gas_limit_drift);
            self.thin(&mut block.withdrawals);
            block.transactions.iter_mut().for_each(|tx| self.transaction(tx));
        }
    }

    fn transaction(&mut self, tx: &mut Transaction) {
        self.set(&mut tx.kind, TxKind::Legacy { protected: true });
        self.set(&mut tx.defect, None);
        self.set(&mut tx.sender, 0);
        self.set(&mut tx.value, U256::ZERO);
        self.set(&mut tx.tip, 0);
        self.set(&mut tx.headroom, 0);
        self.thin(&mut tx.access_list);
        if let Gas::UpToStep { budget, .. } = tx.gas {
            self.set(&mut tx.gas, Gas::Spare(budget));
        }
        if let TxKind::SetCode(list) = &mut tx.kind {
            self.thin(list);
        }
        if let Calldata::Bytes(bytes) = &mut tx.data {
            self.shorten(bytes);
        }
    }
}

fn unused_programs(case: &mut Case) -> impl Iterator<Item = u8> + use<> {
    let mut used = [false; 256];
    walk::program_references(case, &mut |index| used[usize::from(*index)] = true);
    (0..case.programs.len() as u8).filter(move |&index| !used[usize::from(index)])
}
