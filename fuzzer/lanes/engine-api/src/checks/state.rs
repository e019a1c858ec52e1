//! Accounts and slots, as a node reads them from its flat state, and as it proves them from its tries.

use super::json::{Difference, difference};
use super::{Duty, Read, Sample};
use crate::chain::BlockRef;
use alloy_primitives::{Address, B256, Bytes, U64, U256, keccak256};
use anyhow::Result;
use dissent_eth_peer::{Trie, World};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) fn accounts(sample: &mut Sample) -> Result<Vec<Read>> {
    let mut reads = Vec::new();
    for (at, executed) in sample.states() {
        for (address, slots) in sample.accounts(at) {
            let name = match sample.rng.u8(..3) {
                0 if at == sample.head() => json!("latest"),
                1 => json!({ "blockHash": at.hash }),
                _ => json!(U64::from(at.height)),
            };
            let own = of_account(address, &slots, &executed.state, (at, name), at == sample.head());
            // The proof comes first, and shows the most.
            reads.extend(own.into_iter().take(if sample.effort.is_broad { usize::MAX } else { 2 }));
        }
    }
    Ok(reads)
}

/// `name` is how the calls name the block.
pub(crate) fn of_account(
    address: Address,
    slots: &[U256],
    state: &World,
    (at, name): (BlockRef, Value),
    is_head: bool,
) -> Vec<Read> {
    let account = state.account(address, slots).unwrap_or_default();
    let value = |slot| account.storage.get(slot).copied().unwrap_or_default();
    let read = |method, expected| Read::new(method, json!([address, name]), expected, at);
    let mut reads = vec![proof(address, slots, state, at, &name)];
    reads.extend(slots.iter().map(|slot| {
        let params = json!([address, B256::from(*slot), name]);
        Read::new("eth_getStorageAt", params, json!(B256::from(value(slot))), at)
    }));
    reads.push(read("eth_getBalance", json!(account.balance)));
    reads.push(read("eth_getTransactionCount", json!(U64::from(account.nonce))));
    reads.push(read("eth_getCode", json!(account.code)));
    let duty = if is_head { Duty::AtOnce } else { Duty::IfKept };
    reads
        .into_iter()
        .map(|read| Read { duty, account: Some((address, slots.into())), ..read })
        .collect()
}

fn proof(address: Address, slots: &[U256], state: &World, at: BlockRef, name: &Value) -> Read {
    let (accounts, account) = (state.trie().clone(), state.account(address, slots));
    let storage = accounts.get(keccak256(address)).map(|it| it.storage.clone()).unwrap_or_default();
    let known = account.clone().unwrap_or_default();
    let values =
        slots.iter().map(|it| json!({ "value": known.storage.get(it).unwrap_or(&U256::ZERO) }));
    let mut expected = json!({
        "balance": known.balance,
        "nonce": U64::from(known.nonce),
        "storageProof": values.collect_vec(),
    });
    // For an absent account, some nodes give zero hashes and others the hashes of nothing, with or without its slots.
    match account {
        Some(_) => {
            (expected["storageHash"], expected["codeHash"]) =
                (json!(storage.root()), json!(keccak256(&known.code)))
        }
        None => drop(expected.as_object_mut().map(|it| it.remove("storageProof"))),
    }
    let keys = slots.iter().map(|&slot| B256::from(slot)).collect_vec();
    Read::judged("eth_getProof", json!([address, keys, name]), at, move |shown| {
        let of_slot = |(nth, key)| {
            let wrong = lacks_node(&shown["storageProof"][nth]["proof"], &storage, keccak256(key))?;
            Some(wrong.under(nth).under("storageProof"))
        };
        let of_account = || lacks_node(&shown["accountProof"], &accounts, keccak256(address));
        difference(shown, &expected)
            .or_else(|| Some(of_account()?.under("accountProof")))
            .or_else(|| keys.iter().enumerate().find_map(of_slot))
    })
}

/// A proof verifies against the root if it holds each node on the way from there to its key.
fn lacks_node(shown: &Value, trie: &Trie, key: B256) -> Option<Difference> {
    let nodes = Vec::<Bytes>::deserialize(shown).unwrap_or_default();
    let (depth, needed) = trie.proof(key).find_position(|node| !nodes.contains(node))?;
    let instead =
        nodes.get(depth).map_or("no more nodes".into(), |node| format!("node {depth} is {node}"));
    Some(Difference::new(
        format!("a proof that does not verify: {instead}"),
        format!("node {depth} is {needed}"),
    ))
}
