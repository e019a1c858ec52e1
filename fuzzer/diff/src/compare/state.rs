//! Finds the first account on which state dumps differ.

use super::difference::{PartialMismatch, sides};
use alloy_primitives::Address;
use dissent_chain::case::SystemContract;
use dissent_chain::{Account, Alloc, ExecuteBlock};
use dissent_oracle::{Cause, Property};
use dissent_seal::system;
use itertools::Itertools;
use std::collections::BTreeSet;

dissent_oracle::properties! {
    ACCOUNT_EXISTS = Property::new("account-exists", "whether {} exists");
    ACCOUNT_CODE = Property::new("account-code", "the code of {}");
    ACCOUNT_NONCE = Property::new("account-nonce", "the nonce of {}");
    ACCOUNT_STORAGE = Property::new("account-storage", "the storage of {}");
    ACCOUNT_BALANCE = Property::new("account-balance", "the balance of {}");
}

pub(crate) const ANY_ACCOUNT: &str = "an account";

type Field = (Property, fn(&Account) -> String);

const FIELDS: [Field; 4] = [
    (ACCOUNT_CODE, |account| format!("code {}", account.code)),
    (ACCOUNT_NONCE, |account| format!("nonce {}", account.nonce)),
    (ACCOUNT_STORAGE, |account| format!("storage {:x?}", account.storage)),
    (ACCOUNT_BALANCE, |account| format!("balance {}", account.balance)),
];

pub(crate) fn compare(
    names: &[String],
    dumps: &[Alloc],
    block: Option<&ExecuteBlock>,
) -> Option<PartialMismatch> {
    let addresses: BTreeSet<_> = dumps.iter().flat_map(Alloc::keys).collect();
    let of = |&address: &Address| dumps.iter().map(move |dump| dump.get(&address));
    let address = addresses.into_iter().find(|address| !of(address).all_equal())?;
    let at_account = |cause: Cause, sides| PartialMismatch {
        detail: Some(format!("account {address:#x}")),
        ..PartialMismatch::new(cause, sides)
    };
    if of(address).any(|account| account.is_none()) {
        let message = |account: &Option<&Account>| {
            account.map_or("absent".into(), |account| format!("{account:?}"))
        };
        let sides = sides(names, of(address), message);
        return Some(at_account(ACCOUNT_EXISTS.about(role(address, block)), sides));
    }
    let (property, field) =
        FIELDS.into_iter().find(|(_, field)| !of(address).flatten().map(field).all_equal())?;
    let sides = sides(names, of(address).flatten().map(field), String::clone);
    Some(at_account(property.about(role(address, block)), sides))
}

fn role(address: &Address, block: Option<&ExecuteBlock>) -> &'static str {
    match block {
        None => "an account at genesis",
        Some(_) if SystemContract::ALL.map(system::address).contains(address) => {
            "a system contract"
        }
        Some(_) => ANY_ACCOUNT,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloy_primitives::U256;
    use dissent_chain::BlockEnv;

    fn cause(address: Address, other: Option<Account>) -> Option<String> {
        let block = ExecuteBlock {
            env: BlockEnv::bare(Default::default()).into(),
            transactions: Vec::new(),
        };
        let dumps = [Some(Account::default()), other]
            .map(|it| Alloc::from_iter(it.map(|it| (address, it))));
        Some(compare(&["a".into(), "b".into()], &dumps, Some(&block))?.cause.key())
    }

    #[test]
    fn the_first_field_that_differs_is_the_cause() {
        let rich = Account { balance: U256::ONE, ..Account::default() };
        let of = |other| cause(Address::ZERO, other);
        assert_eq!(of(Some(Account::default())), None);
        assert_eq!(of(None).unwrap(), "account-exists:an account");
        assert_eq!(of(Some(rich.clone())).unwrap(), "account-balance:an account");
        assert_eq!(of(Some(Account { nonce: 1, ..rich })).unwrap(), "account-nonce:an account");
    }

    #[test]
    fn a_system_contract_is_a_cause_of_its_own() {
        let history = system::address(SystemContract::History);
        assert_eq!(cause(history, None).unwrap(), "account-exists:a system contract");
    }
}
