//! Resolves a case's references, and holds its assembled programs.

use crate::{AddressBook, assemble::assemble, system};
use alloy_eips::eip7702::constants::EIP7702_DELEGATION_DESIGNATOR as DELEGATION_PREFIX;
use alloy_primitives::{Address, B256, Bytes, U160, keccak256};
use dissent_chain::case::{self, Code, SystemContract, Target};
use dissent_chain::{Account, Case, Fork};
use std::cell::{Cell, OnceCell};

pub struct Linker<'a> {
    pub case: &'a Case,
    pub book: &'a AddressBook,
    /// Each program's code, and its hash once CREATE2 has needed it.
    programs: Vec<(Bytes, OnceCell<B256>)>,
    uses_deposits: Cell<bool>,
}

impl<'a> Linker<'a> {
    pub fn new(case: &'a Case, book: &'a AddressBook) -> Self {
        let mut linker = Self { case, book, programs: Vec::new(), uses_deposits: Cell::new(false) };
        for program in &case.programs {
            let code = assemble(program, &linker);
            linker.programs.push((code, OnceCell::new()));
        }
        linker
    }

    /// Empty for a program that does not exist, or is not assembled yet.
    pub fn code(&self, program: u8) -> Bytes {
        self.programs.get(usize::from(program)).map(|(code, _)| code.clone()).unwrap_or_default()
    }

    pub fn address(&self, target: &Target) -> Address {
        match target {
            Target::Sender(index) => self.book.sender(*index).address,
            Target::Contract(index) => self.book.contracts[usize::from(index % Target::CONTRACTS)],
            Target::Vacant(index) => self.book.vacant[usize::from(index % Target::VACANT)],
            Target::Coinbase => self.book.coinbase,
            Target::Precompile(number) => U160::from(*number).into(),
            Target::System(contract) => {
                self.uses_deposits.update(|used| used || *contract == SystemContract::Deposits);
                system::address(*contract)
            }
            Target::Created { by, nth } => {
                self.address(by).create(self.first_nonce(by).saturating_add(u64::from(*nth)))
            }
            Target::Created2 { by, salt, init } => {
                let hash = match self.programs.get(usize::from(*init)) {
                    Some((code, hash)) => *hash.get_or_init(|| keccak256(code)),
                    None => alloy_primitives::KECCAK256_EMPTY,
                };
                self.address(by).create2(B256::with_last_byte(*salt), hash)
            }
            Target::Literal(address) => *address,
        }
    }

    fn first_nonce(&self, creator: &Target) -> u64 {
        let listed = self.case.accounts.iter().rfind(|account| account.at == *creator);
        listed.map_or(u64::from(!matches!(creator, Target::Sender(_))), |account| account.nonce)
    }

    pub fn account(&self, account: &case::Account) -> Account {
        let code = match &account.code {
            Code::Program(program) => self.code(*program),
            Code::Delegation(to) if self.case.schedule.first >= Fork::Prague => {
                [&DELEGATION_PREFIX[..], self.address(to).as_slice()].concat().into()
            }
            Code::Delegation(_) | Code::None => Bytes::new(),
        };
        let storage =
            account.storage.iter().copied().filter(|(_, value)| !value.is_zero()).collect();
        Account { nonce: account.nonce, balance: account.balance, code, storage }
    }

    /// The deposit contract costs more to load than most cases cost to run, so it is left out of a
    /// genesis whose case cannot call it.
    pub(crate) fn uses_deposits(&self) -> bool {
        let deposits = Some(Target::System(SystemContract::Deposits));
        self.uses_deposits.get() || self.case.transactions().any(|tx| tx.to == deposits)
    }
}
