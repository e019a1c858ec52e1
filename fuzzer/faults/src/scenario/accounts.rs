//! A scenario's accounts and contracts, and what it expects of them in the end.

use super::file::{File, Text};
use super::names::Names;
use super::{Expected, Mistake};
use crate::assembly::opcode_named;
use alloy_primitives::U256;
use dissent_chain::Case;
use dissent_chain::case::{Account, Code, Statement, Target};
use dissent_seal::{AddressBook, Linker};

/// The last sender appends to the list.
const ACCOUNTS: u8 = Target::SENDERS - 1;

pub(super) fn declare(file: &File, names: &mut Names, case: &mut Case) -> Result<(), Mistake> {
    name_all(file.accounts.keys(), (ACCOUNTS, "accounts"), Target::Sender, names, case)?;
    name_all(
        file.contracts.keys(),
        (Target::CONTRACTS, "contracts"),
        Target::Contract,
        names,
        case,
    )?;
    for (name, account) in &file.accounts {
        if let Some(balance) = &account.balance {
            let (at, balance) = (names.target(name)?.0, names.number(balance)?);
            case.accounts.push(Account {
                at,
                nonce: 0,
                balance,
                code: Code::None,
                storage: Vec::new(),
            });
        }
    }
    for (name, contract) in &file.contracts {
        case.accounts.push(Account {
            at: names.target(name)?.0,
            nonce: 1,
            balance: contract
                .balance
                .as_ref()
                .map_or(Ok(U256::ZERO), |balance| names.number(balance))?,
            code: Code::Program(case.programs.len() as u8),
            storage: names.storage(&contract.storage)?,
        });
        case.programs.push(vec![Statement::Raw(names.code(&contract.code)?)]);
    }
    Ok(())
}

fn name_all<'a>(
    declared: impl Iterator<Item = &'a Text>,
    (most, what): (u8, &str),
    target: fn(u8) -> Target,
    names: &mut Names,
    case: &Case,
) -> Result<(), Mistake> {
    for (nth, name) in (0..).zip(declared) {
        let word = name.get_ref();
        if nth == most {
            return names
                .source
                .mistake(name, format!("a scenario has at most {most} {what}; take one out"));
        }
        if names.targets.contains_key(word)
            || opcode_named(word).is_some()
            || !word.starts_with(char::is_alphabetic)
        {
            return names.source.mistake(
                name,
                format!(
                    "{word:?} is taken, is an opcode, or does not begin with a letter; rename it"
                ),
            );
        }
        names
            .addresses
            .insert(word.clone(), Linker::new(case, AddressBook::standard()).address(&target(nth)));
        names.targets.insert(word.clone(), target(nth));
    }
    Ok(())
}

pub(super) fn expectations(file: &File, names: &Names) -> Result<Vec<Expected>, Mistake> {
    let mut expected = Vec::new();
    for (name, holdings) in &file.expect {
        let address = names.target(name)?.1;
        let slots = names.storage(&holdings.storage)?.into_iter().map(|(slot, _)| Some(slot));
        for (slot, value) in
            slots.zip(holdings.storage.values()).chain(holdings.balance.iter().map(|it| (None, it)))
        {
            expected.push(Expected {
                line: names.source.line(value),
                address,
                slot,
                value: names.number(value)?,
            });
        }
    }
    Ok(expected)
}
