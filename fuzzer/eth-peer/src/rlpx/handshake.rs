//! Agrees on the keys of a session.

use super::frame::CipherState;
use super::{ecies, malformed};
use crate::{Reader, Writer};
use alloy_primitives::{B256, B512, keccak256};
use alloy_rlp::{Decodable, Encodable, Header};
use secp256k1::{Message, PublicKey, SECP256K1, SecretKey, rand};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};

const AUTH_VERSION: u8 = 4;
/// EIP-8 asks for enough padding to tell its messages from the older ones by length.
pub const AUTH_PADDING: usize = 128;
const UNCOMPRESSED_TAG: u8 = 4;

pub(crate) fn node_id(secret: &SecretKey) -> B512 {
    B512::from_slice(&secret.public_key(SECP256K1).serialize_uncompressed()[1..])
}

/// The stages that the first message goes through. Each is sealed by the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HandshakeLayer {
    /// The RLP list.
    Fields,
    /// That list and its padding.
    Plaintext,
    /// The IV and the ciphertext.
    Ciphertext,
    /// What goes on the wire.
    Packet,
}

/// A change to one layer of the first message.
pub(crate) type Edit<'a> = (HandshakeLayer, &'a mut dyn FnMut(&mut Vec<u8>));

fn public_key(id: B512) -> io::Result<PublicKey> {
    PublicKey::from_slice(&[&[UNCOMPRESSED_TAG], id.as_slice()].concat()).map_err(malformed)
}

/// After an edited message nothing more is sent, so that the node cannot wait for the rest of it.
pub(crate) fn dial(
    mut stream: TcpStream,
    identity: &SecretKey,
    remote: B512,
    mut edit: Option<Edit>,
) -> io::Result<(Reader, Writer)> {
    let (remote, is_last) = (&public_key(remote)?, edit.is_some());
    let mut pass = |layer, bytes: &mut Vec<u8>| {
        edit.iter_mut().filter(|(edited, _)| *edited == layer).for_each(|(_, edit)| edit(bytes));
    };
    let (ephemeral, nonce) = (SecretKey::new(&mut rand::thread_rng()), B256::new(rand::random()));
    let mut body = auth_fields(identity, &ephemeral, remote, nonce);
    pass(HandshakeLayer::Fields, &mut body);
    body.resize(body.len() + AUTH_PADDING, 0);
    pass(HandshakeLayer::Plaintext, &mut body);
    let mut auth = ecies::encrypt(remote, body, |sealed| pass(HandshakeLayer::Ciphertext, sealed));
    pass(HandshakeLayer::Packet, &mut auth);
    stream.write_all(&auth)?;
    if is_last {
        stream.shutdown(Shutdown::Write)?;
    }

    let mut ack = vec![0; ecies::PREFIX_SIZE];
    stream.read_exact(&mut ack)?;
    ack.resize(ecies::PREFIX_SIZE + usize::from(u16::from_be_bytes([ack[0], ack[1]])), 0);
    stream.read_exact(&mut ack[ecies::PREFIX_SIZE..])?;
    let (remote_ephemeral, remote_nonce) = read_ack(&ecies::decrypt(identity, &ack)?)?;

    let agreed = ecies::agree(&remote_ephemeral, &ephemeral);
    let derive = |from: B256| keccak256([agreed, from].concat());
    let aes_secret = derive(derive(keccak256([remote_nonce, nonce].concat())));
    let mac_secret = derive(aes_secret);
    let ingress = CipherState::new(aes_secret, mac_secret, nonce, &ack);
    let egress = CipherState::new(aes_secret, mac_secret, remote_nonce, &auth);
    Ok((Reader::new(stream.try_clone()?, ingress), Writer::new(stream, egress)))
}

fn auth_fields(
    identity: &SecretKey,
    ephemeral: &SecretKey,
    remote: &PublicKey,
    nonce: B256,
) -> Vec<u8> {
    let signed = Message::from_digest((ecies::agree(remote, identity) ^ nonce).0);
    let (recovery, compact) =
        SECP256K1.sign_ecdsa_recoverable(&signed, ephemeral).serialize_compact();
    let signature = [&compact[..], &[i32::from(recovery) as u8]].concat();
    let mut body = Vec::new();
    let fields: [&dyn Encodable; 4] = [&&signature[..], &node_id(identity), &nonce, &AUTH_VERSION];
    alloy_rlp::encode_list::<_, dyn Encodable>(&fields, &mut body);
    body
}

fn read_ack(mut body: &[u8]) -> io::Result<(PublicKey, B256)> {
    let mut fields = Header::decode_bytes(&mut body, true).map_err(malformed)?;
    let key = public_key(B512::decode(&mut fields).map_err(malformed)?)?;
    Ok((key, B256::decode(&mut fields).map_err(malformed)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parser_of_acks_gives_a_nonce_that_is_there() {
        let id = node_id(&SecretKey::from_byte_array(&[7; 32]).unwrap());
        let ack = crate::wire::fields(&[&id, &B256::repeat_byte(9), &AUTH_VERSION]);
        dissent_parser_fuzz::check([ack], |bytes| {
            read_ack(bytes)
                .inspect(|(_, nonce)| {
                    assert!(bytes.windows(32).any(|part| part == nonce.as_slice()))
                })
                .is_ok()
        });
    }
}
