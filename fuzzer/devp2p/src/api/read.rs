//! What a node shows of its chain, its state and its pool.

use super::{Api, ApiError};
use alloy_consensus::proofs::calculate_receipt_root;
use alloy_consensus::{Receipt, ReceiptEnvelope, TxType};
use alloy_primitives::{Address, B256, KECCAK256_EMPTY, Log, U8, U64, U256};
use alloy_trie::{EMPTY_ROOT_HASH, TrieAccount};
use dissent_chain::Account;
use serde::Deserialize;
use serde_json::{Value, json};

/// An account, with the values of the slots that were asked for. An absent one is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AccountView {
    account: TrieAccount,
    values: Vec<U256>,
}

impl AccountView {
    pub(crate) fn of(account: &Account, slots: &[U256]) -> Self {
        let value = |slot| account.storage.get(slot).copied().unwrap_or_default();
        Self { account: account.trie_account(), values: slots.iter().map(value).collect() }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Proof {
    nonce: U64,
    balance: U256,
    code_hash: B256,
    storage_hash: B256,
    storage_proof: Vec<SlotProof>,
}

#[derive(Deserialize)]
struct SlotProof {
    value: U256,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedReceipt {
    r#type: U8,
    status: U8,
    cumulative_gas_used: U64,
    logs: Vec<Log>,
}

#[derive(Deserialize)]
struct ListedBlock {
    hash: B256,
}

impl Api {
    pub(crate) fn head(&self) -> Result<Option<B256>, ApiError> {
        self.block_hash(json!("latest"))
    }

    pub(crate) fn canonical_hash(&self, number: u64) -> Result<Option<B256>, ApiError> {
        self.block_hash(json!(U64::from(number)))
    }

    fn block_hash(&self, block: Value) -> Result<Option<B256>, ApiError> {
        let listed: Option<ListedBlock> =
            self.call("eth_getBlockByNumber", json!([block, false]))?;
        Ok(listed.map(|listed| listed.hash))
    }

    /// The root over the receipts that the node lists, not the one in the header that it was sent.
    pub(crate) fn receipts_root(&self, number: u64) -> Result<B256, ApiError> {
        let listed: Vec<ListedReceipt> =
            self.call("eth_getBlockReceipts", json!([U64::from(number)]))?;
        let receipt = |listed: ListedReceipt| {
            let kind = TxType::try_from(listed.r#type.to::<u8>())
                .map_err(|error| ApiError::Refused(error.to_string()))?;
            let (status, cumulative_gas_used) =
                ((!listed.status.is_zero()).into(), listed.cumulative_gas_used.to());
            Ok(ReceiptEnvelope::from_typed(
                kind,
                Receipt { status, cumulative_gas_used, logs: listed.logs },
            ))
        };
        Ok(calculate_receipt_root(
            &listed.into_iter().map(receipt).collect::<Result<Vec<_>, ApiError>>()?,
        ))
    }

    pub(crate) fn account(
        &self,
        address: Address,
        slots: &[U256],
    ) -> Result<AccountView, ApiError> {
        let keys: Vec<_> = slots.iter().map(|&slot| B256::from(slot)).collect();
        let proof: Proof = self.call("eth_getProof", json!([address, keys, "latest"]))?;
        // For an absent account, some nodes give zero hashes and others the hashes of nothing.
        let or = |hash: B256, of_nothing| if hash.is_zero() { of_nothing } else { hash };
        let account = TrieAccount {
            nonce: proof.nonce.to(),
            balance: proof.balance,
            storage_root: or(proof.storage_hash, EMPTY_ROOT_HASH),
            code_hash: or(proof.code_hash, KECCAK256_EMPTY),
        };
        let values =
            proof.storage_proof.iter().map(|slot| slot.value).chain(std::iter::repeat(U256::ZERO));
        Ok(AccountView { account, values: values.take(slots.len()).collect() })
    }

    pub(crate) fn has_transaction(&self, hash: B256) -> Result<bool, ApiError> {
        match self.call::<Value>("eth_getTransactionByHash", json!([hash])) {
            // Geth gives an error, not null, while it is indexing.
            Err(ApiError::Refused(_)) => Ok(false),
            listed => Ok(!listed?.is_null()),
        }
    }
}
