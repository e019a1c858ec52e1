//! What a node shows of its chain, its state and its pool.

use crate::{RpcClient, RpcError};
use alloy_consensus::ReceiptEnvelope;
use alloy_consensus::proofs::calculate_receipt_root;
use alloy_primitives::{Address, B256, KECCAK256_EMPTY, U64, U256};
use alloy_rpc_types_eth::EIP1186AccountProofResponse as Proof;
use alloy_trie::{EMPTY_ROOT_HASH, TrieAccount};
use anyhow::Result;
use dissent_chain::Account;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

/// An account, with the values of the slots that were asked for. An absent one is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccountView {
    account: TrieAccount,
    values: Vec<U256>,
}

impl AccountView {
    fn shown(proof: Proof, slots: usize) -> Self {
        // For an absent account, some nodes give zero hashes and others the hashes of nothing.
        let or = |hash: B256, of_nothing| if hash.is_zero() { of_nothing } else { hash };
        let account = TrieAccount {
            nonce: proof.nonce,
            balance: proof.balance,
            storage_root: or(proof.storage_hash, EMPTY_ROOT_HASH),
            code_hash: or(proof.code_hash, KECCAK256_EMPTY),
        };
        let values = proof.storage_proof.iter().map(|slot| slot.value);
        Self { account, values: values.pad_using(slots, |_| U256::ZERO).take(slots).collect() }
    }

    pub fn of(account: &Account, slots: &[U256]) -> Self {
        let value = |slot| account.storage.get(slot).copied().unwrap_or_default();
        Self { account: account.trie_account(), values: slots.iter().map(value).collect() }
    }
}

#[derive(Deserialize)]
struct ListedBlock {
    hash: B256,
}

type Readings<T> = Result<Vec<Result<T, RpcError>>, RpcError>;

/// The blooms are worked out from the logs.
fn receipts_root(listed: Vec<ReceiptEnvelope>) -> B256 {
    let rebuilt =
        |it: ReceiptEnvelope| ReceiptEnvelope::from_typed(it.tx_type(), it.into_receipt());
    calculate_receipt_root(&listed.into_iter().map(rebuilt).collect_vec())
}

impl RpcClient {
    pub fn head(&self) -> Result<Option<B256>, RpcError> {
        self.block_hash(json!("latest"))
    }

    pub fn height(&self) -> Result<u64, RpcError> {
        Ok(self.call::<U64>("eth_blockNumber", json!([]))?.to())
    }

    pub fn canonical_hash(&self, number: u64) -> Result<Option<B256>, RpcError> {
        self.block_hash(json!(U64::from(number)))
    }

    pub fn block_hash(&self, block: Value) -> Result<Option<B256>, RpcError> {
        let listed: Option<ListedBlock> =
            self.call("eth_getBlockByNumber", json!([block, false]))?;
        Ok(listed.map(|listed| listed.hash))
    }

    /// The roots over the receipts that the node lists, not those in the headers that it was sent.
    pub fn receipts_roots(&self, numbers: impl Iterator<Item = u64>) -> Readings<B256> {
        let params = numbers.map(|number| json!([U64::from(number)])).collect();
        let listed = self.call_all("eth_getBlockReceipts", params)?;
        Ok(listed.into_iter().map(|listed| listed.map(receipts_root)).collect())
    }

    pub fn accounts(&self, wanted: &[(Address, &[U256])]) -> Readings<AccountView> {
        let params = |&(address, slots): &(Address, &[U256])| {
            let keys: Vec<_> = slots.iter().map(|&slot| B256::from(slot)).collect();
            json!([address, keys, "latest"])
        };
        let proofs = self.call_all::<Proof>("eth_getProof", wanted.iter().map(params).collect())?;
        let shown = proofs.into_iter().zip(wanted);
        Ok(shown.map(|(proof, (_, slots))| Ok(AccountView::shown(proof?, slots.len()))).collect())
    }

    /// The block that each is in. One that is only in the pool is in none.
    pub fn transaction_blocks(&self, hashes: &[B256]) -> Readings<Option<B256>> {
        let params = hashes.iter().map(|hash| json!([hash])).collect();
        let listed = self.call_all::<Value>("eth_getTransactionByHash", params)?;
        Ok(listed.into_iter().map(|tx| Ok(B256::deserialize(&tx?["blockHash"]).ok())).collect())
    }

    pub fn has_transaction(&self, hash: B256) -> Result<bool, RpcError> {
        match self.call::<Value>("eth_getTransactionByHash", json!([hash])) {
            // Geth gives an error, not null, while it is indexing.
            Err(RpcError::Rpc { .. }) => Ok(false),
            listed => Ok(!listed?.is_null()),
        }
    }
}
