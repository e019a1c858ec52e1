//! Keys for private chains. Anyone can derive them.

use alloy_primitives::{Address, B256, Signature, U256, keccak256};
use secp256k1::{SECP256K1, SecretKey};
use std::sync::LazyLock;

/// Enough that some `r` are a byte shorter than the rest.
const NONCES: usize = 1_024;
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

    /// ECDSA, with one of a few nonces. That gives the key away, which is public anyway, and saves the
    /// work on the curve that would take a third of the time of sealing.
    pub fn sign(&self, hash: B256) -> Signature {
        static ALL: LazyLock<Vec<Nonce>> = LazyLock::new(|| (0..NONCES).map(Nonce::new).collect());
        let Nonce { r, is_odd, inverse } =
            ALL[usize::from(u16::from_be_bytes([hash[0], hash[1]])) % NONCES];
        let secret = U256::from_be_bytes(self.secret.secret_bytes());
        let sum = r.mul_mod(secret, CURVE_ORDER).add_mod(hash.into(), CURVE_ORDER);
        Signature::new(r, sum.mul_mod(inverse, CURVE_ORDER), is_odd).normalized_s()
    }
}

#[derive(Clone, Copy)]
struct Nonce {
    r: U256,
    is_odd: bool,
    inverse: U256,
}

impl Nonce {
    fn new(nth: usize) -> Self {
        let secret = Key::derive(&format!("dissent nonce {nth}")).secret;
        let [prefix, x @ ..] = secret.public_key(SECP256K1).serialize();
        let inverse = U256::from_be_bytes(secret.secret_bytes()).inv_mod(CURVE_ORDER);
        Self {
            r: U256::from_be_bytes(x),
            is_odd: prefix == 3,
            inverse: inverse.expect("the order is prime"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use secp256k1::Message;
    use secp256k1::ecdsa::{RecoverableSignature, RecoveryId};

    #[test]
    fn each_signature_is_low_and_gives_its_key_back_and_some_are_short() {
        let (key, mut shortest) = (Key::derive("any"), usize::MAX);
        for hash in
            (0..4_000_u16).map(|nth| keccak256(nth.to_be_bytes())).chain([B256::repeat_byte(0xff)])
        {
            let signature = key.sign(hash);
            assert_eq!(signature.normalize_s(), None);
            let parity = RecoveryId::try_from(i32::from(signature.v())).unwrap();
            let compact =
                RecoverableSignature::from_compact(&signature.as_bytes()[..64], parity).unwrap();
            let signer = compact.recover(&Message::from_digest(hash.0)).unwrap();
            assert_eq!(signer, key.secret.public_key(SECP256K1));
            shortest = shortest.min(signature.r().byte_len());
        }
        assert_eq!(shortest, 31);
    }
}
