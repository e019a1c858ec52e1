//! The two kinds of gas (EIP-8037): what a transaction pays for new state and gets back, and what it
//! takes of its block.

use crate::generator::Generator;
use crate::generator::code::{FAILS_ON_NO_INPUT, burn, call_of, op};
use crate::generator::operands::read;
use alloy_primitives::U256;
use dissent_chain::Case;
use dissent_chain::case::{
    AccountRef, Authorization, Block, Calldata, Code, Expr, Gas, Limit, Program, Statement,
    Transaction, TxKind,
};
use dissent_chain::opcode::*;
use dissent_seal::MAX_EXECUTION_GAS;
use dissent_util::RngExt;

impl Generator<'_> {
    /// Frames that make state, undo their own or their callers', and end in every way. GAS shows how
    /// much came of the reservoir, and to which of the two a refund went.
    pub(super) fn reservoirs(&mut self, case: &mut Case) {
        let size = self.rng.of(&[0, 1, 1, 32, 100]);
        let init = [vec![op(RETURN, [0.into(), size.into()])], self.any_ending()];
        let init = init.map(|ending| {
            let keep = self.rng.one_in(4).then(|| self.rng.u64(120..400));
            let program =
                [self.state_changes(0, None), Vec::from_iter(keep.map(burn_down_to)), ending]
                    .concat();
            self.push_program(case, program)
        });
        let levels = self.rng.u8(1..=3);
        for level in 0..levels {
            let init = self.rng.of(&init);
            let mut program = self.state_changes(level, Some(init));
            program.push(op(LOG0 + 1, [0.into(), 0.into(), Expr::Digest]));
            program.extend(self.any_ending());
            self.add_contract(case, program);
        }
        let transactions = (0..self.rng.usize(2..=5)).map(|_| {
            let gas = match self.rng.u8(..4) {
                0 => self.gas_up_to_step(4_000_000),
                1 => Gas::Spare(4_000_000),
                _ => Gas::Reservoir(self.state_charges()),
            };
            Transaction { gas, ..self.plain_call(AccountRef::Contract(levels - 1), 0) }
        });
        let transactions = transactions.collect();
        self.spread(case, transactions);
    }

    fn state_changes(&mut self, level: u8, init: Option<u8>) -> Program {
        let mut program = Vec::new();
        for _ in 0..self.rng.usize(usize::from(init.is_some())..=4) {
            let vacant = Expr::Address(AccountRef::Vacant(self.rng.u8(..AccountRef::VACANT)));
            let wei = self.rng.of(&[1.into(), 1.into(), 0.into(), Expr::Const(U256::MAX)]);
            if self.rng.one_in(40) {
                program.push(burn_down_to(200 + self.scarce_gas().min(30_000)));
            }
            match (self.rng.u8(..8), init) {
                (0..3, _) if level > 0 => {
                    let gas =
                        [read(GAS), 1_000_000.into(), (self.opening_charges() + 13_000).into()];
                    let callee = Expr::Address(AccountRef::Contract(self.rng.u8(..level)));
                    let opcode = self.rng.of(&[DELEGATECALL, DELEGATECALL, CALLCODE, CALL]);
                    program.push(call_of(opcode, self.rng.of(&gas), callee, 0));
                }
                (3, _) => program.push(op(CALL, [0.into(), vacant, wei])),
                (4, Some(init)) => program.extend([
                    Statement::Embed(0, init),
                    op(self.rng.of(&[CREATE, CREATE2]), [wei, 0.into(), Expr::SizeOf(init)]),
                ]),
                _ => {
                    let slot = self.rng.of(&[0, 7, 7, 8]);
                    program.push(op(SSTORE, [slot.into(), self.rng.of(&[0, 0, 1, 2]).into()]));
                }
            }
            program.push(op(GAS, []));
        }
        program
    }

    fn any_ending(&mut self) -> Program {
        vec![self.op_among(&[STOP, STOP, STOP, STOP, REVERT, REVERT, INVALID, SELFDESTRUCT])]
    }

    /// Transactions that get about what they pay before their first step (EIP-2780): for a new
    /// recipient, for a delegation, or for authorizations.
    pub(super) fn opening_gas(&mut self, case: &mut Case) {
        let ending = self.any_ending();
        let contract = self.add_contract(case, ending);
        for authority in [1, AccountRef::SENDERS] {
            if self.rng.one_in(3) {
                let code = Code::Delegation(self.target());
                let mut account = self.account(AccountRef::Sender(authority), code);
                account.balance = U256::ONE << 100;
                case.accounts.push(account);
            }
        }
        let transactions = (0..self.rng.usize(8..=20)).map(|nth| {
            let (sender, new) = (self.rng.u8(..2), AccountRef::Sender(16 + nth as u8));
            let to = [
                AccountRef::Sender(sender),
                AccountRef::Sender(1),
                contract.clone(),
                new,
                self.non_contract(),
            ];
            let to = (!self.rng.one_in(6)).then(|| self.rng.of(&to));
            let authorizations = (0..self.rng.of(&[0, 0, 1, 1, 2, 3])).map(|_| Authorization {
                authority: self.rng.of(&[0, 1, AccountRef::SENDERS, 16 + nth as u8]),
                ..self.authorization()
            });
            let kind = TxKind::SetCode(authorizations.collect());
            let gas = match self.rng.u8(..6) {
                0 => Gas::Reservoir(self.state_charges()),
                1 => Gas::Spare(self.budget()),
                _ => Gas::Spare(self.opening_charges()),
            };
            let data =
                Calldata::Fill(self.rng.of(&[STOP, STOP, INVALID]), self.rng.of(&[0, 0, 0, 1]));
            let value = U256::from(self.rng.bool());
            Transaction { kind, gas, value, ..Transaction::call(sender, to, data, 0) }
        });
        let transactions = transactions.collect();
        self.spread(case, transactions);
    }

    /// Blocks that fill with one kind of gas or the other, or with gas that is refunded (EIP-7778), and
    /// transactions that ask for all that is left.
    pub(super) fn block_gas(&mut self, case: &mut Case) {
        case.fees.gas_limit =
            self.rng.of(&[2_000_000, 5_000_000, 17_000_000, 18_000_000, 40_000_000]);
        let slot = Expr::Op(ADD, vec![Expr::Counter, read(CALLVALUE)]);
        let writes =
            |value: u64| Statement::Repeat(4, vec![op(SSTORE, [slot.clone(), value.into()])]);
        let work =
            [vec![writes(1)], vec![writes(0)], vec![writes(1), writes(0)], vec![burn(400_000)]];
        let contracts = work.map(|program| self.add_contract(case, program));
        for _ in 0..self.rng.usize(1..=3) {
            let transactions = (0..self.rng.usize(2..=6)).map(|nth| {
                let (to, size) = (self.rng.of(&contracts), self.rng.of(&[0, 0, 0, 3_000]));
                let aims = nth > 0 && self.rng.bool();
                Transaction {
                    aim: aims.then(|| (Limit::BlockGas, self.rng.of(&[-1, 0, 0, 1]))),
                    value: U256::from(4 * self.rng.u8(..3)),
                    ..self.call_with_gas(to, size, 80_000)
                }
            });
            let transactions = transactions.collect();
            case.blocks.push(Block { transactions, ..self.block() });
        }
        if case.fees.gas_limit > MAX_EXECUTION_GAS && self.rng.bool() {
            let transactions = self.room_for_the_cap(contracts[0].clone()).into();
            case.blocks.push(Block { transactions, ..self.block() });
        }
    }

    /// A transaction with a reservoir needs only the cap of its block's execution gas. The one before it
    /// uses all its gas, and leaves about that.
    fn room_for_the_cap(&mut self, to: AccountRef) -> [Transaction; 2] {
        let aim = Some((Limit::BlockGasBeyondCap, self.rng.i8(-1..=1)));
        [
            Transaction { aim, ..self.plain_call(FAILS_ON_NO_INPUT, 0) },
            Transaction { gas: Gas::Reservoir(self.state_charges()), ..self.plain_call(to, 0) },
        ]
    }
}

/// Leaves `gas` of execution gas, less some 200 for itself, and the reservoir as it is. A call can take
/// only 63/64 at a time.
fn burn_down_to(gas: u64) -> Statement {
    let floor = Expr::from(gas);
    let burn = burn(Expr::Op(SUB, vec![read(GAS), floor.clone()]));
    Statement::Repeat(3, vec![Statement::If(Expr::Op(GT, vec![read(GAS), floor]), vec![burn])])
}
