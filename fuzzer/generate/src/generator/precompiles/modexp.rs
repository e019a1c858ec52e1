//! MODEXP's operands, around the lengths at which its price and its algorithm change.

use crate::generator::Generator;
use crate::generator::data::word;
use dissent_util::RngExt;

impl Generator<'_> {
    pub(super) fn modexp(&mut self) -> Vec<u8> {
        let mut lengths = [(); 3].map(|()| match self.rng.u8(..4) {
            0 => self.magnitude(100),
            _ => self.rng.of(&[0, 0, 1, 1, 2, 8, 31, 32, 32, 33, 64]),
        });
        // One long operand at a time keeps the work small. EIP-7823 ends them at 1,024 bytes.
        if self.rng.one_in(6) {
            let long = [self.magnitude(1_100), self.rng.usize(1_023..=1_025)][self.rng.usize(..2)];
            lengths[1] = lengths[1].min(2);
            lengths[self.rng.usize(..3)] = long;
        }
        let numbers = lengths.map(|length| self.big_number(length));
        let mut header = lengths.map(word);
        if self.rng.one_in(16) {
            header[self.rng.usize(..3)] = self.far_offset().to_be_bytes_vec();
        }
        [header.concat(), numbers.concat()].concat()
    }

    /// With leading zeros, or a power of two, or with its last byte odd, even or zero.
    fn big_number(&mut self, length: usize) -> Vec<u8> {
        let mut number = match self.rng.u8(..5) {
            0 | 1 => self.rng.bytes(length),
            2 => vec![0xff; length],
            _ => vec![0; length],
        };
        let Some(at) = self.rng.index(length) else { return number };
        match self.rng.u8(..6) {
            0 => number[..at].fill(0),
            1 => number[at] = 1 << self.rng.u8(..8),
            2 => {}
            _ => number[length - 1] = self.rng.of(&[0, 1, 2, 3, 0xff]),
        }
        number
    }
}
