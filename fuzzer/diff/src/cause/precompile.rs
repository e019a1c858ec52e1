//! Calls of precompiles, which take no steps of their own.

use super::experiments::Experiments;
use super::probe::Probe;
use super::split::{Split, StepEffect};
use alloy_primitives::{Address, U256};
use dissent_chain::opcode::*;
use dissent_chain::{SealedTx, Step};
use dissent_oracle::{Cause, Property};
use dissent_seal::TxFields;
use std::collections::BTreeSet;

dissent_oracle::properties! {
    PRECOMPILE = Property::new("precompile", "the result of precompile {}");
    PRECOMPILE_GAS = Property::new("precompile-gas", "the gas cost of precompile {}");
}

const LAST_BEFORE_OSAKA: u64 = 0x11;
const P256VERIFY: u64 = 0x100;
const MODEXP: u64 = 0x05;

pub(crate) struct PrecompileCall {
    pub address: u64,
    input_size: U256,
}

pub(crate) fn called(step: &Step) -> Option<PrecompileCall> {
    let input_size = match step.opcode {
        CALL | CALLCODE => step.stack.get(4)?,
        DELEGATECALL | STATICCALL => step.stack.get(3)?,
        _ => return None,
    };
    PrecompileCall::new(Address::from_word(step.stack[1].into()), *input_size)
}

pub(crate) fn recipient(tx: &TxFields) -> Option<PrecompileCall> {
    PrecompileCall::new(*tx.to.to()?, U256::from(tx.data.len()))
}

/// The address of each precompile that a transaction calls.
pub(crate) fn all_called(steps: &[Step], tx: &SealedTx) -> BTreeSet<String> {
    let direct = TxFields::of(tx).and_then(|tx| recipient(&tx));
    steps.iter().filter_map(called).chain(direct).map(|call| call.name()).collect()
}

impl PrecompileCall {
    fn new(address: Address, input_size: U256) -> Option<Self> {
        let address = U256::from_be_slice(address.as_slice()).try_into().ok()?;
        matches!(address, 1..=LAST_BEFORE_OSAKA | P256VERIFY)
            .then_some(Self { address, input_size })
    }

    fn name(&self) -> String {
        format!("{:#04x}", self.address)
    }

    /// The instruction that calls it is known to cost the same in both clients.
    pub(crate) fn price(
        &self,
        experiments: &mut Experiments,
        gas_difference: Option<i64>,
    ) -> Option<Cause> {
        let differs = gas_difference.is_some()
            || matches!(self.effect(experiments, self.input_size), Some(StepEffect::Gas(_)));
        differs.then(|| self.own_price())
    }

    pub(crate) fn own_price(&self) -> Cause {
        PRECOMPILE_GAS.about(self.name())
    }

    pub(crate) fn result(&self, experiments: &mut Experiments) -> Cause {
        // These pad an input that ends within their fixed fields, which takes code of its own.
        let fixed_fields = U256::from(match self.address {
            0x01 | 0x06 => 128,
            MODEXP | 0x07 => 96,
            _ => 0,
        });
        let only_when_padded = self.input_size < fixed_fields
            && matches!(self.effect(experiments, fixed_fields), None | Some(StepEffect::Gas(_)));
        PRECOMPILE
            .about(self.name() + if only_when_padded { ", on input that it must pad" } else { "" })
    }

    /// How the clients differ on a plain input of this size, with all the gas that it needs.
    fn effect(&self, experiments: &mut Experiments, size: U256) -> Option<StepEffect> {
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
