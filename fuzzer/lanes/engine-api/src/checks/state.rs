//! Accounts and slots, as a node reads them from its flat state, and as it proves them from its tries.

use super::json::{Difference, difference};
use super::{Duty, Read, Sample};
use crate::chain::BlockRef;
use alloy_primitives::{Address, B256, Bytes, U64, U256, keccak256};
use anyhow::Result;
use dissent_chain::Account;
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
    let params = json!([address, slots.iter().map(|&slot| B256::from(slot)).collect_vec(), name]);
    // For an absent account, some nodes give zero hashes and others the hashes of nothing, with or without its slots.
    let (mut expected, mut values) =
        (json!({ "balance": U256::ZERO, "nonce": U64::ZERO }), Vec::new());
    if let Some(Account { nonce, balance, code, storage: known }) = account {
        expected = json!({ "balance": balance, "nonce": U64::from(nonce), "codeHash": keccak256(code), "storageHash": storage.root() });
        values.extend(
            slots.iter().map(|&slot| (slot, known.get(&slot).copied().unwrap_or_default())),
        );
    }
    Read::judged("eth_getProof", params, at, move |shown| {
        // They may come in any order.
        let listed = shown["storageProof"].as_array().map_or(&[][..], Vec::as_slice);
        let of_slot = |&(slot, value): &(U256, U256)| {
            let own = listed.iter().find(|it| U256::deserialize(&it["key"]).ok() == Some(slot));
            let own = own.unwrap_or(&Value::Null);
            let wrong = difference(own, &json!({ "value": value }))
                .or_else(|| lacks_node(&own["proof"], &storage, keccak256(B256::from(slot))))?;
            Some(wrong.under(format!("{slot:#x}")).under("storageProof"))
        };
        let of_account = || lacks_node(&shown["accountProof"], &accounts, keccak256(address));
        difference(shown, &expected)
            .or_else(|| Some(of_account()?.under("accountProof")))
            .or_else(|| values.iter().find_map(of_slot))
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
