//! Agrees on the keys of a session.

use super::frame::{Direction, Reader, Writer};
use super::{ecies, malformed};
use alloy_primitives::{B256, B512, keccak256};
use alloy_rlp::{Decodable, Encodable, Header};
use secp256k1::{Message, PublicKey, SECP256K1, SecretKey, rand};
use std::io::{self, Read, Write};
use std::net::TcpStream;

const AUTH_VERSION: u8 = 4;
/// EIP-8 asks for enough padding to tell its messages from the older ones by length.
const PADDING: usize = 128;
const UNCOMPRESSED_TAG: u8 = 4;

pub(crate) fn node_id(secret: &SecretKey) -> B512 {
    B512::from_slice(&secret.public_key(SECP256K1).serialize_uncompressed()[1..])
}

pub(crate) fn dial(
    mut stream: TcpStream,
    identity: &SecretKey,
    remote: &PublicKey,
) -> io::Result<(Reader, Writer)> {
    let (ephemeral, nonce) = (SecretKey::new(&mut rand::thread_rng()), B256::new(rand::random()));
    let auth = ecies::encrypt(remote, auth_body(identity, &ephemeral, remote, nonce));
    stream.write_all(&auth)?;

    let mut ack = vec![0; ecies::PREFIX_SIZE];
    stream.read_exact(&mut ack)?;
    ack.resize(ecies::PREFIX_SIZE + usize::from(u16::from_be_bytes([ack[0], ack[1]])), 0);
    stream.read_exact(&mut ack[ecies::PREFIX_SIZE..])?;
    let (remote_ephemeral, remote_nonce) = read_ack(&ecies::decrypt(identity, &ack)?)?;

    let agreed = ecies::agree(&remote_ephemeral, &ephemeral);
    let derive = |from: B256| keccak256([agreed, from].concat());
    let aes_secret = derive(derive(keccak256([remote_nonce, nonce].concat())));
    let mac_secret = derive(aes_secret);
    let ingress = Direction::new(aes_secret, mac_secret, nonce, &ack);
    let egress = Direction::new(aes_secret, mac_secret, remote_nonce, &auth);
    Ok((Reader::new(stream.try_clone()?, ingress), Writer::new(stream, egress)))
}

fn auth_body(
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
    body.resize(body.len() + PADDING, 0);
    body
}

fn read_ack(mut body: &[u8]) -> io::Result<(PublicKey, B256)> {
    let mut fields = Header::decode_bytes(&mut body, true).map_err(malformed)?;
    let key = B512::decode(&mut fields).map_err(malformed)?;
    let key = PublicKey::from_slice(&[&[UNCOMPRESSED_TAG], key.as_slice()].concat())
        .map_err(malformed)?;
    Ok((key, B256::decode(&mut fields).map_err(malformed)?))
}
