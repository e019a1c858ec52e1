//! Block access lists (EIP-7928), with which a client runs a block's transactions side by side.

use crate::generator::code::op;
use crate::generator::operands::read;
use crate::generator::{Generator, forge_access_list};
use alloy_eips::eip7928::ITEM_COST;
use alloy_primitives::{U160, U256};
use dissent_chain::Case;
use dissent_chain::case::{
    Account, AccountRef, Block, Calldata, Code, Expr, Gas, Statement, Transaction,
};
use dissent_chain::opcode::*;
use dissent_util::RngExt;

const ACCESSES: [u8; 13] = [
    BALANCE,
    EXTCODESIZE,
    EXTCODECOPY,
    EXTCODEHASH,
    SLOAD,
    SSTORE,
    CALL,
    CALLCODE,
    DELEGATECALL,
    STATICCALL,
    CREATE,
    CREATE2,
    SELFDESTRUCT,
];

fn unused_account(nth: u64) -> AccountRef {
    AccountRef::Literal(U160::from(0x1_0000 + nth).into())
}

impl Generator<'_> {
    /// One block whose transactions each need what the ones before have done.
    pub(super) fn dependent_transactions(&mut self, case: &mut Case) {
        let mut transactions = self.conflict(case);
        // A value that is put back is a read within one transaction, and a change across two.
        let (slot, input) = (Expr::Const(self.slot()), read(CALLDATASIZE));
        let mut program = vec![op(BALANCE, [read(COINBASE)]), op(SLOAD, [slot.clone()])];
        let values = [input.clone(), input, 0.into(), 1.into()];
        program.extend(
            (0..self.rng.usize(1..=2)).map(|_| op(SSTORE, [slot.clone(), self.rng.of(&values)])),
        );
        program.extend(self.exit());
        let writer = self.add_contract(case, program);
        for _ in 0..self.rng.usize(2..=4) {
            let size = self.rng.usize(..3);
            let tx = Transaction { tip: self.tip(), ..self.plain_call(writer.clone(), size) };
            transactions.insert(self.rng.usize(..=transactions.len()), tx);
        }
        if self.rng.bool() {
            transactions.extend(self.funded_on_the_way(case, &writer));
        }
        let paid = [writer, self.target(), AccountRef::Sender(0), AccountRef::Coinbase];
        let withdrawals = (0..self.rng.usize(..3)).map(|_| (self.rng.of(&paid), self.rng.u64(..2)));
        let (withdrawals, coinbase) = (withdrawals.collect(), self.rng.of(&paid));
        let block = Block { transactions, withdrawals, coinbase, ..Block::default() };
        // Forged siblings come first, since a rejected block must leave nothing behind.
        for _ in 0..self.rng.of(&[0, 0, 0, 0, 0, 0, 1, 2]) {
            let (forgery, withholds_access_list) =
                (Some(forge_access_list(self.rng)), self.rng.one_in(6));
            case.blocks.push(Block { forgery, withholds_access_list, ..block.clone() });
        }
        case.blocks.push(block);
    }

    /// A sender that can pay only with what an earlier transaction gives it.
    fn funded_on_the_way(&mut self, case: &mut Case, to: &AccountRef) -> [Transaction; 2] {
        let sender = AccountRef::SENDERS - 1;
        let at = AccountRef::Sender(sender);
        let (nonce, balance, storage) = (0, U256::ONE, Vec::new());
        case.accounts.push(Account { at: at.clone(), nonce, balance, code: Code::None, storage });
        let payment = Transaction::call(0, Some(at), Calldata::Fill(0, 0), 0);
        [
            Transaction { value: U256::ONE << 100, ..payment },
            Transaction { sender, ..self.plain_call(to.clone(), 1) },
        ]
    }

    /// Each transaction runs out of gas somewhere in one instruction, on accounts that no other uses.
    /// So the list shows how far the instruction got.
    pub(super) fn interrupted_accesses(&mut self, case: &mut Case) {
        let transactions = (0..u64::from(AccountRef::CONTRACTS)).map(|nth| {
            let [at, delegate] = [0, 1].map(|it| unused_account(2 * nth + it));
            if !self.rng.one_in(3) {
                let code = self.rng.of(&[Code::None, Code::Delegation(delegate)]);
                case.accounts.push(self.account(at.clone(), code));
            }
            let (at, wei) = (Expr::Address(at), Expr::from(self.rng.of(&[0, 1, 1, u64::MAX])));
            let size = Expr::from(self.rng.of(&[0, 0, 32, 20_000]));
            let opcode = self.rng.of(&ACCESSES);
            let operands = match opcode {
                CALL | CALLCODE => vec![0.into(), at, wei, 0.into(), size],
                DELEGATECALL | STATICCALL => vec![0.into(), at, 0.into(), size],
                EXTCODECOPY => vec![at, 0.into(), 0.into(), size],
                CREATE | CREATE2 => vec![wei, 0.into(), size],
                SSTORE => vec![7.into(), wei],
                _ => vec![at],
            };
            let contract = self.add_contract(case, vec![Statement::Op(opcode, operands)]);
            let gas = match self.rng.u8(..3) {
                0 => self.gas_up_to_step(self.scaled(100_000)),
                1 => Gas::Spare(self.rng.u64(..8_000)),
                _ => Gas::Spare(self.rng.u64(..24_000)),
            };
            Transaction { gas, ..self.plain_call(contract, 0) }
        });
        let transactions = transactions.collect();
        self.spread(case, transactions);
    }

    /// Blocks with one account fewer each, around the most that their gas limit allows.
    pub(super) fn access_list_sizes(&mut self, case: &mut Case) {
        let limit = ITEM_COST as u64 * self.rng.u64(22..44);
        case.fees.gas_limit = limit.saturating_add_signed(self.rng.i64(-1..=1));
        let program = vec![self.op_among(&[SLOAD, SLOAD, SSTORE, BALANCE])];
        let contract = self.add_contract(case, program);
        let transactions = Vec::from_iter(self.rng.bool().then(|| self.plain_call(contract, 0)));
        let withholds_access_list = self.rng.one_in(3);
        for accounts in (0..12).rev() {
            let payee = |nth| (unused_account(nth), 0);
            let (withdrawals, transactions) =
                ((0..accounts).map(payee).collect(), transactions.clone());
            case.blocks.push(Block {
                transactions,
                withdrawals,
                withholds_access_list,
                ..Block::default()
            });
        }
    }
}
