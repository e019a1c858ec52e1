//! Names the rule behind a differing transaction. Findings are told apart by these names, so one
//! name should cover what clients do in one piece of code, and no more.
//!
//! The step before a difference need not be its cause. A wrong price of CALL shows as a precompile
//! that fails, as a halt, or once the callee has returned, and a wrong refund shows after the last
//! step. So wherever gas may be behind a difference, [`Experiments`] on two of the clients decide.

pub(crate) mod experiments;
pub(crate) mod precompile;
pub(crate) mod price;
mod probe;
pub(crate) mod split;
pub(crate) mod transaction;

use crate::compare::state::{self, ACCOUNT_BALANCE};
use crate::compare::storage_only;
use crate::compare::trace::TRANSACTION_RESULT;
use dissent_chain::Step;
use dissent_chain::opcode::*;
use dissent_oracle::{Cause, Property};
use experiments::Experiments;
use split::{Split, StepEffect, TracedRun};

dissent_oracle::properties! {
    /// What an instruction leaves behind, or whether it halts for a reason other than gas.
    OPCODE = Property::new("opcode", "the result of {}");
    /// CREATE, CREATE2 and a creating transaction share nearly all their code in any client.
    CREATION = Property::new("creation", "the result of contract creation");
    RETURN_DATA = Property::new("return-data", "return data changes between calls");
}

/// `runs` are those of the two clients of the experiments.
pub(crate) fn of_runs(experiments: &mut Experiments, runs: &[TracedRun; 2]) -> Option<Cause> {
    let split = Split::of(runs)?;
    let gas_difference = match split.effect {
        StepEffect::Gas(gas_difference) => Some(gas_difference),
        StepEffect::Fails if is_collision(experiments, &split, runs) => {
            return Some(CREATION.cause());
        }
        StepEffect::Fails => gas_difference_with_more_gas(experiments, &split),
        StepEffect::Result => return Some(of_result(experiments, &split)),
    };
    Some(
        of_gas(experiments, &split, gas_difference)
            .unwrap_or_else(|| of_result(experiments, &split)),
    )
}

/// Where one client fails, gives the failing frame more gas. If both then get through, and only
/// their gas differs, gives how much more the second paid.
fn gas_difference_with_more_gas(experiments: &mut Experiments, split: &Split) -> Option<i64> {
    let runs = experiments.run_with_more_gas(split)?;
    let again = Split::of(&runs)?;
    let callee = |step: &Step| precompile::called(step).map(|call| call.address);
    let last = |split: &Split| split.last().map(|step| (step.opcode, callee(step)));
    match again.effect {
        StepEffect::Gas(gas_difference) if last(&again) == last(split) => Some(gas_difference),
        _ => None,
    }
}

/// Most campaigns meet it often, and it needs no experiment.
fn is_collision(experiments: &Experiments, split: &Split, runs: &[TracedRun; 2]) -> bool {
    split.last().map_or(experiments.tx.to.is_create(), |last| creates(last.opcode))
        && storage_only::is_created_over(experiments.genesis, &runs[0].trace)
}

/// `gas_difference` is how much more the second client was seen to pay. Without it, only a probe can show that
/// gas is the cause.
fn of_gas(
    experiments: &mut Experiments,
    split: &Split,
    gas_difference: Option<i64>,
) -> Option<Cause> {
    let Some(last) = split.last() else {
        return transaction::of_features(experiments)
            .or_else(|| gas_difference.map(|_| transaction::of_start(experiments, split)));
    };
    if !split.all_left_the_frame() {
        return price::by_probes(experiments, last, gas_difference).or_else(|| {
            match precompile::called(last).filter(|_| split.all_went_on()) {
                Some(call) => call.price(experiments, gas_difference),
                None => gas_difference
                    .map(|gas_difference| price::in_context(experiments, last, gas_difference)),
            }
        });
    }
    // What comes back from a frame rests on its last step, and on whatever opened it.
    if returns(last.opcode) || last.opcode == SELFDESTRUCT {
        let own = price::by_probes(experiments, last, None);
        let deposits = last.opcode == RETURN && in_creation(experiments, split);
        if own.is_some() || deposits && price::deposit_differs(experiments, last) {
            return own.or(Some(price::of(CREATE)));
        }
    }
    let gas_difference = gas_difference?;
    let around = match split.opener() {
        Some(opener) => price::by_probes(experiments, opener, Some(gas_difference)),
        None => transaction::of_receipt(experiments, split.agreed),
    };
    let likeliest = Some(last).filter(|last| last.opcode == SELFDESTRUCT).or(split.opener());
    Some(around.unwrap_or_else(|| {
        likeliest.map_or_else(transaction::of_any, |step| {
            price::in_context(experiments, step, gas_difference)
        })
    }))
}

fn of_result(experiments: &mut Experiments, split: &Split) -> Cause {
    let of_transaction = if experiments.tx.to.is_create() { CREATION } else { TRANSACTION_RESULT };
    let Some(last) = split.last() else {
        let call = precompile::recipient(&experiments.tx);
        return call.map_or(of_transaction.cause(), |call| call.result(experiments));
    };
    if split.all_left_the_frame() && returns(last.opcode) {
        // The fault lies in how the result was taken.
        return split.opener().map_or(of_transaction.cause(), result_of);
    }
    // A client that halts on a call has not got as far as the callee.
    match precompile::called(last).filter(|_| split.all_went_on()) {
        Some(call) => call.result(experiments),
        None if split.only_return_data_differs() && !opens_frame(last.opcode) => {
            RETURN_DATA.cause()
        }
        None => result_of(last),
    }
}

fn result_of(step: &Step) -> Cause {
    match step.opcode {
        CREATE | CREATE2 => CREATION.cause(),
        // As a difference in state dumps is named.
        BALANCE | SELFBALANCE => ACCOUNT_BALANCE.about(state::ANY_ACCOUNT),
        other => OPCODE.about(price::family(other)),
    }
}

fn in_creation(experiments: &Experiments, split: &Split) -> bool {
    split.opener().map_or(experiments.tx.to.is_create(), |opener| creates(opener.opcode))
}
