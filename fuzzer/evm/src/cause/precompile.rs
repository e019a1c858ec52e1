//! Calls of precompiles, which take no steps of their own.

use super::experiments::Experiments;
use super::probe::Probe;
use super::split::{Effect, Split};
use crate::draft::Draft;
use crate::properties::{PRECOMPILE, PRECOMPILE_GAS};
use alloy_primitives::{Address, U256};
use dissent_chain::opcode::*;
use dissent_chain::{SealedTx, Step};
use dissent_oracle::Cause;
use std::collections::BTreeSet;

const LAST_BEFORE_OSAKA: u64 = 0x11;
const P256VERIFY: u64 = 0x100;
const MODEXP: u64 = 0x05;

pub(super) struct Call {
    pub(super) address: u64,
    input_size: U256,
}

pub(super) fn called(step: &Step) -> Option<Call> {
    let input_size = match step.opcode {
        CALL | CALLCODE => step.stack.get(4)?,
        DELEGATECALL | STATICCALL => step.stack.get(3)?,
        _ => return None,
    };
    Call::new(Address::from_word(step.stack[1].into()), *input_size)
}

pub(super) fn recipient(tx: &Draft) -> Option<Call> {
    Call::new(*tx.to.to()?, U256::from(tx.input.len()))
}

/// The address of each precompile that a transaction calls.
pub(crate) fn all_called(steps: &[Step], tx: &SealedTx) -> BTreeSet<String> {
    let direct = Draft::of(tx).and_then(|tx| recipient(&tx));
    steps.iter().filter_map(called).chain(direct).map(|call| call.name()).collect()
}

impl Call {
    fn new(address: Address, input_size: U256) -> Option<Self> {
        let address = U256::from_be_slice(address.as_slice()).try_into().ok()?;
        matches!(address, 1..=LAST_BEFORE_OSAKA | P256VERIFY)
            .then_some(Self { address, input_size })
    }

    fn name(&self) -> String {
        format!("{:#04x}", self.address)
    }

    /// The instruction that calls it is known to cost the same in both clients.
    pub(super) fn price(&self, experiments: &mut Experiments, gap: Option<i64>) -> Option<Cause> {
        let differs = gap.is_some()
            || matches!(self.effect(experiments, self.input_size), Some(Effect::Gas(_)));
        differs.then(|| self.own_price())
    }

    pub(super) fn own_price(&self) -> Cause {
        PRECOMPILE_GAS.about(self.name())
    }

    pub(super) fn result(&self, experiments: &mut Experiments) -> Cause {
        // These pad an input that ends within their fixed fields, which takes code of its own.
        let fixed_fields = U256::from(match self.address {
            0x01 | 0x06 => 128,
            MODEXP | 0x07 => 96,
            _ => 0,
        });
        let only_when_padded = self.input_size < fixed_fields
            && matches!(self.effect(experiments, fixed_fields), None | Some(Effect::Gas(_)));
        PRECOMPILE
            .about(self.name() + if only_when_padded { ", on input that it must pad" } else { "" })
    }

    /// How the clients differ on a plain input of this size, with all the gas that it needs.
    fn effect(&self, experiments: &mut Experiments, size: U256) -> Option<Effect> {
        let mut probe = Probe::default();
        if self.address == MODEXP {
            // With no lengths it would compute nothing.
            let length = |probe: Probe, at: u8| probe.then(MSTORE, &[U256::from(at), U256::ONE]);
            probe = [0, 32, 64].into_iter().fold(probe, length);
        }
        let probe =
            probe.measure(STATICCALL, &[U256::MAX, U256::from(self.address), U256::ZERO, size]);
        let runs = probe.run(experiments)?;
        let split = Split::of(&runs)?;
        (split.last()?.opcode == STATICCALL).then_some(split.effect)
    }
}
