//! Transactions that take turns on one account: write then read, destroy then fund, warm then cold,
//! revert then retry, create again.
//!
//! The *subject* has a few behaviours, and the length of its input picks one. Transactions use it
//! directly, or through *actors* that use it several times within one transaction.

use super::operands::{Operand, read};
use super::{Dice, Generator};
use alloy_primitives::U256;
use dissent_chain::Case;
use dissent_chain::Fork;
use dissent_chain::case::{
    Authorization, Calldata, Expr, Program, Signing, Statement, Target, Transaction, TxKind,
};
use dissent_chain::opcode::*;

/// The most contracts that a conflict adds to a case.
const CONTRACTS: u8 = 4;

/// The place that a conflict is mostly about, as the instructions that write and read it.
#[derive(Clone, Copy)]
struct Topic {
    write: u8,
    read: u8,
    slot: U256,
}

struct Subject {
    at: Target,
    behaviours: usize,
    /// The contract that creates it, if it does not exist from the start.
    factory: Option<Target>,
}

impl Generator<'_> {
    /// Adds the contracts to the case, and gives the transactions in order.
    pub(super) fn conflict(&mut self, case: &mut Case) -> Vec<Transaction> {
        let (subject, opening) = self.subject(case);
        let actor = |_| {
            let mut program: Program =
                (0..self.rng.usize(1..=3)).map(|_| self.action(&subject)).collect();
            program.extend(self.exit());
            self.add_contract(case, program)
        };
        let actors: Vec<_> = (1..CONTRACTS).map(actor).collect();
        let mut transactions = Vec::from_iter(opening);
        for _ in 0..self.rng.usize(3..=6) {
            let mut tx = self.turn(&subject, &actors);
            if self.rng.one_in(5) {
                tx.access_list = vec![(subject.at.clone(), vec![U256::ZERO, U256::ONE])];
            }
            if self.rng.one_in(8) {
                let budget = self.budget();
                transactions.push(Transaction { gas: self.gas_up_to_step(budget), ..tx.clone() });
            }
            transactions.push(tx);
        }
        transactions
    }

    /// With the transaction that brings it about, if that takes one.
    fn subject(&mut self, case: &mut Case) -> (Subject, Option<Transaction>) {
        let behaviours = self.rng.usize(2..=4);
        let transient = self.fork >= Fork::Cancun && self.rng.bool();
        let (write, read_back) = if transient { (TSTORE, TLOAD) } else { (SSTORE, SLOAD) };
        let topic = Topic { write, read: read_back, slot: self.slot() };
        let chosen_by = |size: usize| Expr::Op(EQ, vec![read(CALLDATASIZE), (size as u64).into()]);
        let program = (1..=behaviours)
            .map(|size| Statement::If(chosen_by(size), self.behaviour(topic)))
            .collect();
        if self.rng.bool() {
            let runtime = self.push_program(case, program);
            let mut init = self.behaviour_without_end(topic);
            init.extend([
                Statement::Embed(0, runtime),
                Statement::Op(RETURN, vec![0.into(), Expr::SizeOf(runtime)]),
            ]);
            let init = self.push_program(case, init);
            if self.rng.one_in(3) {
                let sender = self.rng.u8(..Target::SENDERS);
                let at = Target::Created { by: Box::new(Target::Sender(sender)), nth: 0 };
                self.cast.push(at.clone());
                let opening =
                    Transaction::call(sender, None, Calldata::Program(init), self.budget());
                return (Subject { at, behaviours, factory: None }, Some(opening));
            }
            let create = Statement::Op(
                CREATE2,
                vec![self.operand(Operand::Wei), 0.into(), Expr::SizeOf(init)],
            );
            let record = self.record();
            let factory = self.add_contract(case, vec![Statement::Embed(0, init), create, record]);
            let at = Target::Created2 { by: Box::new(factory.clone()), salt: 0, init };
            self.cast.push(at.clone());
            let opening = self.rng.bool().then(|| self.plain_call(factory.clone(), 0));
            return (Subject { at, behaviours, factory: Some(factory) }, opening);
        }
        let contract = self.add_contract(case, program);
        if self.fork < Fork::Prague || !self.rng.one_in(4) {
            return (Subject { at: contract, behaviours, factory: None }, None);
        }
        let authority = self.rng.u8(..Target::SENDERS);
        let delegation =
            Authorization { authority, delegate: Some(contract), signing: Signing::ThisChain };
        let opening = Transaction {
            kind: TxKind::SetCode(vec![delegation]),
            ..self.plain_call(Target::Sender(authority), 0)
        };
        (Subject { at: Target::Sender(authority), behaviours, factory: None }, Some(opening))
    }

    fn behaviour_without_end(&mut self, Topic { write, read, slot }: Topic) -> Program {
        match self.rng.u8(..10) {
            0 => Vec::new(),
            1 => self.snippets(1, 1),
            2 => vec![self.op_among(&[SSTORE, TSTORE])],
            3 => vec![self.op_among(&[SLOAD, TLOAD, SELFBALANCE, SELFBALANCE])],
            4..7 => vec![Statement::Op(
                write,
                vec![Expr::Const(slot), self.rng.of(&[0, 1, 1, 2]).into()],
            )],
            _ => vec![Statement::Op(read, vec![Expr::Const(slot)]), self.record()],
        }
    }

    fn behaviour(&mut self, topic: Topic) -> Program {
        let mut behaviour = self.behaviour_without_end(topic);
        match self.rng.u8(..6) {
            0 | 1 => behaviour.push(self.op(SELFDESTRUCT)),
            2 => behaviour.push(Statement::Op(REVERT, Vec::new())),
            _ => behaviour.extend(self.exit()),
        }
        behaviour
    }

    fn action(&mut self, subject: &Subject) -> Statement {
        let (opcode, target) = match (self.rng.u8(..12), &subject.factory) {
            (0..3, Some(factory)) => (CALL, factory),
            (3 | 4, _) => (self.rng.of(&[BALANCE, EXTCODESIZE, EXTCODEHASH]), &subject.at),
            (5, _) => {
                (self.rng.of(&[STATICCALL, DELEGATECALL, CALLCODE, SELFDESTRUCT]), &subject.at)
            }
            _ => (CALL, &subject.at),
        };
        let (target, choice) =
            (Expr::Address(target.clone()), self.rng.u64(..=subject.behaviours as u64).into());
        Statement::Op(
            opcode,
            match opcode {
                CALL | CALLCODE => vec![
                    read(GAS),
                    target,
                    self.operand(Operand::Wei),
                    0.into(),
                    choice,
                    0.into(),
                    32.into(),
                ],
                STATICCALL | DELEGATECALL => {
                    vec![60_000.into(), target, 0.into(), choice, 0.into(), 32.into()]
                }
                _ => vec![target],
            },
        )
    }

    fn turn(&mut self, subject: &Subject, actors: &[Target]) -> Transaction {
        let to = match (self.rng.u8(..6), &subject.factory) {
            (0, Some(factory)) => factory.clone(),
            (0..3, _) => subject.at.clone(),
            _ => self.rng.of(actors),
        };
        let choice = self.rng.usize(..=subject.behaviours);
        Transaction { value: U256::from(self.rng.bool()), ..self.plain_call(to, choice) }
    }

    fn plain_call(&mut self, to: Target, size: usize) -> Transaction {
        let data = Calldata::Bytes(vec![1; size].into());
        Transaction {
            kind: TxKind::DynamicFee,
            ..Transaction::call(self.rng.u8(..Target::SENDERS), Some(to), data, self.budget())
        }
    }
}
