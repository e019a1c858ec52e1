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

type Readings<T> = Result<Vec<Result<T, ApiError>>, ApiError>;

fn receipts_root(listed: Vec<ListedReceipt>) -> Result<B256, ApiError> {
    let receipt = |listed: ListedReceipt| {
        let kind = TxType::try_from(listed.r#type.to::<u8>())
            .map_err(|error| ApiError::Malformed(error.to_string()))?;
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

impl Proof {
    fn view(self, slots: usize) -> AccountView {
        // For an absent account, some nodes give zero hashes and others the hashes of nothing.
        let or = |hash: B256, of_nothing| if hash.is_zero() { of_nothing } else { hash };
        let account = TrieAccount {
            nonce: self.nonce.to(),
            balance: self.balance,
            storage_root: or(self.storage_hash, EMPTY_ROOT_HASH),
            code_hash: or(self.code_hash, KECCAK256_EMPTY),
        };
        let values =
            self.storage_proof.iter().map(|slot| slot.value).chain(std::iter::repeat(U256::ZERO));
        AccountView { account, values: values.take(slots).collect() }
    }
}

impl Api {
    pub(crate) fn head(&self) -> Result<Option<B256>, ApiError> {
        self.block_hash(json!("latest"))
    }

    pub(crate) fn height(&self) -> Result<u64, ApiError> {
        Ok(self.call::<U64>("eth_blockNumber", json!([]))?.to())
    }

    pub(crate) fn canonical_hash(&self, number: u64) -> Result<Option<B256>, ApiError> {
        self.block_hash(json!(U64::from(number)))
    }

    pub(crate) fn block_hash(&self, block: Value) -> Result<Option<B256>, ApiError> {
        let listed: Option<ListedBlock> =
            self.call("eth_getBlockByNumber", json!([block, false]))?;
        Ok(listed.map(|listed| listed.hash))
    }

    /// The roots over the receipts that the node lists, not those in the headers that it was sent.
    pub(crate) fn receipts_roots(&self, numbers: impl Iterator<Item = u64>) -> Readings<B256> {
        let params = numbers.map(|number| json!([U64::from(number)])).collect();
        Ok(self
            .call_all("eth_getBlockReceipts", params)?
            .into_iter()
            .map(|listed| receipts_root(listed?))
            .collect())
    }

    pub(crate) fn accounts(&self, wanted: &[(Address, &[U256])]) -> Readings<AccountView> {
        let params = |&(address, slots): &(Address, &[U256])| {
            let keys: Vec<_> = slots.iter().map(|&slot| B256::from(slot)).collect();
            json!([address, keys, "latest"])
        };
        let proofs = self.call_all::<Proof>("eth_getProof", wanted.iter().map(params).collect())?;
        Ok(proofs
            .into_iter()
            .zip(wanted)
            .map(|(proof, (_, slots))| Ok(proof?.view(slots.len())))
            .collect())
    }

    /// The block that each is in. One that is only in the pool is in none.
    pub(crate) fn transaction_blocks(&self, hashes: &[B256]) -> Readings<Option<B256>> {
        let params = hashes.iter().map(|hash| json!([hash])).collect();
        let listed = self.call_all::<Value>("eth_getTransactionByHash", params)?;
        Ok(listed.into_iter().map(|tx| Ok(B256::deserialize(&tx?["blockHash"]).ok())).collect())
    }

    pub(crate) fn has_transaction(&self, hash: B256) -> Result<bool, ApiError> {
        match self.call::<Value>("eth_getTransactionByHash", json!([hash])) {
            // Geth gives an error, not null, while it is indexing.
            Err(ApiError::Rpc { .. }) => Ok(false),
            listed => Ok(!listed?.is_null()),
        }
    }
}
