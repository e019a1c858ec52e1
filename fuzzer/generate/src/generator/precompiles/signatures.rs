//! Signatures for ECRECOVER and P256VERIFY. Any `r` and `s` are valid for some key, so these start from
//! the edges, and work out the key.

use super::points::added;
use crate::generator::Generator;
use alloy_primitives::{U256, uint};
use dissent_util::RngExt;
use p256::elliptic_curve::ff::Field;
use p256::elliptic_curve::ops::Reduce;
use p256::elliptic_curve::point::DecompressPoint;
use p256::elliptic_curve::sec1::ToEncodedPoint;
use p256::{AffinePoint, ProjectivePoint, Scalar};

const SECP256K1_GENERATOR_X: U256 =
    uint!(0x79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798_U256);
const P256_ORDER: U256 =
    uint!(0xffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551_U256);
const P256_MODULUS: U256 =
    uint!(0xffffffff00000001000000000000000000000000ffffffffffffffffffffffff_U256);

fn scalar(number: U256) -> Scalar {
    <Scalar as Reduce<p256::U256>>::reduce_bytes(&number.to_be_bytes::<32>().into())
}

/// The first point whose `x` is at least this, with that `x`.
fn point_from(x: U256) -> (U256, ProjectivePoint) {
    let at = |x: U256| {
        Option::<AffinePoint>::from(AffinePoint::decompress(
            &x.to_be_bytes::<32>().into(),
            0.into(),
        ))
    };
    let found = (0..)
        .map(|step: u64| x.wrapping_add(U256::from(step)) % P256_MODULUS)
        .find_map(|x| Some((x, at(x)?.into())));
    found.expect("half of all numbers are a point's coordinate")
}

/// Zeros for infinity.
fn coordinates(point: ProjectivePoint) -> Vec<u8> {
    let mut bytes = point.to_encoded_point(false).as_bytes()[1..].to_vec();
    bytes.resize(64, 0);
    bytes
}

impl Generator<'_> {
    pub(super) fn ecrecover(&mut self) -> Vec<u8> {
        let [hash, r, s] = [(); 3].map(|()| self.signature_part(dissent_seal::CURVE_ORDER));
        let v = match self.rng.u8(..8) {
            0 => U256::from(self.rng.of(&[0, 1, 26, 29, 30, 37])),
            1 => U256::from(27) | U256::ONE << self.rng.usize(8..256),
            _ => U256::from(self.rng.u8(27..=28)),
        };
        // With the generator as its point, and a hash that equals `s`, the key is at infinity.
        let (hash, r) = if self.rng.one_in(10) { (s, SECP256K1_GENERATOR_X) } else { (hash, r) };
        [hash, v, r, s].map(|it| it.to_be_bytes::<32>()).concat()
    }

    fn signature_part(&mut self, order: U256) -> U256 {
        match self.rng.u8(..8) {
            0 | 1 => U256::from_be_slice(&self.near(&order.to_be_bytes::<32>())),
            2 => (order >> 1_usize) + U256::from(self.rng.bool()),
            _ => U256::from_be_slice(&self.rng.bytes(32)),
        }
    }

    pub(super) fn p256_verify(&mut self) -> Vec<u8> {
        let [hash, x, s] = [(); 3].map(|()| self.signature_part(P256_ORDER));
        // A point's `x` may be above the order, and `r` is then what is left of it.
        let (x, point) = point_from(x);
        let (mut hash, mut r, mut s) = (hash, x % P256_ORDER, s);
        let inverse = |number| Option::from(Field::invert(&scalar(number))).unwrap_or(Scalar::ONE);
        let mut key = coordinates(
            (point * scalar(s) - ProjectivePoint::GENERATOR * scalar(hash)) * inverse(r),
        );
        match self.rng.u8(..12) {
            0 => r = x,
            1 => key[63] ^= 1,
            2 => key.fill(0),
            // The point that the check arrives at is infinity.
            3 => (hash, key) = (P256_ORDER - r, coordinates(ProjectivePoint::GENERATOR)),
            // A key with a small `x`, which can be written with the modulus added.
            4 | 5 => {
                let (x, own) = point_from(U256::from(self.rng.u8(..)));
                (hash, r, s, key) = (U256::ZERO, x, x, coordinates(own));
                if self.rng.bool() {
                    key.splice(
                        ..32,
                        added(&x.to_be_bytes::<32>(), &P256_MODULUS.to_be_bytes::<32>()),
                    );
                }
            }
            _ => {}
        }
        [[hash, r, s].map(|it| it.to_be_bytes::<32>()).concat(), key].concat()
    }
}
