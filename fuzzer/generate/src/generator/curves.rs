//! Points for the curve precompiles, encoded as each expects.

use ark_ec::short_weierstrass::{Affine, SWCurveConfig};
use ark_ec::{AffineRepr, CurveGroup};
use ark_ff::{BigInteger, Field, PrimeField};
use std::sync::LazyLock;

/// The large ones give coordinates with no pattern.
const MULTIPLES: [u128; 4] = [1, 2, u64::MAX as u128, u128::MAX];

pub(super) struct Group {
    /// Infinity, then multiples of the generator from 1 up, each with its negation, so that sums and
    /// pairings can cancel.
    pub points: Vec<Vec<u8>>,
    /// On the curve but, where there is a cofactor, outside the subgroup.
    pub outside_subgroup: Vec<u8>,
    /// The base field's modulus, as wide as one coordinate.
    pub modulus: Vec<u8>,
    /// The subgroup's order, in 32 bytes.
    pub order: Vec<u8>,
}

/// EIP-196 and EIP-197 put the imaginary part of a coordinate first.
pub(super) static BN254: LazyLock<[Group; 2]> = LazyLock::new(|| {
    [group::<ark_bn254::g1::Config>(32, true), group::<ark_bn254::g2::Config>(32, true)]
});

/// EIP-2537 puts the real part first, and pads each part to 64 bytes.
pub(super) static BLS12_381: LazyLock<[Group; 2]> = LazyLock::new(|| {
    [group::<ark_bls12_381::g1::Config>(64, false), group::<ark_bls12_381::g2::Config>(64, false)]
});

fn group<Curve: SWCurveConfig>(width: usize, imaginary_first: bool) -> Group {
    let pad = |bytes: Vec<u8>| [vec![0; width - bytes.len()], bytes].concat();
    let coordinate = |value: Curve::BaseField| {
        let mut parts: Vec<_> = value
            .to_base_prime_field_elements()
            .map(|part| pad(part.into_bigint().to_bytes_be()))
            .collect();
        if imaginary_first {
            parts.reverse();
        }
        parts.concat()
    };
    let encode = |point: Affine<Curve>| {
        let (x, y) = point.xy().unwrap_or_default();
        [coordinate(x), coordinate(y)].concat()
    };
    let one = Curve::GENERATOR;
    let multiples = MULTIPLES.map(|factor| (one * Curve::ScalarField::from(factor)).into_affine());
    let points = multiples.into_iter().flat_map(|point| [point, -point]);
    let outside_subgroup =
        (2u64..).find_map(|x| Affine::get_point_from_x_unchecked(x.into(), false));
    Group {
        points: [Affine::zero()].into_iter().chain(points).map(encode).collect(),
        outside_subgroup: encode(outside_subgroup.unwrap_or(one)),
        modulus: pad(<Curve::BaseField as Field>::BasePrimeField::MODULUS.to_bytes_be()),
        order: Curve::ScalarField::MODULUS.to_bytes_be(),
    }
}
