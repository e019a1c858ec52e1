//! Finds the first account on which state dumps differ.

use crate::difference::{Difference, all_equal, sides};
use crate::properties::*;
use alloy_primitives::Address;
use dissent_chain::case::SystemContract;
use dissent_chain::{Account, Alloc, ExecuteBlock};
use dissent_oracle::{Cause, Property};
use dissent_seal::system;
use std::collections::BTreeSet;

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
) -> Option<Difference> {
    let addresses: BTreeSet<_> = dumps.iter().flat_map(Alloc::keys).collect();
    let of = |address: &Address| {
        dumps.iter().map(|dump| dump.get(address)).collect::<Vec<_>>().into_iter()
    };
    let address = addresses.into_iter().find(|address| !all_equal(of(address)))?;
    let at_account = |cause: Cause, sides| Difference {
        detail: Some(format!("account {address:#x}")),
        ..Difference::new(cause, sides)
    };
    if of(address).any(|account| account.is_none()) {
        let words = |account: &Option<&Account>| {
            account.map_or("absent".into(), |account| format!("{account:?}"))
        };
        return Some(at_account(
            ACCOUNT_EXISTS.about(role(address, block)),
            sides(names, of(address), words),
        ));
    }
    let (property, field) =
        FIELDS.into_iter().find(|(_, field)| !all_equal(of(address).flatten().map(field)))?;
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
