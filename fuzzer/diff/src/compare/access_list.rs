//! Finds the first entry on which block access lists differ.

use super::difference::{PartialMismatch, sides};
use alloy_eips::eip7928::{AccountChanges, BlockAccessIndex};
use dissent_chain::Roots;
use dissent_oracle::{Fact, Property};
use itertools::Itertools;
use std::collections::BTreeSet;

dissent_oracle::properties! {
    BLOCK_ACCESS_LIST = Property::new("block-access-list", "the block access list");
    ACCESS_LIST_ENTRY = Property::new("access-list-entry", "the {} in the block access list");
}

type Field = (&'static str, fn(&AccountChanges) -> String);

macro_rules! by_index {
    ($changes:expr, |$it:ident| $value:expr) => {
        $changes
            .iter()
            .map(|$it| format!("{:#x} at index {}", $value, $it.block_access_index.0))
            .join(", ")
    };
}

const FIELDS: [Field; 5] = [
    ("storage changes", |account| {
        let mut slots = account.storage_changes.iter().map(|slot| {
            format!("slot {:#x}: {}", slot.slot, by_index!(slot.changes, |it| it.new_value))
        });
        slots.join("; ")
    }),
    ("storage reads", |it| it.storage_reads.iter().map(|slot| format!("{slot:#x}")).join(", ")),
    ("balance changes", |account| by_index!(account.balance_changes, |it| it.post_balance)),
    ("nonce changes", |account| by_index!(account.nonce_changes, |it| it.new_nonce)),
    ("code changes", |account| by_index!(account.code_changes, |it| it.new_code())),
];

pub(super) fn compare(
    names: &[String],
    results: &[&Roots],
    transactions: usize,
) -> Option<PartialMismatch> {
    let hashes = || results.iter().map(|roots| roots.access_list_hash());
    let message =
        |hash: &Option<_>| hash.map_or("no list".into(), |it| format!("its hash is {it}"));
    let by_hash =
        || PartialMismatch::new(BLOCK_ACCESS_LIST.cause(), sides(names, hashes(), message));
    if hashes().all_equal() {
        return None;
    }
    let lists = results.iter().map(|roots| roots.access_list.as_ref()?.accounts()).collect_vec();
    let mut difference = first_entry(names, &lists).unwrap_or_else(by_hash);
    // A client that gives only its hash may share that with one that gives its list.
    let list = |hash| {
        let accounts = hashes().zip(&lists).find_map(|it| it.1.clone().filter(|_| it.0 == hash))?;
        Some(without_closing_changes(accounts, transactions as u64))
    };
    if hashes().map(list).all_equal_value().is_ok_and(|list| list.is_some()) {
        difference.facts.insert(Fact::AccessList, Fact::AFTER_TRANSACTIONS.into());
    }
    Some(difference)
}

/// Those are of withdrawals and the closing system calls. A slot that only those change becomes a read.
fn without_closing_changes(mut list: Vec<AccountChanges>, count: u64) -> Vec<AccountChanges> {
    let is_kept = |index: BlockAccessIndex| index.0 != count + 1;
    for account in &mut list {
        account.balance_changes.retain(|it| is_kept(it.block_access_index));
        account.nonce_changes.retain(|it| is_kept(it.block_access_index));
        account.code_changes.retain(|it| is_kept(it.block_access_index));
        for slot in &mut account.storage_changes {
            slot.changes.retain(|it| is_kept(it.block_access_index));
        }
        for read in account.storage_changes.extract_if(.., |slot| slot.changes.is_empty()) {
            let place = account.storage_reads.partition_point(|slot| *slot < read.slot);
            account.storage_reads.insert(place, read.slot);
        }
    }
    list
}

/// Gives nothing unless every client gives its list, and some entry differs.
fn first_entry(names: &[String], lists: &[Option<Vec<AccountChanges>>]) -> Option<PartialMismatch> {
    let lists: Vec<_> = lists.iter().map(Option::as_deref).collect::<Option<_>>()?;
    let addresses: BTreeSet<_> = lists.iter().copied().flatten().map(|it| it.address).collect();
    addresses.into_iter().find_map(|address| {
        let entries = || lists.iter().map(|list| list.iter().find(|it| it.address == address));
        let (subject, sides) = if entries().any(|entry| entry.is_none()) {
            let message =
                |&is_listed: &bool| if is_listed { "listed" } else { "not listed" }.into();
            ("accounts", sides(names, entries().map(|entry| entry.is_some()), message))
        } else {
            let (name, field) =
                FIELDS.into_iter().find(|it| !entries().flatten().map(it.1).all_equal())?;
            let message =
                |text: &String| format!("{name}: {}", if text.is_empty() { "none" } else { text });
            (name, sides(names, entries().flatten().map(field), message))
        };
        let detail = Some(format!("account {address:#x}"));
        Some(PartialMismatch {
            detail,
            ..PartialMismatch::new(ACCESS_LIST_ENTRY.about(subject), sides)
        })
    })
}
