//! A scenario's accounts and contracts, and what it expects of them in the end.

use super::file::ScenarioFile;
use super::names::{Compiled, Names, Text};
use crate::case::assembly::opcode_named;
use alloy_primitives::{Address, U256};
use dissent_chain::Case;
use dissent_chain::case::{Account, AccountRef, Code, Statement};
use dissent_seal::{AddressBook, Linker};

/// The last sender appends to the list.
const ACCOUNTS: u8 = AccountRef::SENDERS - 1;

pub(super) fn declare(file: &ScenarioFile, names: &mut Names, case: &mut Case) -> Compiled<()> {
    let accounts = (0..ACCOUNTS).map(AccountRef::Sender).collect();
    name_all(file.accounts.keys(), "accounts", accounts, names, case)?;
    let contracts = (0..AccountRef::CONTRACTS).map(AccountRef::Contract).collect();
    name_all(file.contracts.keys(), "contracts", contracts, names, case)?;
    for (name, account) in &file.accounts {
        if let Some(balance) = &account.balance {
            let (at, balance) = (names.target(name)?.0, names.number(balance)?);
            let (code, storage) = (Code::None, Vec::new());
            case.accounts.push(Account { at, nonce: 0, balance, code, storage });
        }
    }
    for (name, contract) in &file.contracts {
        let (at, balance) = (names.target(name)?.0, names.number_or_zero(&contract.balance)?);
        let storage = names.storage(&contract.storage)?;
        let code = Code::Program(case.programs.len() as u8);
        case.accounts.push(Account { at, nonce: 1, balance, code, storage });
        case.programs.push(vec![Statement::Raw(names.code(&contract.code)?)]);
    }
    Ok(())
}

fn name_all<'a>(
    declared: impl Iterator<Item = &'a Text>,
    what: &str,
    targets: Vec<AccountRef>,
    names: &mut Names,
    case: &Case,
) -> Compiled<()> {
    let (linker, most) = (Linker::new(case, AddressBook::standard()), targets.len());
    for (nth, name) in declared.enumerate() {
        let word = name.get_ref();
        let Some(target) = targets.get(nth) else {
            let problem = format!("a scenario has at most {most} {what}; take one out");
            return names.error_at(name, problem);
        };
        let is_taken = names.targets.contains_key(word) || opcode_named(word).is_some();
        if is_taken || !word.starts_with(char::is_alphabetic) {
            let problem = "is taken, is an opcode, or does not begin with a letter; rename it";
            return names.error_at(name, format!("{word:?} {problem}"));
        }
        names.addresses.insert(word.clone(), linker.address(target));
        names.targets.insert(word.clone(), target.clone());
    }
    Ok(())
}

pub(super) fn expectations(file: &ScenarioFile, names: &Names) -> Compiled<Vec<ExpectedValue>> {
    let mut expected = Vec::new();
    for (name, account) in &file.expect {
        let address = names.target(name)?.1;
        let slots = names.storage(&account.storage)?.into_iter().map(|(slot, _)| Some(slot));
        let balance = account.balance.iter().map(|balance| (None, balance));
        for (slot, value) in slots.zip(account.storage.values()).chain(balance) {
            let (line, value) = (names.source.line(value), names.number(value)?);
            expected.push(ExpectedValue { line, address, slot, value });
        }
    }
    Ok(expected)
}

/// One value of the state at the end of the winning chain.
#[derive(Clone, Debug)]
pub(super) struct ExpectedValue {
    pub(super) line: usize,
    pub(super) address: Address,
    /// Without one, the balance.
    pub(super) slot: Option<U256>,
    pub(super) value: U256,
}
