//! Sums, products and pairings, with infinity or one invalid point at any position.

use super::curves::Group;
use crate::generator::Generator;
use alloy_primitives::U512;
use dissent_util::RngExt;

/// EIP-2537's discounts end at 128 terms.
const MOST_TERMS: usize = 131;

impl Generator<'_> {
    pub(super) fn sum(&mut self, group: &Group) -> Vec<u8> {
        let first = self.rng.usize(..group.points.len());
        // The same point, its negation or any other.
        let second = [first, first ^ 1, self.rng.usize(..group.points.len())][self.rng.usize(..3)];
        let points = [first, second].map(|index| (group, group.points[index].clone()));
        self.spoil(points.into()).concat()
    }

    pub(super) fn product(&mut self, group: &Group) -> Vec<u8> {
        let point = self.rng.of(&group.points);
        [self.spoil(vec![(group, point)]).concat(), self.scalar(group)].concat()
    }

    /// Terms at infinity cost a client little time, and change the price.
    pub(super) fn products(&mut self, group: &Group) -> Vec<u8> {
        let count =
            if self.rng.one_in(12) { self.magnitude(MOST_TERMS) } else { self.rng.usize(1..=3) };
        let points = (0..count).map(|_| (group, self.rng.of(&group.points))).collect();
        let mut terms: Vec<_> = self
            .spoil(points)
            .into_iter()
            .map(|point| [point, self.scalar(group)].concat())
            .collect();
        if self.rng.bool() {
            let total = if self.rng.one_in(4) {
                self.rng.usize(127..=129)
            } else {
                self.rng.usize(..=MOST_TERMS)
            };
            terms.resize(total.max(count), vec![0; terms[0].len()]);
            self.rng.shuffle(&mut terms);
        }
        terms.concat()
    }

    /// Half of them hold: e(aP, Q) e(P, -aQ) is one.
    pub(super) fn pairings(&mut self, first: &Group, second: &Group) -> Vec<u8> {
        let mut pairs = Vec::new();
        for _ in 0..self.rng.of(&[0, 1, 1, 1, 1, 1, 1, 1, 2]) {
            let multiple = self.rng.usize(..first.points.len());
            pairs.push([multiple, 0]);
            pairs.extend(
                (!self.rng.one_in(3)).then_some([0, multiple ^ usize::from(!self.rng.one_in(4))]),
            );
        }
        let points = pairs.into_iter().flat_map(|[p, q]| {
            [(first, first.points[p].clone()), (second, second.points[q].clone())]
        });
        let mut pairs: Vec<_> = self.spoil(points.collect()).chunks(2).map(<[_]>::concat).collect();
        if self.rng.one_in(4) {
            let at_infinity = vec![0; first.points[0].len() + second.points[0].len()];
            pairs.extend(vec![at_infinity; self.magnitude(33)]);
            self.rng.shuffle(&mut pairs);
        }
        pairs.concat()
    }

    /// Puts some points at infinity, and may make one invalid.
    fn spoil(&mut self, mut points: Vec<(&Group, Vec<u8>)>) -> Vec<Vec<u8>> {
        let odds = self.rng.of(&[2, 3, 12]);
        points.iter_mut().filter(|_| self.rng.one_in(odds)).for_each(|(_, point)| point.fill(0));
        if let Some((group, point)) = self.rng.pick(&mut points).filter(|_| self.rng.u8(..5) < 2) {
            let (width, parts) = (group.modulus.len(), point.len() / group.modulus.len());
            let part = &mut point[self.rng.usize(..parts) * width..][..width];
            match self.rng.u8(..6) {
                // The same number in the field, written another way.
                0 => part.copy_from_slice(&added(part, &group.modulus)),
                1 => part[self.rng.usize(..16)] ^= 1 << self.rng.u8(..8),
                _ => *point = self.rng.of(&group.invalid),
            }
        }
        points.into_iter().map(|(_, point)| point).collect()
    }

    fn scalar(&mut self, group: &Group) -> Vec<u8> {
        if self.rng.bool() { self.word().to_be_bytes_vec() } else { self.near(&group.order) }
    }

    pub(super) fn field_element(&mut self, modulus: &[u8]) -> Vec<u8> {
        if self.rng.bool() {
            return self.near(modulus);
        }
        let mut element = self.rng.bytes(modulus.len());
        let padding = modulus.iter().take_while(|&&byte| byte == 0).count();
        element[usize::from(self.rng.one_in(8))..=padding].fill(0);
        element
    }

    /// A number as wide as `bound`: small, or just under, at or over it.
    pub(super) fn near(&mut self, bound: &[u8]) -> Vec<u8> {
        let step = self.rng.of(&[U512::ZERO, U512::ONE, U512::from(2), U512::MAX]);
        let base = if step == U512::MAX || self.rng.one_in(3) { bound } else { &[] };
        U512::from_be_slice(base).wrapping_add(step).to_be_bytes::<64>()[64 - bound.len()..].into()
    }
}

/// As wide as the first.
pub(super) fn added(first: &[u8], second: &[u8]) -> Vec<u8> {
    let sum = U512::from_be_slice(first).wrapping_add(U512::from_be_slice(second));
    sum.to_be_bytes::<64>()[64 - first.len()..].into()
}
