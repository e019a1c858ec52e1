//! Contracts that do one thing and stop, called with just about the gas for it.
//!
//! In a longer program, a client that wrongly lets an instruction pass runs out of gas on a later
//! one, and the results are the same. Here the transaction's success shows the instruction's price.

use super::{Dice, Generator};
use dissent_chain::Case;
use dissent_chain::case::{Calldata, Gas, Target, Transaction};

const CONTRACTS: usize = 3;

impl Generator<'_> {
    /// Adds the contracts to the case, and gives the transactions.
    pub(super) fn gas_probes(&mut self, case: &mut Case) -> Vec<Transaction> {
        let mut transactions = Vec::new();
        for _ in 0..CONTRACTS {
            let program = self.snippets(1, 1);
            let contract = self.add_contract(case, program);
            for slack in [self.rng.of(&[-1, -1, 1]), 0] {
                let call = Transaction::call(
                    self.rng.u8(..Target::SENDERS),
                    Some(contract.clone()),
                    Calldata::Bytes(Default::default()),
                    0,
                );
                transactions.push(Transaction {
                    gas: Gas::UpToStep { budget: self.budget(), at: u16::MAX, slack },
                    ..call
                });
            }
        }
        transactions
    }
}
