//! Whatever the swarm has switched on, in several contracts and transactions.

use crate::generator::swarm::Feature;
use crate::generator::{CodeRole, Generator};
use dissent_chain::Case;
use dissent_chain::case::AccountRef;
use dissent_util::RngExt;

impl Generator<'_> {
    pub(super) fn mixed(&mut self, case: &mut Case) {
        let conflicts = self.swarm.has(Feature::Conflicts);
        let contracts = self.rng.u8(1..=if conflicts { 2 } else { 5 });
        if self.swarm.has(Feature::Create) {
            for _ in 0..self.rng.usize(1..=2) {
                self.add_program(case, CodeRole::Runtime);
                self.add_program(case, CodeRole::Init);
            }
        }
        for index in 0..contracts {
            // It may name itself.
            self.address_pool.push(AccountRef::Contract(index));
            let program = self.program(CodeRole::Runtime);
            self.add_contract(case, program);
        }
        let mut transactions = match (conflicts, self.swarm.has(Feature::ExactGas)) {
            (true, _) => self.conflict(case),
            (false, true) => self.exact_gas(case),
            (false, false) => Vec::new(),
        };
        if self.swarm.has(Feature::OddAccounts) {
            case.accounts.extend((0..self.rng.usize(1..=2)).map(|_| self.odd_account()));
        }
        for _ in transactions.len()..self.rng.usize(5..=15) {
            let tx = self.transaction();
            transactions.insert(self.rng.usize(..=transactions.len()), tx);
        }
        self.spread(case, transactions);
        if self.rng.one_in(150) {
            self.add_forgery(case);
        }
    }
}
