//! Names the rule behind a differing transaction. Findings are told apart by these names, so one
//! name should cover what clients do in one piece of code, and no more.
//!
//! The step before a difference is only a suspect. A wrong price of CALL shows as a precompile that
//! fails, as a halt, or once the callee has returned, and a wrong refund shows after the last step.
//! So wherever gas may be behind a difference, [`Experiments`] on two of the clients decide.

mod experiments;
mod precompile;
mod price;
mod probe;
mod split;
mod transaction;

pub(crate) use experiments::Experiments;
pub(crate) use precompile::all_called as precompiles_called;
pub(crate) use split::Run;
pub(crate) use transaction::of_validity;

use crate::properties::*;
use crate::{state_diff, storage_only};
use dissent_chain::Step;
use dissent_chain::opcode::{self, *};
use dissent_oracle::Cause;
use split::{Effect, Split};

/// `runs` are those of the two clients of the experiments.
pub(crate) fn of_runs(experiments: &mut Experiments, runs: &[Run; 2]) -> Option<Cause> {
    let split = Split::of(runs)?;
    let gap = match split.effect {
        Effect::Gas(gap) => Some(gap),
        Effect::Fails if is_collision(experiments, &split, runs) => return Some(CREATION.cause()),
        Effect::Fails => experiments.gap_with_more_gas(&split),
        Effect::Result => return Some(of_result(experiments, &split)),
    };
    Some(of_gas(experiments, &split, gap).unwrap_or_else(|| of_result(experiments, &split)))
}

/// Most campaigns meet it often, and it needs no experiment.
fn is_collision(experiments: &Experiments, split: &Split, runs: &[Run; 2]) -> bool {
    split.last().map_or(experiments.tx.to.is_create(), |last| creates(last.opcode))
        && storage_only::is_created_over(experiments.genesis(), &runs[0].trace)
}

/// `gap` is how much more the second client was seen to pay. Without it, only a probe can show that
/// gas is the cause.
fn of_gas(experiments: &mut Experiments, split: &Split, gap: Option<i64>) -> Option<Cause> {
    let Some(last) = split.last() else {
        return transaction::of_features(experiments)
            .or_else(|| gap.map(|_| transaction::of_start(experiments, split)));
    };
    if !split.all_left_the_frame() {
        return price::by_probes(experiments, last, gap).or_else(|| {
            match precompile::called(last).filter(|_| split.all_went_on()) {
                Some(call) => call.price(experiments, gap),
                None => gap.map(|gap| price::in_context(experiments, last, gap)),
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
    let gap = gap?;
    let around = match split.opener() {
        Some(opener) => price::by_probes(experiments, opener, Some(gap)),
        None => transaction::of_receipt(experiments, split.agreed),
    };
    let suspect = Some(last).filter(|last| last.opcode == SELFDESTRUCT).or(split.opener());
    Some(around.unwrap_or_else(|| {
        suspect.map_or_else(transaction::of_any, |step| price::in_context(experiments, step, gap))
    }))
}

fn of_result(experiments: &mut Experiments, split: &Split) -> Cause {
    let Some(last) = split.last() else {
        return match precompile::recipient(&experiments.tx) {
            Some(call) => call.result(experiments),
            None if experiments.tx.to.is_create() => CREATION.cause(),
            None => TRANSACTION_RESULT.cause(),
        };
    };
    if split.all_left_the_frame() && returns(last.opcode) {
        // The fault lies in how the result was taken.
        return match split.opener() {
            Some(opener) => result_of(opener),
            None if experiments.tx.to.is_create() => CREATION.cause(),
            None => TRANSACTION_RESULT.cause(),
        };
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
        BALANCE | SELFBALANCE => ACCOUNT_BALANCE.about(state_diff::ANY_ACCOUNT),
        other => OPCODE.about(family(other)),
    }
}

fn in_creation(experiments: &Experiments, split: &Split) -> bool {
    split.opener().map_or(experiments.tx.to.is_create(), |opener| creates(opener.opcode))
}

/// One name for opcodes that differ only in a count.
fn family(opcode: u8) -> String {
    match opcode {
        CREATE | CREATE2 => "contract creation".into(),
        LOG0..=LOG4 => "LOG".into(),
        PUSH1..=PUSH32 => "PUSH".into(),
        DUP1..=DUP16 => "DUP".into(),
        SWAP1..=SWAP16 => "SWAP".into(),
        other => opcode::name(other),
    }
}

fn returns(opcode: u8) -> bool {
    matches!(opcode, STOP | RETURN | REVERT)
}

fn calls(opcode: u8) -> bool {
    matches!(opcode, CALL | CALLCODE | DELEGATECALL | STATICCALL)
}

fn creates(opcode: u8) -> bool {
    matches!(opcode, CREATE | CREATE2)
}

fn opens_frame(opcode: u8) -> bool {
    calls(opcode) || creates(opcode)
}
