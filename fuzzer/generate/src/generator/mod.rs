//! Makes cases, and the parts that mutators add to them.
//!
//! Two things make distant parts of a case meet. A small *pool* of accounts is named again and
//! again, and a [`Swarm`] switches most features off, so that the rest come up often.

mod code;
mod conflicts;
mod curves;
mod exact_gas;
mod inputs;
pub(crate) mod operands;
mod swarm;
mod targets;
mod transaction;

use crate::RngExt;
use alloy_primitives::U256;
use dissent_chain::case::{Account, AccountRef, Block, Code, ForgeryChoice, GenesisFees, Program};
use dissent_chain::{Case, Fork, ForkSchedule};
use dissent_seal::forgery::FORGERIES;
use dissent_seal::{SENDER_BALANCE, TRANSITION_TIME};
use fastrand::Rng;
use swarm::{Feature, Swarm};

/// A new case that ends in `fork`.
pub fn case(fork: Fork, rng: &mut Rng) -> Case {
    Generator::new(fork, rng).case()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CodeRole {
    Runtime,
    /// Returns code to deploy.
    Init,
}

pub(crate) struct Generator<'a> {
    pub rng: &'a mut Rng,
    fork: Fork,
    swarm: Swarm,
    address_pool: Vec<AccountRef>,
    /// The programs that the code being written can embed.
    programs: u8,
    /// Those of them that are init code.
    init_programs: Vec<u8>,
    /// Calls mostly go to contracts below this one, since recursion burns time and shows little.
    contracts: u8,
}

impl<'a> Generator<'a> {
    fn new(fork: Fork, rng: &'a mut Rng) -> Self {
        let swarm = Swarm::new(rng);
        Self {
            rng,
            fork,
            swarm,
            address_pool: Vec::new(),
            programs: 0,
            init_programs: Vec::new(),
            contracts: 0,
        }
    }

    /// For adding to a case, at a place that sees all of it.
    pub(crate) fn for_case(case: &mut Case, rng: &'a mut Rng) -> Self {
        let programs = case.programs.len();
        Self::within(case, programs, rng)
    }

    /// For adding to a case, at a place that sees the first `programs` programs.
    pub(crate) fn within(case: &mut Case, programs: usize, rng: &'a mut Rng) -> Self {
        let mut generator = Self::new(case.schedule.last(), rng);
        generator.programs = programs as u8;
        crate::walk::targets(case, &mut |target| generator.address_pool.push(target.clone()));
        let earlier = |account: &&Account| matches!(account.code, Code::Program(program) if usize::from(program) < programs);
        generator.contracts = case.accounts.iter().filter(earlier).count() as u8;
        generator
    }

    fn case(mut self) -> Case {
        let mut case = Case { fees: self.fees(), ..Case::empty(self.schedule()) };
        let conflicts = self.swarm.has(Feature::Conflicts);
        let contracts = self.rng.u8(1..=if conflicts { 2 } else { 5 });
        self.address_pool = (0..self.rng.usize(1..=3)).map(|_| self.non_contract()).collect();
        if self.swarm.has(Feature::Create) {
            for _ in 0..self.rng.usize(1..=2) {
                self.add_program(&mut case, CodeRole::Runtime);
                self.add_program(&mut case, CodeRole::Init);
            }
        }
        for index in 0..contracts {
            // It may name itself.
            self.address_pool.push(AccountRef::Contract(index));
            let program = self.program(CodeRole::Runtime);
            self.add_contract(&mut case, program);
        }
        let mut transactions = match (conflicts, self.swarm.has(Feature::ExactGas)) {
            (true, _) => self.conflict(&mut case),
            (false, true) => self.exact_gas(&mut case),
            (false, false) => Vec::new(),
        };
        if self.swarm.has(Feature::OddAccounts) {
            case.accounts.extend((0..self.rng.usize(1..=2)).map(|_| self.odd_account()));
        }
        for _ in transactions.len()..self.rng.usize(5..=15) {
            let tx = self.transaction();
            transactions.insert(self.rng.usize(..=transactions.len()), tx);
        }
        let blocks = self.rng.of(&[1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4]);
        case.blocks = (0..blocks).map(|_| self.block()).collect();
        for block in case.blocks.iter_mut().skip(1).rev() {
            block.transactions =
                transactions.split_off(self.rng.usize(transactions.len() / 3..=transactions.len()));
        }
        case.blocks[0].transactions = transactions;
        if self.rng.one_in(150) {
            self.add_forgery(&mut case);
        }
        case
    }

    /// Forges one block. Its honest original often follows, and meets whatever the forged one left behind.
    pub(crate) fn add_forgery(&mut self, case: &mut Case) -> Option<()> {
        let at = self.rng.index(case.blocks.len())?;
        if self.rng.bool() {
            let honest = Block { skip: 0, extends_invalid: false, ..case.blocks[at].clone() };
            case.blocks.insert(at + 1, honest);
        }
        case.blocks[at].forgery = Some(forge(self.fork, self.rng));
        Some(())
    }

    pub(crate) fn add_program(&mut self, case: &mut Case, role: CodeRole) -> u8 {
        let program = self.program(role);
        self.init_programs.extend((role == CodeRole::Init).then_some(self.programs));
        self.push_program(case, program)
    }

    fn push_program(&mut self, case: &mut Case, program: Program) -> u8 {
        case.programs.push(program);
        self.programs += 1;
        self.programs - 1
    }

    fn add_contract(&mut self, case: &mut Case, program: Program) -> AccountRef {
        let (at, program) =
            (AccountRef::Contract(self.contracts), self.push_program(case, program));
        case.accounts.push(self.account(at.clone(), Code::Program(program)));
        self.contracts += 1;
        at
    }

    fn schedule(&mut self) -> ForkSchedule {
        match self.fork.previous() {
            Some(first) if self.fork.activates_by_time() && self.rng.one_in(24) => {
                ForkSchedule { first, upgrades: vec![(self.fork, TRANSITION_TIME)] }
            }
            _ => ForkSchedule::fixed(self.fork),
        }
    }

    pub(crate) fn fees(&mut self) -> GenesisFees {
        if !self.rng.one_in(4) {
            return GenesisFees::default();
        }
        GenesisFees {
            gas_limit: self.rng.of(&[3_000_000, 30_000_000, 60_000_000, 1 << 40]),
            base_fee: self.rng.of(&[0, 1, 7, 8, 17, 1_000, 1_000_000_000, 1 << 44]),
            excess_blob_gas: self.rng.of(&[0, 1, 3, 6, 7, 40, 200, 900]) << 17,
        }
    }

    pub(crate) fn account(&mut self, at: AccountRef, code: Code) -> Account {
        let nonce = if self.rng.one_in(24) { self.odd_nonce() } else { 1 };
        let balance = if self.rng.one_in(4) { self.amount() } else { U256::from(1u64 << 60) };
        let storage = (0..self.rng.usize(..3))
            .map(|_| (self.slot(), U256::from(self.rng.u8(1..3))))
            .collect();
        Account { at, nonce, balance, code, storage }
    }

    /// An account of any shape, at any address that the case may name.
    pub(crate) fn odd_account(&mut self) -> Account {
        let at = match self.rng.u8(..4) {
            0 => self.created(),
            1 => self.non_contract(),
            _ => self.target(),
        };
        self.address_pool.push(at.clone());
        let code = match self.rng.u8(..6) {
            0 => Code::Program(self.any_program()),
            1 if self.fork >= Fork::Prague => Code::Delegation(self.target()),
            _ => Code::None,
        };
        let mut account = self.account(at, code);
        account.nonce = if self.rng.bool() { 0 } else { self.odd_nonce() };
        if matches!(account.at, AccountRef::Sender(_)) && !self.rng.one_in(4) {
            account.balance = SENDER_BALANCE;
        }
        account
    }

    pub(crate) fn odd_nonce(&mut self) -> u64 {
        self.rng.of(&[
            0,
            1,
            2,
            0x7f,
            0x80,
            0xff,
            0xffff_ffff,
            1 << 53,
            1 << 63,
            u64::MAX - 2,
            u64::MAX - 1,
            u64::MAX,
        ])
    }

    /// A block with no transactions yet.
    pub(crate) fn block(&mut self) -> Block {
        let withdrawals =
            if self.swarm.has(Feature::Withdrawals) { self.rng.usize(..3) } else { 0 };
        Block {
            skip: u8::from(self.rng.one_in(10)),
            extends_invalid: self.rng.one_in(6),
            keeps_rejected: self.rng.one_in(3),
            forgery: None,
            coinbase: if self.rng.one_in(4) { self.target() } else { AccountRef::Coinbase },
            // The beacon roots contract keeps a ring of 8,191 timestamps.
            delay: if self.rng.one_in(8) { self.rng.of(&[1, 11, 24, 8_191, u32::MAX]) } else { 12 },
            gas_limit_drift: if self.rng.one_in(6) { self.rng.of(&[-127, -1, 1, 127]) } else { 0 },
            transactions: Vec::new(),
            withdrawals: (0..withdrawals)
                .map(|_| (self.target(), self.rng.of(&[0, 1, 32_000_000_000, u64::MAX])))
                .collect(),
        }
    }
}

/// Any forgery that the fork has, in any of its variants.
pub fn forge(fork: Fork, rng: &mut Rng) -> ForgeryChoice {
    let usable = FORGERIES.iter().filter(|forgery| forgery.since <= fork.max(Fork::Paris));
    let usable: Vec<_> = usable.flat_map(|it| std::iter::repeat_n(it, it.weight)).collect();
    ForgeryChoice { name: rng.of(&usable).name.into(), variant: rng.u16(..) }
}
