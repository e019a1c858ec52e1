//! Finds the first account on which state dumps differ.

use crate::difference::{Difference, all_equal, sides};
use alloy_primitives::Address;
use dissent_chain::case::SystemContract;
use dissent_chain::{Account, Alloc, ExecuteBlock};
use dissent_seal::system;
use std::collections::BTreeSet;

type Field = (&'static str, fn(&Account) -> String);

const FIELDS: [Field; 4] = [
    ("code", |account| account.code.to_string()),
    ("nonce", |account| account.nonce.to_string()),
    ("storage", |account| format!("{:x?}", account.storage)),
    ("balance", |account| account.balance.to_string()),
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
    let at_account = |cause: String, sides| Difference {
        detail: Some(format!("account {address:#x}")),
        ..Difference::new(cause, sides)
    };
    if of(address).any(|account| account.is_none()) {
        let words = |account: &Option<&Account>| {
            account.map_or("absent".into(), |account| format!("{account:?}"))
        };
        return Some(at_account(
            format!("whether {} exists", role(address, block)),
            sides(names, of(address), words),
        ));
    }
    let (name, field) =
        FIELDS.into_iter().find(|(_, field)| !all_equal(of(address).flatten().map(field)))?;
    let sides = sides(names, of(address).flatten().map(field), |value| format!("{name} {value}"));
    Some(at_account(format!("the {name} of {}", role(address, block)), sides))
}

fn role(address: &Address, block: Option<&ExecuteBlock>) -> &'static str {
    match block {
        None => "an account at genesis",
        Some(_) if SystemContract::ALL.map(system::address).contains(address) => {
            "a system contract"
        }
        Some(_) => "an account",
    }
}
