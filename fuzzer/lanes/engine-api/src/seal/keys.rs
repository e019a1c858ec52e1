//! The slots and accounts that blocks come back to. Each list is in the order of its hashes, and is
//! bounded, so that the state is too.

use super::contracts;
use crate::sequence::Keys;
use alloy_primitives::{Address, B256, U160, U256, keccak256};
use dissent_generate::generator::mined_keys;
use itertools::Itertools;
use std::sync::LazyLock;

/// A contract whose storage is written and read for its own sake.
pub(crate) struct Table {
    /// Its slots are the numbers below this.
    size: u32,
    /// It also has the slots whose hashes share long prefixes.
    has_mined: bool,
    /// A large one that starts empty gets a few deep subtrees with nothing between them.
    pub(crate) is_filled: bool,
}

const fn table(size: u32, has_mined: bool, is_filled: bool) -> Table {
    Table { size, has_mined, is_filled }
}

pub(crate) const TABLES: [Table; 12] = [
    table(3, false, false),
    table(20, false, true),
    table(20, false, true),
    table(0, true, false),
    table(80, false, true),
    table(200, true, true),
    table(500, false, true),
    table(500, false, false),
    table(1_500, true, true),
    table(5_000, false, true),
    table(24_000, false, true),
    table(24_000, true, false),
];

/// Those that can be removed again.
const CREATED_ACCOUNTS: u32 = 12_000;

#[derive(Clone, Copy)]
pub(crate) struct TableAccount {
    pub(crate) address: Address,
    /// With it, the probe creates a contract there that destroys itself.
    pub(crate) salt: Option<u32>,
}

fn mined(families: &[mined_keys::Family]) -> impl Iterator<Item = u32> {
    families.iter().flatten().map(|key| mined_keys::BASE as u32 + key)
}

pub(crate) fn slots(table: u8) -> &'static [u32] {
    static SLOTS: LazyLock<Vec<Vec<u32>>> = LazyLock::new(|| {
        let largest = TABLES.iter().map(|table| table.size).max().unwrap_or_default();
        let all = (0..largest).chain(mined(&mined_keys::SLOTS));
        let all = all.sorted_by_cached_key(|&slot| keccak256(B256::from(U256::from(slot))));
        let of_table = |table: &Table| {
            let is_own = |&slot: &u32| slot < table.size || table.has_mined && slot >= largest;
            all.clone().filter(is_own).collect()
        };
        TABLES.iter().map(of_table).collect()
    });
    &SLOTS[usize::from(table) % TABLES.len()]
}

pub(crate) fn accounts() -> &'static [TableAccount] {
    static ACCOUNTS: LazyLock<Vec<TableAccount>> = LazyLock::new(|| {
        let (probe, init) = (contracts::probe(), keccak256(contracts::SELF_DESTRUCTING));
        let created = (1..=CREATED_ACCOUNTS).map(|salt| TableAccount {
            address: probe.create2(B256::from(U256::from(salt)), init),
            salt: Some(salt),
        });
        let plain = mined(&mined_keys::ADDRESSES)
            .map(|number| TableAccount { address: U160::from(number).into(), salt: None });
        created.chain(plain).sorted_by_cached_key(|it| keccak256(it.address)).collect()
    });
    &ACCOUNTS
}

impl Keys {
    /// The places go round the end of the list.
    pub(crate) fn of<T: Copy>(self, list: &[T]) -> impl Iterator<Item = T> {
        let place = move |nth| usize::from(self.first) + nth * usize::from(self.step);
        (0..list.len().min(self.count.into())).map(move |nth| list[place(nth) % list.len()])
    }
}
