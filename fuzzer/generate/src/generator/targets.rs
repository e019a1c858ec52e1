//! Which accounts code and transactions name.

use super::Generator;
use super::precompiles::PRECOMPILES;
use dissent_chain::case::{AccountRef, SystemContract};
use dissent_util::RngExt;

impl Generator<'_> {
    pub(crate) fn target(&mut self) -> AccountRef {
        match self.rng.u8(..10) {
            0 => self.non_contract(),
            1 => self.created(),
            2 => self.contract(),
            _ if self.address_pool.is_empty() => self.non_contract(),
            _ => self.rng.of(&self.address_pool),
        }
    }

    pub(crate) fn contract(&mut self) -> AccountRef {
        AccountRef::Contract(self.rng.u8(..self.contracts.max(1)))
    }

    pub(crate) fn callee(&mut self) -> AccountRef {
        match self.target() {
            AccountRef::Contract(index) if index >= self.contracts && !self.rng.one_in(30) => {
                if self.contracts == 0 {
                    self.non_contract()
                } else {
                    self.contract()
                }
            }
            target => target,
        }
    }

    /// An account that has no code of the case's own.
    pub(crate) fn non_contract(&mut self) -> AccountRef {
        match self.rng.u8(..16) {
            0..5 => AccountRef::Sender(self.rng.u8(..AccountRef::SENDERS)),
            5..11 => AccountRef::Vacant(self.rng.u8(..AccountRef::VACANT)),
            11..13 => AccountRef::Coinbase,
            13 => AccountRef::System(self.rng.of(&SystemContract::ALL)),
            _ => AccountRef::Precompile(self.precompile()),
        }
    }

    /// Where a contract may come to be.
    pub(crate) fn created(&mut self) -> AccountRef {
        let by = match self.rng.u8(..3) {
            0 => AccountRef::Sender(self.rng.u8(..AccountRef::SENDERS)),
            _ => AccountRef::Contract(self.rng.u8(..=self.contracts)),
        };
        if matches!(by, AccountRef::Sender(_)) || self.rng.bool() {
            AccountRef::Created { by: Box::new(by), nth: self.rng.of(&[0, 0, 0, 1, 2]) }
        } else {
            AccountRef::Created2 { by: Box::new(by), salt: self.salt(), init: self.init_program() }
        }
    }

    /// Mostly one that the fork has, and the slow ones least.
    pub(crate) fn precompile(&mut self) -> u16 {
        const FAST: [u16; 7] = [1, 2, 3, 4, 5, 6, 9];
        let (slow, since, _) = self.rng.of(&PRECOMPILES);
        match self.rng.u8(..32) {
            0 => self.rng.of(&[0, slow, 0x12, 0xff, 0x101]),
            1..6 if since <= self.fork => slow,
            _ => self.rng.of(&FAST),
        }
    }

    pub(crate) fn salt(&mut self) -> u8 {
        u8::from(self.rng.one_in(4))
    }

    pub(crate) fn any_program(&mut self) -> u8 {
        self.rng.u8(..self.programs.max(1))
    }

    pub(crate) fn init_program(&mut self) -> u8 {
        if self.init_programs.is_empty() || self.rng.one_in(8) {
            self.any_program()
        } else {
            self.rng.of(&self.init_programs)
        }
    }
}
