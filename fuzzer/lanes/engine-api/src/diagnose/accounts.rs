//! Finds the first transaction after which a node's accounts are not the sealer's, with its `prestateTracer`.

use super::RejectedBlock;
use alloy_primitives::{Address, B256, U256};
use dissent_eth_peer::TxAccount;
use dissent_oracle::Mismatch;
use dissent_process::Wait;
use dissent_seal::system;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;

/// Tracing a block takes as long as running this many.
pub(super) const TRACE: Wait = Wait::Import { blocks: 1_000 };

#[derive(Deserialize)]
pub(super) struct Traced<T> {
    pub(super) result: T,
}

/// Both sides list only what has changed, and a slot that is cleared is missing from `post`.
#[derive(Deserialize)]
struct StateDiff {
    #[serde(default)]
    pre: BTreeMap<Address, ListedAccount>,
    #[serde(default)]
    post: BTreeMap<Address, ListedAccount>,
}

#[derive(Deserialize)]
struct ListedAccount {
    balance: Option<U256>,
    nonce: Option<u64>,
    #[serde(default)]
    storage: BTreeMap<B256, B256>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Field {
    #[strum(to_string = "slot {0:#x}")]
    Slot(U256),
    #[strum(to_string = "the nonce")]
    Nonce,
    #[strum(to_string = "the balance")]
    Balance,
}

type Values = BTreeMap<(Field, Address), U256>;

/// Gives that transaction's index.
pub(super) fn explain(rejected: &RejectedBlock, mismatch: &mut Mismatch) -> Option<usize> {
    let tracer = json!({ "tracer": "prestateTracer", "tracerConfig": { "diffMode": true } });
    let rpc = rejected.node.tested.rpc.with_wait(TRACE);
    let diffs: Vec<Traced<StateDiff>> =
        rpc.call("debug_traceBlock", json!([rejected.raw.encode(), tracer])).ok()?;
    let mut so_far = Values::new();
    for (index, (Traced { result: diff }, used)) in diffs.iter().zip(&rejected.used).enumerate() {
        let (shown, expected) = (changes(diff), values(used));
        let before = |key: &(Field, Address)| {
            so_far.get(key).copied().unwrap_or_else(|| at_parent(rejected, *key))
        };
        // The opening system calls have changed their own slots, and a destroyed account has no values.
        let is_compared = |&&(_, address): &&(Field, Address)| {
            !system::OPENING.map(system::address).contains(&address)
                && used.get(&address).is_none_or(|it| !it.is_destroyed)
        };
        let after = |values: &Values, key| values.get(key).copied().unwrap_or_else(|| before(key));
        // Every transaction raises a nonce, so a trace without that shows a fault of the tracer.
        // If that transaction is the one to differ, the next would get the blame.
        shown.keys().find(|(field, _)| *field == Field::Nonce)?;
        let mut keys = shown.keys().merge(expected.keys()).filter(is_compared);
        if let Some(key @ (field, address)) =
            keys.find(|key| after(&shown, key) != after(&expected, key))
        {
            mismatch.place += &format!(", transaction {index}, in {field} of {address}");
            mismatch.location.transaction = Some(index);
            rejected.add_lines(
                mismatch,
                [&shown, &expected].map(|it| format!("{field} becomes {:#x}", after(it, key))),
            );
            return Some(index);
        }
        so_far.extend(expected);
        for (address, _) in used.iter().filter(|(_, account)| account.is_destroyed) {
            so_far
                .iter_mut()
                .filter(|((_, own), _)| own == address)
                .for_each(|(_, it)| *it = U256::ZERO);
        }
    }
    if diffs.len() == rejected.used.len() {
        let changed = rejected.after.clone();
        let with_storage =
            changed.iter().flat_map(|it| &it.effects.changed).filter(|it| !it.1.is_empty());
        let own = with_storage.filter(|it| !system::CALLED.map(system::address).contains(&it.0));
        let listed = own
            .take(8)
            .map(|(address, slots)| format!("{} slots of {address}", slots.len()))
            .join(", ");
        mismatch.place += ", although each transaction leaves the same accounts in its own trace";
        mismatch.place +=
            &if listed.is_empty() { listed } else { format!(". The block changes {listed}") };
    }
    None
}

fn changes(StateDiff { pre, post }: &StateDiff) -> Values {
    let mut values = Values::new();
    for (&address, account) in post {
        let cleared = pre
            .get(&address)
            .into_iter()
            .flat_map(|it| it.storage.keys())
            .map(|slot| (slot, &B256::ZERO));
        let slots = cleared
            .chain(&account.storage)
            .map(|(&slot, &value)| (Field::Slot(slot.into()), value.into()));
        let nonce = account.nonce.map(|nonce| (Field::Nonce, U256::from(nonce)));
        let all = slots.chain(nonce).chain(account.balance.map(|it| (Field::Balance, it)));
        values.extend(all.map(|(field, value)| ((field, address), value)));
    }
    values
}

fn values(used: &BTreeMap<Address, TxAccount>) -> Values {
    let of_account = |(&address, account): (&Address, &TxAccount)| {
        let slots = account.storage.iter().map(|(&slot, &value)| (Field::Slot(slot), value));
        let all = slots
            .chain([(Field::Nonce, U256::from(account.nonce)), (Field::Balance, account.balance)]);
        all.map(|(field, value)| ((field, address), value)).collect_vec()
    };
    used.iter().flat_map(of_account).collect()
}

fn at_parent(rejected: &RejectedBlock, (field, address): (Field, Address)) -> U256 {
    let slots = if let Field::Slot(slot) = field { vec![slot] } else { Vec::new() };
    let account = rejected.state.account(address, &slots).unwrap_or_default();
    match field {
        Field::Slot(slot) => account.storage.get(&slot).copied().unwrap_or_default(),
        Field::Nonce => U256::from(account.nonce),
        Field::Balance => account.balance,
    }
}
