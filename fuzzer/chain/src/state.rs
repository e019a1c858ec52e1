//! Plain accounts, as a pre-state or a state dump holds them.

use alloy_primitives::{Address, B256, Bytes, U256, keccak256};
use alloy_trie::TrieAccount;
use alloy_trie::root::{state_root_unhashed, storage_root_unhashed};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub type Alloc = BTreeMap<Address, Account>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub nonce: u64,
    pub balance: U256,
    pub code: Bytes,
    /// Holds no zero values.
    pub storage: BTreeMap<U256, U256>,
}

impl Account {
    /// Only accounts from before EIP-161 look like this. EIP-7610 forbids creating over one.
    pub fn has_only_storage(&self) -> bool {
        self.nonce == 0 && self.code.is_empty() && !self.storage.is_empty()
    }

    pub fn trie_account(&self) -> TrieAccount {
        let slots = self.storage.iter().map(|(&slot, &value)| (B256::from(slot), value));
        TrieAccount {
            nonce: self.nonce,
            balance: self.balance,
            storage_root: storage_root_unhashed(slots),
            code_hash: keccak256(&self.code),
        }
    }
}

/// The root that a fixture's listed state stands for. Clients compute their own.
pub fn state_root(alloc: &Alloc) -> B256 {
    state_root_unhashed(alloc.iter().map(|(&address, account)| (address, account.trie_account())))
}
