//! The accounts after each block, and the database that revm reads them through.

use crate::trie::Trie;
use alloy_primitives::map::DefaultHashBuilder;
use alloy_primitives::{Address, B256, Bytes, U256, keccak256};
use alloy_trie::TrieAccount;
use dissent_chain::{Account, Alloc, BlockEnv};
use revm::database::BundleState;
use revm::state::{AccountInfo, Bytecode};
use std::{convert::Infallible, fmt, sync::Arc};

/// Clones share their entries.
type Map<K, V> = rpds::HashTrieMapSync<K, V, DefaultHashBuilder>;

fn map<K: Eq + std::hash::Hash, V>() -> Map<K, V> {
    Map::new_with_hasher_and_ptr_kind(DefaultHashBuilder::default())
}

/// The state after one block. What has not changed is shared with the states before it.
#[derive(Clone)]
pub struct World {
    accounts: Map<Address, StoredAccount>,
    code: Map<B256, Bytecode>,
    trie: Trie,
    slots: usize,
    code_bytes: usize,
}

#[derive(Clone)]
struct StoredAccount {
    hashed_address: B256,
    info: AccountInfo,
    storage: Map<U256, U256>,
    trie: Trie,
}

impl StoredAccount {
    fn new(address: Address) -> Self {
        Self {
            hashed_address: keccak256(address),
            info: AccountInfo::default(),
            storage: map(),
            trie: Trie::Empty,
        }
    }

    fn write(&mut self, slot: U256, value: U256) {
        let stored = Some(value).filter(|value| !value.is_zero());
        match stored {
            Some(value) => self.storage.insert_mut(slot, value),
            None => _ = self.storage.remove_mut(&slot),
        }
        self.trie.set(keccak256(B256::from(slot)), stored.map(alloy_rlp::encode));
    }
}

impl World {
    /// `like` is an earlier genesis. Most accounts are the same in every case, and are taken from it
    /// with their hashes and their analysed code.
    pub fn new(alloc: &Alloc, like: Option<(&Alloc, &Self)>) -> Self {
        let mut world =
            Self { accounts: map(), code: map(), trie: Trie::Empty, slots: 0, code_bytes: 0 };
        for (&address, account) in alloc {
            let known = like.filter(|(alloc, _)| alloc.get(&address) == Some(account));
            let known = known.and_then(|(_, like)| {
                let stored = like.accounts.get(&address)?;
                Some((stored.clone(), like.code(stored.info.code_hash)))
            });
            let (stored, code) = known.unwrap_or_else(|| at_genesis(address, account));
            if !account.code.is_empty() {
                world.code.insert_mut(stored.info.code_hash, code);
            }
            world.insert(address, stored);
        }
        world
    }

    /// The state after a block that made these changes.
    pub fn after(&self, changes: BundleState) -> Self {
        let mut world = self.clone();
        for (hash, code) in changes.contracts {
            if !self.code.contains_key(&hash) {
                world.code_bytes += code.len();
                world.code.insert_mut(hash, code);
            }
        }
        for (address, change) in changes.state {
            let before = self.accounts.get(&address);
            world.slots -= before.map_or(0, |stored| stored.storage.size());
            let kept = before.filter(|_| !change.was_destroyed());
            let mut stored = kept.cloned().unwrap_or_else(|| StoredAccount::new(address));
            let Some(info) = change.info else {
                world.accounts.remove_mut(&address);
                world.trie.set(stored.hashed_address, None);
                continue;
            };
            stored.info = info;
            change
                .storage
                .iter()
                .for_each(|(&slot, value)| stored.write(slot, value.present_value));
            world.insert(address, stored);
        }
        world
    }

    pub fn root(&self) -> B256 {
        self.trie.root()
    }

    pub fn trie(&self) -> &Trie {
        &self.trie
    }

    /// With only these of its slots.
    pub fn account(&self, address: Address, slots: &[U256]) -> Option<Account> {
        let StoredAccount { info, storage, .. } = self.accounts.get(&address)?;
        let storage = slots.iter().filter_map(|slot| Some((*slot, *storage.get(slot)?))).collect();
        let code = self.code(info.code_hash).original_bytes();
        Some(Account { nonce: info.nonce, balance: info.balance, code, storage })
    }

    /// The slots of an account that hold a value, in no order.
    pub fn slots(&self, address: Address) -> impl Iterator<Item = U256> {
        self.accounts.get(&address).into_iter().flat_map(|stored| stored.storage.keys().copied())
    }

    /// Any code that its chain has ever held.
    pub fn code_by_hash(&self, hash: B256) -> Option<Bytes> {
        self.code.get(&hash).map(Bytecode::original_bytes)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        const ACCOUNT: usize = 700;
        const SLOT: usize = 450;
        const CODE: usize = 400;
        let code = CODE * self.code.size() + self.code_bytes * 5 / 4;
        ACCOUNT * self.accounts.size() + SLOT * self.slots + code
    }

    pub fn dump(&self) -> Alloc {
        let account = |stored: &StoredAccount| Account {
            nonce: stored.info.nonce,
            balance: stored.info.balance,
            code: self.code(stored.info.code_hash).original_bytes(),
            storage: stored.storage.iter().map(|(&slot, &value)| (slot, value)).collect(),
        };
        self.accounts.iter().map(|(&address, stored)| (address, account(stored))).collect()
    }

    fn insert(&mut self, address: Address, stored: StoredAccount) {
        let AccountInfo { nonce, balance, code_hash, .. } = stored.info;
        let leaf = TrieAccount { nonce, balance, storage_root: stored.trie.root(), code_hash };
        let leaf = Some(alloy_rlp::encode(leaf));
        self.trie.set_account(stored.hashed_address, leaf, stored.trie.clone());
        self.slots += stored.storage.size();
        self.accounts.insert_mut(address, stored);
    }

    fn code(&self, hash: B256) -> Bytecode {
        self.code.get(&hash).cloned().unwrap_or_default()
    }
}

fn at_genesis(address: Address, account: &Account) -> (StoredAccount, Bytecode) {
    // Before Prague, code that starts like a delegation is ordinary code.
    let code = Bytecode::new_raw_checked(account.code.clone())
        .unwrap_or_else(|_| Bytecode::new_legacy(account.code.clone()));
    let mut stored = StoredAccount::new(address);
    (stored.info.nonce, stored.info.balance, stored.info.code_hash) =
        (account.nonce, account.balance, code.hash_slow());
    account.storage.iter().for_each(|(&slot, &value)| stored.write(slot, value));
    (stored, code)
}

/// The database that one block reads.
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
        let stored = self.parent.accounts.get(&address);
        Ok(stored.and_then(|stored| stored.storage.get(&slot)).copied().unwrap_or_default())
    }

    fn block_hash(&mut self, number: u64) -> Result<B256, Infallible> {
        Ok(self.env.block_hash(number).unwrap_or_default())
    }
}

/// revm asks for this, and has no use for all the state.
impl fmt::Debug for BlockView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the state at {}", self.parent.root())
    }
}
