//! Keys for private chains. Anyone can derive them.

use alloy_primitives::map::HashMap;
use alloy_primitives::{Address, B256, Signature, U256, keccak256};
use secp256k1::{Message, SECP256K1, SecretKey};
use std::cell::RefCell;

const CACHED_SIGNATURES: usize = 1 << 16;
pub const CURVE_ORDER: U256 = U256::from_be_bytes(secp256k1::constants::CURVE_ORDER);
/// No point of secp256k1 has it as its first coordinate.
pub(crate) const OFF_CURVE: U256 = U256::from_limbs([5, 0, 0, 0]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub secret: SecretKey,
    pub address: Address,
}

impl Key {
    pub fn derive(label: &str) -> Self {
        let secret = SecretKey::from_byte_array(&keccak256(label).0)
            .expect("a hash is below the curve's order");
        let public = secret.public_key(SECP256K1).serialize_uncompressed();
        Self { secret, address: Address::from_raw_public_key(&public[1..]) }
    }

    /// A mutated case repeats most of its parent's transactions and authorizations.
    pub fn sign(&self, hash: B256) -> Signature {
        thread_local!(static CACHE: RefCell<HashMap<(Address, B256), Signature>> = RefCell::default());
        CACHE.with_borrow_mut(|cache| {
            if cache.len() >= CACHED_SIGNATURES {
                cache.clear();
            }
            *cache.entry((self.address, hash)).or_insert_with(|| self.sign_anew(hash))
        })
    }

    fn sign_anew(&self, hash: B256) -> Signature {
        let signature =
            SECP256K1.sign_ecdsa_recoverable(&Message::from_digest(hash.0), &self.secret);
        let (recovery, bytes) = signature.serialize_compact();
        Signature::from_bytes_and_parity(&bytes, i32::from(recovery) != 0)
    }
}
