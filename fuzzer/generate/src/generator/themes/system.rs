//! System contracts with other code and storage than mainnet's, and the requests that come of them.

use crate::generator::code::{call_of, op};
use crate::generator::data::word;
use crate::generator::operands::read;
use crate::generator::{CodeRole, Generator};
use alloy_primitives::U256;
use dissent_chain::case::SystemContract::*;
use dissent_chain::case::{
    Account, AccountRef, Block, Calldata, Code, Copies, Expr, Program, Statement, SystemContract,
    Transaction,
};
use dissent_chain::opcode::*;
use dissent_chain::{Case, ChainRules, Eip};
use dissent_seal::system::{DEPOSIT_EVENT, DEPOSIT_FIELD_SIZES};
use dissent_seal::system_call::{self, CALL_GAS, INIT_CODE, may_use_accounts};
use dissent_util::RngExt;

impl Generator<'_> {
    fn request_contracts(&self) -> Vec<SystemContract> {
        let of_builders =
            self.fork.has(Eip::BuilderRequests).then_some([BuilderDeposits, BuilderExits]);
        [Withdrawals, Consolidations, Deposits]
            .into_iter()
            .chain(of_builders.into_iter().flatten())
            .collect()
    }

    /// The code shows what a system call gives it. Transactions then read what that left warm or behind.
    pub(super) fn system_contracts(&mut self, case: &mut Case) {
        let contracts = [vec![BeaconRoots, History], self.request_contracts()].concat();
        let contract = self.rng.of(&contracts);
        let at = AccountRef::System(contract);
        self.address_pool.extend([at.clone(), AccountRef::System(Caller)]);
        let mut program = Vec::new();
        for _ in 0..self.rng.usize(1..5) {
            program.push(self.op_among(&[
                CALLER,
                ORIGIN,
                CALLVALUE,
                CALLDATASIZE,
                CALLDATALOAD,
                NUMBER,
                COINBASE,
                SLOAD,
                SSTORE,
                TLOAD,
                TSTORE,
                LOG0 + 1,
            ]));
        }
        let mut shared = Vec::new();
        program.extend(if may_use_accounts(contract, case.schedule.first) && self.rng.bool() {
            shared.extend([at.clone(), AccountRef::Vacant(0)]);
            self.with_callee(case, contract, &mut shared)
        } else {
            self.gas_of_system_call()
        });
        program.extend([
            op(SSTORE, [read(CALLDATASIZE), Expr::Digest]),
            op(MSTORE, [0.into(), Expr::Digest]),
        ]);
        program.push(self.op_among(&[RETURN, RETURN, RETURN, RETURN, STOP, STOP, REVERT, INVALID]));
        if self.rng.one_in(16) {
            program.clear();
        }
        let code = Code::Program(self.push_program(case, program));
        case.accounts.push(self.account(at.clone(), code));
        let reader = self.program(CodeRole::Runtime);
        self.add_contract(case, reader);
        let mut transactions: Vec<_> =
            (0..self.rng.usize(..4)).map(|_| self.transaction()).collect();
        transactions.push(self.plain_call(at, 1));
        self.spread(case, transactions);
        if !shared.is_empty() {
            case.blocks.iter_mut().for_each(|block| self.pay(block, &shared));
        }
    }

    /// From EIP-8037 the call has a reservoir, of 16 new slots.
    fn gas_of_system_call(&mut self) -> Program {
        let fills = self.fork.has(Eip::StateGas) && self.rng.one_in(8);
        let write = op(SSTORE, [Expr::Counter, read(NUMBER)]);
        let writes = fills.then(|| Statement::Repeat(self.rng.u16(14..=18), vec![write]));
        writes.into_iter().chain((fills || self.rng.one_in(16)).then(|| op(GAS, []))).collect()
    }

    /// Code that uses the `shared` accounts. If the contract can have a callee, that joins them.
    fn with_callee(
        &mut self,
        case: &mut Case,
        contract: SystemContract,
        shared: &mut Vec<AccountRef>,
    ) -> Program {
        let mut callees = vec![AccountRef::Vacant(0)];
        if let Some(callee) = self.rng.choice(Vec::from_iter(system_call::callees(contract))) {
            let mut own = self.beyond_own_storage(shared, &callees);
            own.extend(self.rng.bool().then(|| op(SSTORE, [8.into(), Expr::Digest])));
            let code = Code::Program(self.push_program(case, own));
            case.accounts.push(self.account(callee.clone(), code));
            shared.push(callee.clone());
            callees.push(callee);
        }
        self.beyond_own_storage(shared, &callees)
    }

    /// With withdrawals, and at times with the fees.
    fn pay(&mut self, block: &mut Block, accounts: &[AccountRef]) {
        let withdrawals =
            (0..self.rng.usize(..=4)).map(|_| (self.rng.of(accounts), self.rng.u64(..3)));
        block.withdrawals.extend(withdrawals);
        if self.rng.one_in(4) {
            block.coinbase = self.rng.of(accounts);
        }
    }

    /// What shows the order of a block's fees, withdrawals and system calls, and what they share.
    fn beyond_own_storage(&mut self, shared: &[AccountRef], callees: &[AccountRef]) -> Program {
        let mut program = Vec::new();
        for _ in 0..self.rng.usize(1..=4) {
            let wei = self.rng.of(&[0.into(), 1.into(), read(SELFBALANCE)]);
            let statement = match self.rng.u8(..6) {
                0 => op(SELFBALANCE, []),
                1 => op(self.rng.of(&[BALANCE, EXTCODEHASH]), [Expr::Address(self.rng.of(shared))]),
                2 => {
                    op(SSTORE, [7.into(), Expr::Op(ISZERO, vec![Expr::Op(SLOAD, vec![7.into()])])])
                }
                3 => {
                    program.push(Statement::Write(0, INIT_CODE.into()));
                    op(CREATE, [wei, 0.into(), (INIT_CODE.len() as u64).into()])
                }
                _ => op(CALL, [CALL_GAS.into(), Expr::Address(self.rng.of(callees)), wei]),
            };
            program.push(statement);
        }
        program
    }

    /// EIP-6110. The deposit contract, and one at another address, log whatever they are given.
    pub(super) fn deposit_logs(&mut self, case: &mut Case) {
        let topic = Expr::Const(DEPOSIT_EVENT.into());
        let mut program = vec![op(CALLDATACOPY, [0.into(), 0.into(), read(CALLDATASIZE)])];
        for _ in 0..self.rng.usize(1..=2) {
            let other = Expr::Const(self.word());
            let topics = self.rng.of(&[vec![], vec![other.clone()], vec![other, topic.clone()]]);
            let topics = if self.rng.one_in(3) { topics } else { vec![topic.clone()] };
            let opcode = LOG0 + topics.len() as u8;
            let operands = [0.into(), read(CALLDATASIZE)].into_iter().chain(topics).collect();
            program.push(Statement::Op(opcode, operands));
        }
        program.extend(self.exit());
        let decoy = self.add_contract(case, program);
        let mut loggers = vec![AccountRef::System(Deposits), AccountRef::System(Deposits)];
        if case.rules.deposit_contract != ChainRules::MAINNET.deposit_contract {
            loggers.push(AccountRef::Literal(ChainRules::MAINNET.deposit_contract));
        }
        case.accounts
            .extend(loggers[1..].iter().map(|at| self.account(at.clone(), Code::Program(0))));
        loggers.push(decoy);
        let transactions = (0..self.rng.usize(1..=4)).map(|_| {
            let event = self.deposit_event();
            let data = if self.rng.one_in(6) { self.corrupt(&event) } else { event };
            Transaction::call(
                0,
                Some(self.rng.of(&loggers)),
                Calldata::Bytes(data.into()),
                self.scaled(200_000),
            )
        });
        let transactions = transactions.collect();
        self.spread(case, transactions);
    }

    /// Five byte strings, as the ABI lays them out.
    fn deposit_event(&mut self) -> Vec<u8> {
        let (mut offsets, mut fields) = (Vec::new(), Vec::new());
        for size in DEPOSIT_FIELD_SIZES {
            offsets.extend(word(5 * 32 + fields.len()));
            fields.extend([word(size), self.rng.bytes(size)].concat());
            fields.resize(fields.len().next_multiple_of(32), 0);
        }
        [offsets, fields].concat()
    }

    /// More requests than a block takes from a queue, at a fee that has risen or not.
    pub(super) fn request_queues(&mut self, case: &mut Case) {
        let mut transactions = Vec::new();
        for contract in self.request_contracts() {
            let ((input, value), at) = (self.input_for(contract), AccountRef::System(contract));
            if contract != Deposits && self.rng.one_in(3) {
                // Slot 0 holds the excess that sets the fee, or a mark that the fork has not come yet.
                let storage =
                    vec![(U256::ZERO, self.rng.of(&[U256::ONE, U256::from(40), U256::MAX]))];
                case.accounts.push(Account { storage, ..self.account(at.clone(), Code::None) });
            }
            let (most, gas) =
                if contract == BuilderDeposits { (64, 200_000) } else { (16, 400_000) };
            let count = self.rng.of(&[0, 0, 0, 1, 2, most - 2, most - 1, most]);
            let copies = Copies { count, other_senders: 1 };
            let request = Transaction {
                value,
                copies,
                ..Transaction::call(0, Some(at), Calldata::Bytes(input.into()), self.scaled(gas))
            };
            transactions.extend((!self.rng.one_in(3)).then_some(request));
        }
        let fee =
            call_of(STATICCALL, 100_000.into(), Expr::Address(AccountRef::System(Withdrawals)), 0);
        let program = vec![fee, self.record()];
        let reader = self.add_contract(case, program);
        self.rng.shuffle(&mut transactions);
        self.spread(case, transactions);
        let transactions = vec![self.plain_call(reader, 0)];
        case.blocks.push(Block { transactions, ..self.block() });
    }
}
