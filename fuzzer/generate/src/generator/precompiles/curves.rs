//! Points for the curve precompiles, encoded as each expects.

use ark_ec::short_weierstrass::{Affine, SWCurveConfig};
use ark_ec::{AffineRepr, CurveGroup};
use ark_ff::{BigInteger, Field, PrimeField};
use std::sync::LazyLock;

/// The large ones give coordinates with no pattern.
const MULTIPLES: [u128; 6] = [1, 2, 3, 0xffff_ffff, u64::MAX as u128, u128::MAX];

pub(super) struct Group {
    /// Multiples of the generator, each followed by its negation, so that sums and pairings can cancel.
    pub points: Vec<Vec<u8>>,
    /// Each fails one check and passes the others, where the group has that check.
    pub invalid: Vec<Vec<u8>>,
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

/// On the curve but, where there is a cofactor, outside the subgroup.
pub(super) fn outside_subgroup<Curve: SWCurveConfig>() -> Affine<Curve> {
    let point = (2u64..).find_map(|x| Affine::get_point_from_x_unchecked(x.into(), false));
    point.expect("half of all numbers are a point's coordinate")
}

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
    let encode = |(x, y)| [coordinate(x), coordinate(y)].concat();
    let xy = |point: Affine<Curve>| point.xy().unwrap_or_default();
    let multiples =
        MULTIPLES.map(|factor| (Curve::GENERATOR * Curve::ScalarField::from(factor)).into_affine());
    let (outside, (x, y)) = (outside_subgroup::<Curve>(), xy(multiples[1]));
    let [zero, one, two, four, eight] = [0u64, 1, 2, 4, 8].map(Curve::BaseField::from);
    let invalid = [
        xy(outside),
        // Its order divides the cofactor.
        xy(ark_ec::scalar_mul::double_and_add_affine(&outside, Curve::ScalarField::MODULUS)
            .into_affine()),
        // It has the subgroup's order, on another curve that has the same formulas.
        (x * four, y * eight),
        (x, y + one),
        (x, zero),
        (zero, two),
    ];
    Group {
        points: multiples
            .into_iter()
            .flat_map(|point| [point, -point])
            .map(xy)
            .map(encode)
            .collect(),
        invalid: invalid.map(encode).into(),
        modulus: pad(<Curve::BaseField as Field>::BasePrimeField::MODULUS.to_bytes_be()),
        order: Curve::ScalarField::MODULUS.to_bytes_be(),
    }
}
