//! The public-key encryption around the two handshake messages, with the size prefix of EIP-8.

use super::malformed;
use aes::cipher::{KeyIvInit, StreamCipher};
use alloy_primitives::B256;
use hmac::{Hmac, Mac};
use secp256k1::constants::UNCOMPRESSED_PUBLIC_KEY_SIZE as KEY_SIZE;
use secp256k1::{PublicKey, SECP256K1, SecretKey, ecdh, rand};
use sha2::{Digest, Sha256};
use std::io;

const IV_SIZE: usize = 16;
const TAG_SIZE: usize = 32;
pub(super) const PREFIX_SIZE: usize = 2;

pub(super) fn agree(public: &PublicKey, secret: &SecretKey) -> B256 {
    B256::from_slice(&ecdh::shared_secret_point(public, secret)[..32])
}

fn keys(
    public: &PublicKey,
    secret: &SecretKey,
    iv: &[u8],
) -> (ctr::Ctr128BE<aes::Aes128>, Hmac<Sha256>) {
    let mut material = [0; 32];
    concat_kdf::derive_key_into::<Sha256>(agree(public, secret).as_slice(), &[], &mut material)
        .expect("neither is empty");
    let mac = Hmac::new_from_slice(&Sha256::digest(&material[16..]))
        .expect("HMAC takes a key of any size");
    (ctr::Ctr128BE::new(material[..16].into(), iv.into()), mac)
}

/// `edit` may change the IV and the ciphertext, which are then authenticated as they are.
pub(super) fn encrypt(
    recipient: &PublicKey,
    mut text: Vec<u8>,
    edit: impl FnOnce(&mut Vec<u8>),
) -> Vec<u8> {
    let (one_time, iv) = (SecretKey::new(&mut rand::thread_rng()), rand::random::<[u8; IV_SIZE]>());
    let (mut cipher, mac) = keys(recipient, &one_time, &iv);
    cipher.apply_keystream(&mut text);
    let mut sealed = [&iv[..], &text].concat();
    edit(&mut sealed);
    let prefix = ((KEY_SIZE + sealed.len() + TAG_SIZE) as u16).to_be_bytes();
    let tag = mac.chain_update(&sealed).chain_update(prefix).finalize().into_bytes();
    [&prefix[..], &one_time.public_key(SECP256K1).serialize_uncompressed(), &sealed, &tag].concat()
}

pub(super) fn decrypt(secret: &SecretKey, message: &[u8]) -> io::Result<Vec<u8>> {
    let split = || {
        let (prefix, rest) = message.split_first_chunk::<PREFIX_SIZE>()?;
        let (key, rest) = rest.split_first_chunk::<KEY_SIZE>()?;
        let (iv, rest) = rest.split_first_chunk::<IV_SIZE>()?;
        Some((prefix, key, iv, rest.split_last_chunk::<TAG_SIZE>()?))
    };
    let (prefix, key, iv, (text, tag)) =
        split().ok_or_else(|| malformed("the handshake is too short"))?;
    let (mut cipher, mac) = keys(&PublicKey::from_slice(key).map_err(malformed)?, secret, iv);
    mac.chain_update(iv)
        .chain_update(text)
        .chain_update(prefix)
        .verify_slice(tag)
        .map_err(|_| malformed("the handshake is not authentic"))?;
    let mut text = text.to_vec();
    cipher.apply_keystream(&mut text);
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_cut_or_changed_byte_is_refused() {
        let secret = SecretKey::from_byte_array(&[7; 32]).unwrap();
        let message = encrypt(&secret.public_key(SECP256K1), b"a handshake".to_vec(), |_| {});
        assert_eq!(decrypt(&secret, &message).unwrap(), b"a handshake");
        for at in 0..message.len() {
            let mut changed = message.clone();
            changed[at] ^= 0x10;
            assert!(decrypt(&secret, &changed).is_err(), "byte {at}");
            assert!(decrypt(&secret, &message[..at]).is_err(), "cut at {at}");
        }
    }

    #[test]
    fn parser_of_handshakes_takes_only_the_authentic_text() {
        let secret = SecretKey::from_byte_array(&[7; 32]).unwrap();
        let message = encrypt(&secret.public_key(SECP256K1), b"text".to_vec(), |_| {});
        dissent_parser_fuzz::check([message], |bytes| {
            decrypt(&secret, bytes).inspect(|text| assert_eq!(text, b"text")).is_ok()
        });
    }
}
