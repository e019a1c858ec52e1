//! A small contract that runs a few instructions on given operands, with gas to spare.

use super::experiments::{AMPLE_GAS, Experiments};
use super::split::{TracedRun, excess};
use alloy_primitives::{Address, Bytes, TxKind, U256};
use dissent_chain::Account;
use dissent_chain::opcode::*;
use dissent_seal::TxFields;
use std::collections::BTreeMap;

const PROBE: Address = Address::repeat_byte(0xe1);
/// A contract that uses up all the gas that it is given.
pub(super) const BURNER: Address = Address::repeat_byte(0xe2);
pub(super) const VACANT: Address = Address::repeat_byte(0xe3);
/// Enough for SWAP16. It is the same for every instruction, and so is the gas that it takes.
const STACK_HEIGHT: usize = 17;

pub(super) fn word(address: Address) -> U256 {
    address.into_word().into()
}

#[derive(Clone, Default)]
pub(super) struct Probe {
    code: Vec<u8>,
    /// Where the instructions are whose prices count.
    measured: Vec<u64>,
    pub storage: BTreeMap<U256, U256>,
}

impl Probe {
    pub(super) fn with_memory(size: u64) -> Self {
        let grown = |last| Self::default().then(MSTORE8, &[U256::from(last), U256::ZERO]);
        size.checked_sub(1).map_or_else(Self::default, grown)
    }

    /// Operands come topmost first.
    pub(super) fn then(mut self, opcode: u8, operands: &[U256]) -> Self {
        for operand in operands.iter().rev() {
            self.code.push(PUSH32);
            self.code.extend(operand.to_be_bytes::<32>());
        }
        self.code.push(opcode);
        self
    }

    pub(super) fn measure(self, opcode: u8, operands: &[U256]) -> Self {
        let mut stack = operands.to_vec();
        stack.resize(STACK_HEIGHT, U256::ZERO);
        let mut probe = self.then(opcode, &stack);
        probe.measured.push(probe.code.len() as u64 - 1);
        probe.code.extend(vec![0; push_width(opcode)]);
        probe
    }

    /// How much more the second client pays for the first instruction whose price differs.
    pub(super) fn gas_difference(&self, experiments: &mut Experiments) -> Option<i64> {
        self.gas_difference_in(&self.run(experiments)?)
    }

    pub(super) fn gas_difference_as_init_code(&self, experiments: &mut Experiments) -> Option<i64> {
        let tx = TxFields { to: TxKind::Create, data: self.bytes(), ..experiments.plain(PROBE) };
        self.gas_difference_in(&experiments.run(tx, &[])?)
    }

    /// What the first client pays for each instruction.
    pub(super) fn prices(&self, experiments: &mut Experiments) -> Option<Vec<u64>> {
        let [run, _] = self.run(experiments)?;
        let price = |&pc: &u64| gas_around(&run, pc).map(|(from, to)| from.saturating_sub(to));
        self.measured.iter().map(price).collect()
    }

    pub(super) fn run(&self, experiments: &mut Experiments) -> Option<[TracedRun; 2]> {
        self.run_by(experiments.plain(PROBE), experiments)
    }

    /// Sends a transaction of the caller's own to it.
    pub(super) fn run_by(
        &self,
        tx: TxFields,
        experiments: &mut Experiments,
    ) -> Option<[TracedRun; 2]> {
        let contract = |code| Account { nonce: 1, code, ..Account::default() };
        let probe = Account {
            balance: U256::from(STACK_HEIGHT),
            storage: self.storage.clone(),
            ..contract(self.bytes())
        };
        let accounts = [(PROBE, probe), (BURNER, contract([INVALID].into()))];
        experiments.run(TxFields { to: PROBE.into(), ..tx }, &accounts)
    }

    fn bytes(&self) -> Bytes {
        [&self.code[..], &[STOP]].concat().into()
    }

    fn gas_difference_in(&self, [first, second]: &[TracedRun; 2]) -> Option<i64> {
        self.measured.iter().find_map(|&pc| {
            let ((from, to), (other_from, other_to)) =
                (gas_around(first, pc)?, gas_around(second, pc)?);
            // What a frame burns rests on what was left before it.
            let burns = opens_frame(self.code[pc as usize]) && to < from / 2;
            let gas_difference = excess(other_from, from).wrapping_sub(excess(other_to, to));
            (gas_difference != 0 && (!burns || from == other_from)).then_some(gas_difference)
        })
    }
}

/// The gas left before and after an instruction of the outermost frame, unless it halts there.
fn gas_around(run: &TracedRun, pc: u64) -> Option<(u64, u64)> {
    let mut steps = run.trace.steps.iter().filter(|step| step.depth == 1);
    let step = steps.find(|step| step.pc == pc)?;
    let left = match steps.next() {
        Some(next) => next.gas,
        None if returns(step.opcode) || step.opcode == SELFDESTRUCT => {
            AMPLE_GAS.checked_sub(run.receipt.gas_used()?).filter(|&left| left > 0)?
        }
        None => return None,
    };
    Some((step.gas, left))
}
