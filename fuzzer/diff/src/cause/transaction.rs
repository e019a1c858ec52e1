//! Gas that a transaction pays or gets back outside its steps, and the part of it that is to blame.

use super::experiments::Experiments;
use super::probe::{Probe, VACANT};
use super::split::{Split, StepEffect, TracedRun};
use super::{precompile, price};
use alloy_consensus::TxType;
use alloy_primitives::{TxKind, U256};
use dissent_chain::Step;
use dissent_chain::opcode::{CREATE, INVALID, MLOAD, SSTORE};
use dissent_oracle::{Cause, Property};
use dissent_seal::TxFields;

dissent_oracle::properties! {
    INTRINSIC_GAS = Property::new("intrinsic-gas", "the intrinsic gas of {}");
    /// Every step costs the same, and the receipt's gas differs.
    TRANSACTION_GAS = Property::new("transaction-gas", "the gas used or refund of {}");
}

const ANY: &str = "a transaction";
const WITH_CALLDATA: &str = "a transaction with calldata";
const SET_CODE: &str = "a set-code transaction (EIP-7702)";

pub(super) fn of_any() -> Cause {
    TRANSACTION_GAS.about(ANY)
}

/// One client rejects the transaction. Gives a cause if that is only for its gas limit.
pub(crate) fn of_validity(experiments: &mut Experiments) -> Option<Cause> {
    experiments.is_accepted_with_more_gas().then(|| of_least_gas(experiments))?
}

/// No step agrees, and no part of the transaction shows a difference by itself.
pub(super) fn of_start(experiments: &Experiments, split: &Split) -> Cause {
    match precompile::recipient(&experiments.tx) {
        _ if !split.only_the_receipt_differs() => INTRINSIC_GAS.about(ANY),
        Some(call) => call.own_price(),
        None if experiments.tx.to.is_create() => price::of(CREATE),
        None => of_any(),
    }
}

/// Every step agrees.
pub(super) fn of_receipt(experiments: &mut Experiments, steps: &[Step]) -> Option<Cause> {
    of_features(experiments)
        .or_else(|| {
            let stores = steps.iter().any(|step| step.opcode == SSTORE);
            let runs = stores.then(|| uncapped(storage_changes()).run(experiments))?;
            blame(runs, "a transaction with SSTORE")
        })
        .or_else(|| of_cap(experiments))
}

/// Sends each part of the transaction by itself, the plainest first.
pub(super) fn of_features(experiments: &mut Experiments) -> Option<Cause> {
    of_least_gas(experiments).or_else(|| {
        // A refund may rest on whether the transaction succeeds.
        let tx = set_code(experiments)?;
        let mut send = |probe: Probe| blame(probe.run_by(tx.clone(), experiments), SET_CODE);
        send(halting()).or_else(|| send(uncapped(Probe::default()))).or_else(|| of_cap(experiments))
    })
}

/// Intrinsic gas, and the floor that EIP-7623 sets.
fn of_least_gas(experiments: &mut Experiments) -> Option<Cause> {
    let (tx, plain) = (experiments.tx.clone(), experiments.plain(VACANT));
    let TxFields { kind, blob_fee_cap, blob_hashes, access_list, .. } = tx;
    let with_calldata =
        (!tx.data.is_empty()).then(|| TxFields { data: tx.data.clone(), ..plain.clone() });
    let with_value = TxFields { value: U256::ONE, ..plain.clone() };
    let with_list = TxFields { kind: TxType::Eip2930, access_list, ..plain.clone() };
    let with_blobs = TxFields { kind, blob_fee_cap, blob_hashes, ..plain.clone() };
    let parts = [
        (ANY, Some(plain.clone())),
        ("a transaction with value", (!tx.value.is_zero()).then_some(with_value)),
        (WITH_CALLDATA, with_calldata.clone()),
        (
            "a transaction with an access list",
            Some(with_list).filter(|it| !it.access_list.is_empty()),
        ),
        ("a blob transaction (EIP-4844)", (kind == TxType::Eip4844).then_some(with_blobs)),
        (SET_CODE, set_code(experiments)),
    ];
    let mut at_the_start = |(name, tx): (_, Option<TxFields>)| {
        blame(halting().run_by(tx?, experiments), name).filter(|cause| cause.is(&INTRINSIC_GAS))
    };
    parts
        .into_iter()
        .find_map(&mut at_the_start)
        .or_else(|| {
            let data = [&[INVALID], tx.data.get(1..).unwrap_or_default()].concat().into();
            let creation =
                tx.to.is_create().then_some(TxFields { to: TxKind::Create, data, ..plain })?;
            blame(experiments.run(creation, &[]), "a transaction that creates a contract")
        })
        // The floor shows only where little else is used.
        .or_else(|| blame(experiments.run(with_calldata?, &[]), WITH_CALLDATA))
}

fn of_cap(experiments: &mut Experiments) -> Option<Cause> {
    let set_and_clear = |probe: Probe, slot: u8| {
        let slot = U256::from(slot);
        probe.then(SSTORE, &[slot, U256::ONE]).then(SSTORE, &[slot, U256::ZERO])
    };
    let runs = (0..8).fold(Probe::default(), set_and_clear).run(experiments);
    blame(runs, "a transaction whose refund is capped")
}

fn set_code(experiments: &Experiments) -> Option<TxFields> {
    let TxFields { kind, authorizations, .. } = experiments.tx.clone();
    (kind == TxType::Eip7702).then(|| TxFields {
        kind,
        authorizations,
        ..experiments.plain(VACANT)
    })
}

/// A difference among the steps is none of the transaction's own.
fn blame(runs: Option<[TracedRun; 2]>, subject: &str) -> Option<Cause> {
    let runs = runs?;
    let split = Split::of(&runs).filter(|split| matches!(split.effect, StepEffect::Gas(_)))?;
    match split.only_the_receipt_differs() {
        true => Some(TRANSACTION_GAS.about(subject)),
        false => split.agreed.is_empty().then(|| INTRINSIC_GAS.about(subject)),
    }
}

/// Its one step shows the gas at the start. It uses all the rest, so no refund is capped.
fn halting() -> Probe {
    Probe::default().then(INVALID, &[])
}

/// Goes on to use so much gas on memory that no refund is capped.
fn uncapped(probe: Probe) -> Probe {
    probe.then(MLOAD, &[U256::from(1 << 20)])
}

/// Every way to write a slot twice, from empty and from set.
fn storage_changes() -> Probe {
    (0..18_u8).fold(Probe::default(), |mut probe, slot| {
        let [key, original, first, second] =
            [slot, slot / 9, slot / 3 % 3, slot % 3].map(U256::from);
        probe.storage.extend((!original.is_zero()).then_some((key, original)));
        probe.then(SSTORE, &[key, first]).then(SSTORE, &[key, second])
    })
}
