//! The contracts that a chain's first block deploys: one for each table, and the probe, which acts on
//! accounts. Each goes through the entries of its calldata, and logs a digest of all that it has read.

use super::keys::{TABLES, TableAccount};
use crate::sequence::Change;
use alloy_primitives::{Address, Bytes, U256};
use dissent_chain::case::{Calldata, Expr, Program, Statement, Transaction};
use dissent_chain::opcode::*;
use dissent_chain::{Account, Case, Fork, ForkSchedule};
use dissent_eth_node::rich_book;
use dissent_seal::{AddressBook, Linker, deployer};
use std::sync::LazyLock;

pub(super) const SELF_DESTRUCTING: [u8; 2] = [CALLER, SELFDESTRUCT];
/// In place of a slot's value.
const READ: u32 = u32::MAX;
/// The word of memory that holds the offset of the next entry.
const CURSOR: u64 = 32;
const PROBE_BALANCE: U256 = U256::from_limbs([0, 0, 1, 0]);
const DEPLOYMENT_GAS: u64 = 200_000;

/// It deploys everything, and these first.
static RICH: LazyLock<Address> = LazyLock::new(|| rich_book().sender(0).address);

pub(crate) fn probe() -> Address {
    RICH.create(0)
}

pub(crate) fn table(table: u8) -> Address {
    RICH.create(1 + u64::from(table) % TABLES.len() as u64)
}

pub(super) fn deployments(fork: Fork) -> Vec<Transaction> {
    let programs = vec![probe_program(), table_program()];
    let case = Case { programs, ..Case::empty(ForkSchedule::fixed(fork)) };
    let linker = Linker::new(&case, AddressBook::standard());
    let deploy = |program, value| {
        let init = deployer(&Account { code: linker.code(program), ..Account::default() }, fork);
        Transaction {
            value,
            ..Transaction::call(0, None, Calldata::Bytes(init), fork.gas_for_state(DEPLOYMENT_GAS))
        }
    };
    [vec![deploy(0, PROBE_BALANCE)], vec![deploy(1, U256::ZERO); TABLES.len()]].concat()
}

/// Four bytes of the slot, and four of the value.
pub(super) fn slot_entries(slots: &[u32], change: Change) -> Bytes {
    let value = match change {
        Change::Write(value) => value.into(),
        Change::Delete => 0,
        Change::Read => READ,
    };
    slots.iter().flat_map(|slot| [slot.to_be_bytes(), value.to_be_bytes()]).flatten().collect()
}

/// Four bytes of the salt, four of the payment, and the address.
pub(super) fn account_entries(accounts: &[TableAccount], change: Change) -> Bytes {
    let entry = |TableAccount { address, salt }: &TableAccount| {
        let (salt, payment) = match change {
            Change::Write(payment) => (0, u32::from(payment)),
            Change::Delete => (salt.unwrap_or(0), 0),
            Change::Read => (0, 0),
        };
        [&salt.to_be_bytes()[..], &payment.to_be_bytes(), address.as_slice()].concat()
    };
    accounts.iter().flat_map(entry).collect()
}

/// The code of a creation, which does nothing else. A log's last topic is one of four.
pub(super) fn logging_code(count: u16, topic: u8) -> Bytes {
    let few = op(AND, [cursor(), 3.into()]);
    let round = vec![
        run(LOG0 + 3, [0.into(), 0.into(), u64::from(topic).into(), cursor(), few]),
        run(MSTORE, [CURSOR.into(), op(ADD, [cursor(), 1.into()])]),
    ];
    let programs = vec![vec![Statement::Repeat(count, round), run(STOP, [])]];
    let case = Case { programs, ..Case::empty(ForkSchedule::fixed(Fork::FIRST)) };
    Linker::new(&case, AddressBook::standard()).code(0)
}

fn op<const N: usize>(opcode: u8, operands: [Expr; N]) -> Expr {
    Expr::Op(opcode, operands.into())
}

fn run<const N: usize>(opcode: u8, operands: [Expr; N]) -> Statement {
    Statement::Op(opcode, operands.into())
}

fn cursor() -> Expr {
    op(MLOAD, [CURSOR.into()])
}

/// Of the current entry.
fn field(offset: u64, bytes: u64) -> Expr {
    let word = op(CALLDATALOAD, [op(ADD, [cursor(), offset.into()])]);
    op(SHR, [(256 - 8 * bytes).into(), word])
}

/// The log's topics are the size of the calldata and its first four bytes, so filters have some to match.
fn for_each_entry(size: u64, body: Program) -> Program {
    let first = op(SHR, [224.into(), op(CALLDATALOAD, [0.into()])]);
    let end = vec![
        run(MSTORE, [0.into(), Expr::Digest]),
        run(LOG0 + 2, [0.into(), 32.into(), op(CALLDATASIZE, []), first]),
        run(STOP, []),
    ];
    let is_done = op(ISZERO, [op(LT, [cursor(), op(CALLDATASIZE, [])])]);
    let advance = run(MSTORE, [CURSOR.into(), op(ADD, [cursor(), size.into()])]);
    let round = [vec![Statement::If(is_done, end)], body, vec![advance]].concat();
    vec![Statement::Repeat(u16::MAX, round)]
}

fn table_program() -> Program {
    let (slot, value) = (field(0, 4), field(4, 4));
    // An odd value is negated, which fills its word.
    let sign = op(SUB, [1.into(), op(MUL, [2.into(), op(AND, [value.clone(), 1.into()])])]);
    let store = run(SSTORE, [slot.clone(), op(MUL, [value.clone(), sign])]);
    let is_written = op(LT, [value, u64::from(READ).into()]);
    for_each_entry(8, vec![run(SLOAD, [slot]), Statement::If(is_written, vec![store])])
}

fn probe_program() -> Program {
    let (salt, payment, address) = (field(0, 4), field(4, 4), field(8, 20));
    let remove = vec![
        Statement::Write(0, SELF_DESTRUCTING.into()),
        run(CREATE2, [0.into(), 0.into(), 2.into(), salt.clone()]),
    ];
    let pay = run(CALL, [0.into(), address.clone(), payment.clone()]);
    let body = vec![
        run(BALANCE, [address.clone()]),
        run(EXTCODEHASH, [address]),
        Statement::If(payment, vec![pay]),
        Statement::If(salt, remove),
    ];
    for_each_entry(28, body)
}
