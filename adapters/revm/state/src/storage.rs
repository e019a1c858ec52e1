//! One account's storage, with a root that costs little to bring up to date.
//!
//! Each block writes a slot of the history contracts. Hashing all their slots again would make the
//! time for a chain grow with the square of its length, so they are kept in buckets by the first byte of
//! their hashed keys, and only a bucket that has changed is hashed again.

use alloy_primitives::{B256, U256, keccak256};
use alloy_trie::{EMPTY_ROOT_HASH, HashBuilder, Nibbles};
use rpds::RedBlackTreeMapSync;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Clones share their buckets.
#[derive(Clone, Debug)]
pub(crate) struct Storage {
    values: RedBlackTreeMapSync<U256, U256>,
    buckets: BTreeMap<u8, Arc<Bucket>>,
    pub(crate) root: B256,
}

#[derive(Clone, Debug, Default)]
struct Bucket {
    /// By hashed key. It is never empty.
    leaves: BTreeMap<B256, U256>,
    /// The path and hash of the branch node over its leaves, if it has several.
    branch: Option<(Nibbles, B256)>,
}

impl Default for Storage {
    fn default() -> Self {
        Self { values: Default::default(), buckets: BTreeMap::new(), root: EMPTY_ROOT_HASH }
    }
}

impl Storage {
    pub(crate) fn get(&self, slot: &U256) -> U256 {
        self.values.get(slot).copied().unwrap_or_default()
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = (U256, U256)> {
        self.values.iter().map(|(&slot, &value)| (slot, value))
    }

    pub(crate) fn write(&mut self, slots: impl Iterator<Item = (U256, U256)>) {
        let mut changed = BTreeSet::new();
        for (slot, value) in slots {
            let key = keccak256(B256::from(slot));
            let leaves = &mut Arc::make_mut(self.buckets.entry(key[0]).or_default()).leaves;
            if value.is_zero() {
                self.values.remove_mut(&slot);
                leaves.remove(&key);
            } else {
                self.values.insert_mut(slot, value);
                leaves.insert(key, value);
            }
            changed.insert(key[0]);
        }
        self.buckets.retain(|first, bucket| {
            if changed.contains(first) {
                let bucket = Arc::make_mut(bucket);
                bucket.branch = bucket.hash_branch();
            }
            !bucket.leaves.is_empty()
        });
        let mut builder = HashBuilder::default();
        for bucket in self.buckets.values() {
            match bucket.branch {
                Some((path, hash)) => builder.add_branch(path, hash, false),
                None => bucket.add_leaves(&mut builder, 0),
            }
        }
        self.root = builder.root();
    }
}

impl Bucket {
    /// A node under 32 bytes would be inlined, but that takes hashed keys that share 200 bits.
    fn hash_branch(&self) -> Option<(Nibbles, B256)> {
        let mut keys = self.leaves.keys().map(Nibbles::unpack);
        let (first, last) = (keys.next()?, keys.next_back()?);
        let (shared, mut builder) = (first.common_prefix_length(&last), HashBuilder::default());
        self.add_leaves(&mut builder, shared);
        Some((first.slice(..shared), builder.root()))
    }

    fn add_leaves(&self, builder: &mut HashBuilder, skipped_nibbles: usize) {
        for (key, value) in &self.leaves {
            let path = Nibbles::unpack(key).slice(skipped_nibbles..);
            builder.add_leaf(path, &alloy_rlp::encode_fixed_size(value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloy_trie::root::storage_root_unhashed;

    #[test]
    fn its_root_is_that_of_all_its_slots_as_it_grows_and_shrinks() {
        for start in (0..300).map(|nth| nth * 1_000_u64) {
            let (mut storage, count) = (Storage::default(), if start == 0 { 700 } else { 24 });
            for value in [1, 0] {
                for slot in start..start + count {
                    storage.write([(U256::from(slot), U256::from(value * slot))].into_iter());
                    let all = storage.slots().map(|(slot, value)| (B256::from(slot), value));
                    assert_eq!(storage.root, storage_root_unhashed(all), "slot {slot}");
                }
            }
            assert_eq!(storage.root, EMPTY_ROOT_HASH);
        }
    }

    #[test]
    fn a_write_leaves_the_other_buckets_shared_with_the_earlier_state() {
        let mut before = Storage::default();
        before.write((0..4_000_u64).map(|slot| (U256::from(slot), U256::ONE)));
        let mut after = before.clone();
        after.write([(U256::MAX, U256::ONE)].into_iter());
        let pairs = before.buckets.values().zip(after.buckets.values());
        assert_eq!(pairs.filter(|(old, new)| !Arc::ptr_eq(old, new)).count(), 1);
    }

    #[test]
    fn two_slots_in_one_bucket_hang_under_an_extension() {
        let first_byte = |slot: &U256| keccak256(B256::from(*slot))[0];
        let slots = (0..).map(U256::from::<u64>).filter(|slot| first_byte(slot) == 7).take(2);
        let mut storage = Storage::default();
        storage.write(slots.map(|slot| (slot, U256::ONE)));
        let all = storage.slots().map(|(slot, value)| (B256::from(slot), value));
        assert_eq!(storage.root, storage_root_unhashed(all));
    }
}
