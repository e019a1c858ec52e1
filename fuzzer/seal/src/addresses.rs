//! The addresses behind a case's references.

use crate::{Key, transaction::envelope};
use alloy_primitives::{Address, B256, U160, keccak256};
use dissent_chain::{SealedTx, case::AccountRef};
use std::{array, sync::LazyLock};

/// Every book has the same.
static FURTHER_SENDERS: LazyLock<Vec<Key>> = LazyLock::new(|| {
    let key = |index| Key::derive(&format!("dissent standard sender {index}"));
    (AccountRef::SENDERS..=u8::MAX).map(key).collect()
});

#[derive(Clone, Debug)]
pub struct AddressBook {
    pub senders: [Key; AccountRef::SENDERS as usize],
    pub contracts: [Address; AccountRef::CONTRACTS as usize],
    pub vacant: [Address; AccountRef::VACANT as usize],
    pub coinbase: Address,
}

impl AddressBook {
    /// For a case with a genesis of its own. Short addresses keep code small and findings readable.
    pub fn standard() -> &'static Self {
        static STANDARD: LazyLock<AddressBook> = LazyLock::new(|| {
            let short = |number: usize| Address::from(U160::from(number));
            AddressBook {
                contracts: array::from_fn(|index| short(0xc0de00 + index)),
                vacant: array::from_fn(|index| short(0xdead00 + index)),
                coinbase: short(0xc0ffee),
                ..AddressBook::fresh("standard")
            }
        });
        &STANDARD
    }

    /// Addresses that no book with another label uses.
    pub fn fresh(label: &str) -> Self {
        let address =
            |role, index| Address::from_word(keccak256(format!("dissent {label} {role} {index}")));
        Self {
            senders: array::from_fn(|index| {
                Key::derive(&format!("dissent {label} sender {index}"))
            }),
            contracts: array::from_fn(|index| address("contract", index)),
            vacant: array::from_fn(|index| address("vacant", index)),
            coinbase: address("coinbase", 0),
        }
    }

    fn key(&self, address: Address) -> Option<&Key> {
        self.senders.iter().chain(&*FURTHER_SENDERS).find(|key| key.address == address)
    }

    pub fn secret_key(&self, address: Address) -> Option<B256> {
        Some(self.key(address)?.secret.secret_bytes().into())
    }

    /// Makes real the false signature of `execute` depth. Any other transaction stays as it is.
    pub fn sign(&self, tx: &SealedTx) -> SealedTx {
        let envelope = self.key(tx.sender).and_then(|key| envelope::sign_again(&tx.envelope, key));
        SealedTx { envelope: envelope.unwrap_or_else(|| tx.envelope.clone()), sender: tx.sender }
    }

    pub fn sender(&self, index: u8) -> &Key {
        let further = || &FURTHER_SENDERS[usize::from(index - AccountRef::SENDERS)];
        self.senders.get(usize::from(index)).unwrap_or_else(further)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn books_with_other_labels_share_no_address() {
        let all = |book: AddressBook| {
            [
                &book.senders.map(|key| key.address)[..],
                &book.contracts,
                &book.vacant,
                &[book.coinbase],
            ]
            .concat()
        };
        let addresses = [all(AddressBook::fresh("one")), all(AddressBook::fresh("two"))].concat();
        assert_eq!(BTreeSet::from_iter(&addresses).len(), addresses.len());
    }

    #[test]
    fn each_sender_has_a_key_of_its_own() {
        let book = AddressBook::standard();
        let keys = (0..=u8::MAX).map(|index| book.secret_key(book.sender(index).address).unwrap());
        assert_eq!(BTreeSet::from_iter(keys).len(), 256);
        assert_eq!(book.secret_key(book.coinbase), None);
    }
}
