//! The accounts after each block, and the database that revm reads them through.

use crate::storage::Storage;
use alloy_primitives::map::{AddressMap, B256Map};
use alloy_primitives::{Address, B256, U256, keccak256};
use alloy_trie::{TrieAccount, root::state_root_unsorted};
use dissent_chain::{Account, Alloc, BlockEnv};
use revm::database::BundleState;
use revm::state::{AccountInfo, Bytecode};
use std::{convert::Infallible, sync::Arc};

/// The state after one block. Accounts are shared with the states before it.
#[derive(Clone, Debug, Default)]
pub struct World {
    accounts: AddressMap<Arc<StoredAccount>>,
    code: B256Map<Bytecode>,
}

#[derive(Clone, Debug)]
struct StoredAccount {
    hashed_address: B256,
    info: AccountInfo,
    storage: Storage,
}

impl StoredAccount {
    fn new(address: Address) -> Self {
        let (info, storage) = (AccountInfo::default(), Storage::default());
        Self { hashed_address: keccak256(address), info, storage }
    }

    fn at_genesis(address: Address, account: &Account) -> (Arc<Self>, Bytecode) {
        // Before Prague, code that starts like a delegation is ordinary code.
        let code = Bytecode::new_raw_checked(account.code.clone())
            .unwrap_or_else(|_| Bytecode::new_legacy(account.code.clone()));
        let mut stored = Self::new(address);
        (stored.info.nonce, stored.info.balance, stored.info.code_hash) =
            (account.nonce, account.balance, code.hash_slow());
        stored.storage.write(account.storage.iter().map(|(&slot, &value)| (slot, value)));
        (Arc::new(stored), code)
    }
}

impl World {
    /// `like` is an earlier genesis. Most accounts are the same in every case, and are taken from it
    /// with their hashes and their analysed code.
    pub fn new(alloc: &Alloc, like: Option<(&Alloc, &Self)>) -> Self {
        let mut world = Self::default();
        for (&address, account) in alloc {
            let known = like.filter(|(alloc, _)| alloc.get(&address) == Some(account));
            let known = known.and_then(|(_, like)| {
                let stored = like.accounts.get(&address)?;
                Some((stored.clone(), like.code(stored.info.code_hash)))
            });
            let (stored, code) =
                known.unwrap_or_else(|| StoredAccount::at_genesis(address, account));
            world.code.insert(stored.info.code_hash, code);
            world.accounts.insert(address, stored);
        }
        world
    }

    /// The state after a block that made these changes.
    pub fn after(&self, changes: BundleState) -> Self {
        let mut world = self.clone();
        world.code.extend(changes.contracts);
        for (address, change) in changes.state {
            if change.was_destroyed() || change.info.is_none() {
                world.accounts.remove(&address);
            }
            let Some(info) = change.info else { continue };
            let stored = world
                .accounts
                .entry(address)
                .or_insert_with(|| Arc::new(StoredAccount::new(address)));
            let stored = Arc::make_mut(stored);
            stored.info = info;
            if !change.storage.is_empty() {
                stored
                    .storage
                    .write(change.storage.iter().map(|(&slot, value)| (slot, value.present_value)));
            }
        }
        world
    }

    pub fn root(&self) -> B256 {
        state_root_unsorted(self.accounts.values().map(|stored| {
            let AccountInfo { nonce, balance, code_hash, .. } = stored.info;
            let storage_root = stored.storage.root;
            (stored.hashed_address, TrieAccount { nonce, balance, storage_root, code_hash })
        }))
    }

    pub fn dump(&self) -> Alloc {
        let account = |stored: &StoredAccount| Account {
            nonce: stored.info.nonce,
            balance: stored.info.balance,
            code: self.code(stored.info.code_hash).original_bytes(),
            storage: stored.storage.slots().collect(),
        };
        self.accounts.iter().map(|(&address, stored)| (address, account(stored))).collect()
    }

    fn code(&self, hash: B256) -> Bytecode {
        self.code.get(&hash).cloned().unwrap_or_default()
    }
}

/// The database that one block reads.
#[derive(Debug)]
pub struct BlockView {
    pub parent: Arc<World>,
    pub env: Arc<BlockEnv>,
}

impl revm::Database for BlockView {
    type Error = Infallible;

    /// Leaves the code out, as Reth's provider does, so that revm has to load it by hash.
    fn basic(&mut self, address: Address) -> Result<Option<AccountInfo>, Infallible> {
        Ok(self.parent.accounts.get(&address).map(|stored| stored.info.copy_without_code()))
    }

    fn code_by_hash(&mut self, hash: B256) -> Result<Bytecode, Infallible> {
        Ok(self.parent.code(hash))
    }

    fn storage(&mut self, address: Address, slot: U256) -> Result<U256, Infallible> {
        Ok(self
            .parent
            .accounts
            .get(&address)
            .map_or(U256::ZERO, |stored| stored.storage.get(&slot)))
    }

    fn block_hash(&mut self, number: u64) -> Result<B256, Infallible> {
        Ok(self.env.block_hash(number).unwrap_or_default())
    }
}
