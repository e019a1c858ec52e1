//! Real KZG proofs (EIP-4844), for polynomials of up to the second degree.

use super::curves::{BLS12_381, outside_subgroup};
use super::points::added;
use crate::generator::Generator;
use alloy_eips::eip4844::kzg_to_versioned_hash;
use alloy_primitives::hex;
use ark_bls12_381::{Fr, G1Affine, G1Projective, g1};
use ark_ec::AffineRepr;
use ark_ff::{BigInteger, PrimeField};
use ark_serialize::{CanonicalDeserialize, CanonicalSerialize};
use dissent_util::RngExt;
use std::sync::LazyLock;

/// The generator times the secret of Ethereum's KZG ceremony, and times its square.
static SETUP: LazyLock<[G1Affine; 2]> = LazyLock::new(|| {
    [
        hex!("ad3eb50121139aa34db1d545093ac9374ab7bca2c0f3bf28e27c8dcd8fc7cb42d25926fc0c97b336e9f0fb35e5a04c81"),
        hex!("8029c8ce0d2dce761a7f29c2df2290850c85bdfaec2955626d7acc8864aeb01fe16c9e156863dc63b6c22553910e27c1"),
    ]
    .map(|point| G1Affine::deserialize_compressed(&point[..]).expect("it is a point of the group"))
});

fn compressed(point: G1Projective) -> Vec<u8> {
    let mut bytes = Vec::new();
    point.serialize_compressed(&mut bytes).expect("memory takes every write");
    bytes
}

impl Generator<'_> {
    pub(super) fn point_evaluation(&mut self) -> Vec<u8> {
        let order = &BLS12_381[0].order;
        let [a, b, c, z] = [(); 4].map(|()| {
            let number = if self.rng.bool() { self.near(order) } else { self.rng.bytes(32) };
            Fr::from_be_bytes_mod_order(&number)
        });
        // For a + bx + cx², the quotient at z is b + cz + cx.
        let (one, [secret, squared]) = (G1Affine::generator(), *SETUP);
        let mut points = [one * a + secret * b + squared * c, one * (b + c * z) + secret * c];
        let mut numbers = [z, a + b * z + c * z * z].map(|it| it.into_bigint().to_bytes_be());
        let (which, flaw) = (self.rng.usize(..2), self.rng.u8(..14));
        match flaw {
            0 => numbers[which] = added(&numbers[which], order),
            1 => numbers[which] = self.near(order),
            2 => points[which] += one,
            3 => points[which] += outside_subgroup::<g1::Config>(),
            _ => {}
        }
        let mut points = points.map(compressed);
        if flaw == 4 {
            // The flags for compression, infinity and sign.
            points[which][0] ^= 0x80 >> self.rng.u8(..3);
        }
        let mut hash = kzg_to_versioned_hash(&points[0]);
        if flaw == 5 {
            hash[self.rng.of(&[0, 0, 1, 31])] ^= self.rng.of(&[1, 3]);
        }
        [hash.to_vec(), numbers.concat(), points.concat()].concat()
    }
}
