//! Which accounts code and transactions name.

use super::{Dice, Generator};
use dissent_chain::Fork;
use dissent_chain::case::{SystemContract, Target};

impl Generator<'_> {
    pub(crate) fn target(&mut self) -> Target {
        match self.rng.u8(..10) {
            0 => self.bystander(),
            1 => self.created(),
            2 => self.contract(),
            _ if self.cast.is_empty() => self.bystander(),
            _ => self.rng.of(&self.cast),
        }
    }

    pub(super) fn contract(&mut self) -> Target {
        Target::Contract(self.rng.u8(..self.contracts.max(1)))
    }

    pub(super) fn callee(&mut self) -> Target {
        match self.target() {
            Target::Contract(index) if index >= self.contracts && !self.rng.one_in(30) => {
                if self.contracts == 0 { self.bystander() } else { self.contract() }
            }
            target => target,
        }
    }

    /// An account that has no code of the case's own.
    pub(super) fn bystander(&mut self) -> Target {
        match self.rng.u8(..16) {
            0..5 => Target::Sender(self.rng.u8(..Target::SENDERS)),
            5..11 => Target::Vacant(self.rng.u8(..Target::VACANT)),
            11..13 => Target::Coinbase,
            13 => Target::System(self.rng.of(&SystemContract::ALL)),
            _ => Target::Precompile(self.precompile()),
        }
    }

    /// Where a contract may come to be.
    pub(super) fn created(&mut self) -> Target {
        let by = match self.rng.u8(..3) {
            0 => Target::Sender(self.rng.u8(..Target::SENDERS)),
            _ => Target::Contract(self.rng.u8(..=self.contracts)),
        };
        if matches!(by, Target::Sender(_)) || self.rng.bool() {
            Target::Created { by: Box::new(by), nth: self.rng.of(&[0, 0, 0, 1, 2]) }
        } else {
            Target::Created2 { by: Box::new(by), salt: self.salt(), init: self.init_program() }
        }
    }

    /// Mostly one that the fork has, and the slow ones least.
    pub(super) fn precompile(&mut self) -> u16 {
        const FAST: [u16; 7] = [1, 2, 3, 4, 5, 6, 9];
        const SLOW: [(u16, Fork); 11] = [
            (7, Fork::Istanbul),
            (8, Fork::Istanbul),
            (0x0a, Fork::Cancun),
            (0x0b, Fork::Prague),
            (0x0c, Fork::Prague),
            (0x0d, Fork::Prague),
            (0x0e, Fork::Prague),
            (0x0f, Fork::Prague),
            (0x10, Fork::Prague),
            (0x11, Fork::Prague),
            (0x100, Fork::Osaka),
        ];
        let (slow, since) = self.rng.of(&SLOW);
        match self.rng.u8(..32) {
            0 => self.rng.of(&[0, slow, 0x12, 0xff, 0x101]),
            1..7 if since <= self.fork => slow,
            _ => self.rng.of(&FAST),
        }
    }

    pub(super) fn salt(&mut self) -> u8 {
        u8::from(self.rng.one_in(4))
    }

    pub(crate) fn any_program(&mut self) -> u8 {
        self.rng.u8(..self.programs.max(1))
    }

    pub(super) fn init_program(&mut self) -> u8 {
        if self.init_programs.is_empty() || self.rng.one_in(8) {
            self.any_program()
        } else {
            self.rng.of(&self.init_programs)
        }
    }
}
