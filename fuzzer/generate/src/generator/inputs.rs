//! Input for precompiles and system contracts: well-formed, then sometimes cut, padded or corrupted.

use super::Generator;
use super::curves::{BLS12_381, BN254, Group};
use crate::RngExt;
use alloy_eips::eip4844::kzg_to_versioned_hash;
use alloy_primitives::{B256, U256, keccak256};
use dissent_chain::case::SystemContract;
use dissent_seal::{AddressBook, GENESIS_TIME};
use p256::ecdsa::signature::hazmat::PrehashSigner;
use p256::ecdsa::{Signature, SigningKey};
use sha2::{Digest, Sha256};
use std::sync::LazyLock;

const GWEI: u64 = 1_000_000_000;

fn word(value: impl TryInto<u64>) -> Vec<u8> {
    U256::from(value.try_into().unwrap_or(u64::MAX)).to_be_bytes_vec()
}

impl Generator<'_> {
    pub(crate) fn precompile_input(&mut self, number: u16) -> Vec<u8> {
        let ([bn_g1, bn_g2], [bls_g1, bls_g2]) = (&*BN254, &*BLS12_381);
        let input = match number {
            0x01 => self.rng.of(&*SECP256K1_SIGNATURES),
            0x05 => self.modexp(),
            0x06 => self.sum(bn_g1),
            0x07 => self.products(bn_g1, 1),
            0x08 => self.pairings(bn_g1, bn_g2),
            0x09 => self.blake2f(),
            0x0a => self.point_evaluation(),
            0x0b => self.sum(bls_g1),
            0x0c => self.products(bls_g1, 3),
            0x0d => self.sum(bls_g2),
            0x0e => self.products(bls_g2, 2),
            0x0f => self.pairings(bls_g1, bls_g2),
            0x10 => self.near(&bls_g1.modulus),
            0x11 => [self.near(&bls_g1.modulus), self.near(&bls_g1.modulus)].concat(),
            0x100 => self.rng.of(&*P256_SIGNATURES),
            _ => self.data(),
        };
        self.maybe_corrupt(input)
    }

    pub(crate) fn data(&mut self) -> Vec<u8> {
        let size = self.size();
        match self.rng.u8(..4) {
            0 => vec![self.rng.of(&[0, 1, 0xff]); size],
            1 => word(self.rng.u8(..4)),
            _ => self.rng.bytes(size),
        }
    }

    fn maybe_corrupt(&mut self, input: Vec<u8>) -> Vec<u8> {
        if self.rng.one_in(3) { self.corrupt(&input) } else { input }
    }

    pub(crate) fn corrupt(&mut self, bytes: &[u8]) -> Vec<u8> {
        let Some(at) = self.rng.index(bytes.len()) else { return self.data() };
        let mut bytes = bytes.to_vec();
        match self.rng.u8(..8) {
            0 => drop(bytes.pop()),
            1 | 2 => bytes.truncate(at),
            3 => bytes.extend(self.rng.of::<&[u8]>(&[&[0], &[1], &[0xff; 32]])),
            4 => bytes[at] ^= 1 << self.rng.u8(..8),
            5 => bytes[at] = self.rng.of(&[0, 1, 0x7f, 0x80, 0xff]),
            _ => bytes[at / 32 * 32..]
                .iter_mut()
                .zip(self.word().to_be_bytes::<32>())
                .for_each(|(old, new)| *old = new),
        }
        bytes
    }

    fn point(&mut self, group: &Group) -> Vec<u8> {
        let mut point = if self.rng.one_in(10) {
            group.outside_subgroup.clone()
        } else {
            self.rng.of(&group.points)
        };
        if self.rng.one_in(16) {
            let width = group.modulus.len();
            let part = self.rng.usize(..point.len() / width);
            point[part * width..][..width].copy_from_slice(&self.near(&group.modulus));
        }
        point
    }

    /// A number as wide as `bound`: small, or just under, at or over it.
    fn near(&mut self, bound: &[u8]) -> Vec<u8> {
        let mut number = if self.rng.one_in(3) { bound.to_vec() } else { vec![0; bound.len()] };
        let last = bound.len() - 1;
        number[last] = number[last].wrapping_add(self.rng.of(&[0, 1, 2, 0xff]));
        number
    }

    fn sum(&mut self, group: &Group) -> Vec<u8> {
        [self.point(group), self.point(group)].concat()
    }

    fn products(&mut self, group: &Group, most: usize) -> Vec<u8> {
        let term = |_| {
            let scalar = if self.rng.one_in(4) {
                self.word().to_be_bytes_vec()
            } else {
                self.near(&group.order)
            };
            [self.point(group), scalar].concat()
        };
        let terms = (0..most).map(term).collect::<Vec<_>>()[..self.rng.usize(1..=most)].concat();
        if most == 1 { terms } else { self.lengthen(terms, group.outside_subgroup.len() + 32) }
    }

    /// Sometimes adds items at infinity. They cost a client little time, and change the price.
    fn lengthen(&mut self, mut input: Vec<u8>, item_size: usize) -> Vec<u8> {
        /// EIP-2537's discounts end at 128 items.
        const MOST_ADDED: usize = 130;
        if self.rng.one_in(8) {
            input.resize(input.len() + item_size * self.rng.usize(..=MOST_ADDED), 0);
        }
        input
    }

    fn pairings(&mut self, first: &Group, second: &Group) -> Vec<u8> {
        (0..self.rng.of(&[0, 1, 1, 1, 2, 2, 3]))
            .flat_map(|_| [self.point(first), self.point(second)].concat())
            .collect()
    }

    fn modexp(&mut self) -> Vec<u8> {
        let lengths = [(); 3].map(|()| match self.rng.u8(..40) {
            0 => self.rng.of(&[64, 65, 128, 1024, 1025]),
            _ => self.rng.of(&[0, 0, 1, 1, 2, 8, 31, 32, 33]),
        });
        let numbers = lengths.map(|length| {
            let mut number = if self.rng.one_in(3) {
                self.rng.bytes(length)
            } else {
                vec![self.rng.of(&[0, 0, 0, 0xff]); length]
            };
            if let Some(last) = number.last_mut() {
                *last = self.rng.of(&[0, 1, 2, 3, 0xff]);
            }
            number
        });
        [lengths.map(word).concat(), numbers.concat()].concat()
    }

    fn blake2f(&mut self) -> Vec<u8> {
        let rounds: u32 = self.rng.of(&[0, 1, 10, 11, 12, 12, 300, u32::MAX]);
        [&rounds.to_be_bytes()[..], &self.rng.bytes(208), &[self.rng.of(&[0, 0, 1, 1, 2])]].concat()
    }

    /// The constant polynomials 0 and 1 have infinity as their proof at every point.
    fn point_evaluation(&mut self) -> Vec<u8> {
        const COMPRESSED: u8 = 0x80;
        const INFINITY: u8 = 0x40;
        let group = &BLS12_381[0];
        let infinity = [&[COMPRESSED | INFINITY][..], &[0; 47]].concat();
        let mut generator = group.points[1][16..64].to_vec();
        generator[0] |= COMPRESSED;
        let (commitment, value) =
            self.rng.of(&[(&infinity, 0), (&generator, 1), (&generator, 1), (&generator, 2)]);
        let hash = kzg_to_versioned_hash(commitment).to_vec();
        [hash, self.near(&group.order), word(value), commitment.clone(), infinity.clone()].concat()
    }

    /// A call that a system contract understands, with the value that it needs.
    pub(crate) fn system_input(&mut self) -> (SystemContract, Vec<u8>, U256) {
        let contract = self.rng.of(&SystemContract::ALL);
        let fee = self.rng.of(&[0, 1, 1, 1, 2, 1000]);
        let (input, value) = match contract {
            SystemContract::BeaconRoots => (word(GENESIS_TIME + 12 * self.rng.u64(..4)), 0),
            SystemContract::History => (word(self.rng.u64(..4)), 0),
            SystemContract::Withdrawals => (self.rng.bytes(56), fee),
            SystemContract::Consolidations => (self.rng.bytes(96), fee),
            SystemContract::Deposits => {
                let gwei = self.rng.of(&[1, 2, 18]) * GWEI;
                (self.deposit(gwei), gwei * GWEI)
            }
            SystemContract::BuilderDeposits => {
                let amount = GWEI.to_be_bytes().to_vec();
                ([self.rng.bytes(80), amount, self.rng.bytes(96)].concat(), GWEI * GWEI + fee)
            }
            SystemContract::BuilderExits => (self.rng.bytes(48), fee),
            SystemContract::Caller => (Vec::new(), fee),
        };
        (contract, self.maybe_corrupt(input), U256::from(value))
    }

    /// The contract checks the SSZ root of the deposit against its last argument.
    fn deposit(&mut self, gwei: u64) -> Vec<u8> {
        let hash = |parts: &[&[u8]]| Sha256::digest(parts.concat()).to_vec();
        let (key, credentials, signature) =
            (self.rng.bytes(48), self.rng.bytes(32), self.rng.bytes(96));
        let signature_root =
            hash(&[&hash(&[&signature[..64]]), &hash(&[&signature[64..], &[0; 32]])]);
        let root = hash(&[
            &hash(&[&hash(&[&key, &[0; 16]]), &credentials]),
            &hash(&[&gwei.to_le_bytes(), &[0; 24], &signature_root]),
        ]);
        let selector = keccak256("deposit(bytes,bytes,bytes,bytes32)")[..4].to_vec();
        let head = [selector, word(0x80), word(0xe0), word(0x120), root];
        let tail = [word(48), key, vec![0; 16], word(32), credentials, word(96), signature];
        [head.concat(), tail.concat()].concat()
    }
}

/// Hashes to sign, some of them at the edges of the scalar field.
const SIGNED: [B256; 3] = [B256::ZERO, B256::repeat_byte(0x5a), B256::repeat_byte(0xff)];

static SECP256K1_SIGNATURES: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    SIGNED.map(|hash| {
        let signature = AddressBook::standard().sender(0).sign(hash);
        [hash.to_vec(), word(27 + u8::from(signature.v())), signature.as_bytes()[..64].to_vec()]
            .concat()
    })
});

static P256_SIGNATURES: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let key = SigningKey::from_slice(&[1; 32]).expect("it is below the curve's order");
    SIGNED.map(|hash| {
        let signature: Signature =
            key.sign_prehash(hash.as_slice()).expect("the hash has 32 bytes");
        let public = key.verifying_key().to_encoded_point(false);
        [hash.as_slice(), &signature.to_bytes(), &public.as_bytes()[1..]].concat()
    })
});
