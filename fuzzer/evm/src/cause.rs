//! Names the rule behind a differing step. Findings are told apart by these names, so one name should
//! cover what clients do in one piece of code, and no more.

use alloy_consensus::Transaction;
use alloy_primitives::{Address, U256};
use dissent_chain::opcode::{self, *};
use dissent_chain::{SealedTx, Step};
use std::collections::BTreeSet;

/// Precompiles have addresses up to this.
const LAST_PRECOMPILE: u64 = 0x100;
/// CREATE, CREATE2 and a creating transaction share nearly all their code in any client.
pub(crate) const CREATION: &str = "contract creation";

/// `next_depths` has the depth of each client's next step, or 0 where its transaction ends.
pub(crate) fn of_step(
    agreed: &[Step],
    respect: &str,
    next_depths: &[u32],
    tx: &SealedTx,
) -> String {
    let Some(last) = agreed.last() else {
        return if creates(tx) { CREATION } else { "the start of a transaction" }.into();
    };
    if next_depths.iter().all(|&depth| depth < last.depth) && ends_frame(last.opcode) {
        // Every client left the frame, so the fault lies in how its caller took the result.
        let opener = agreed.iter().rfind(|step| step.depth < last.depth).unwrap_or(last);
        return format!("the result of {}", instruction(opener.opcode));
    }
    // A client that halts on a call has not got as far as the callee.
    let all_went_on = next_depths.iter().all(|&depth| depth == last.depth);
    match precompile_called(last).filter(|_| all_went_on) {
        Some(precompile) => precompile,
        None if respect == "return data" && !opens_frame(last.opcode) => {
            "return data changes between calls".into()
        }
        None => instruction(last.opcode),
    }
}

/// The steps agree, and only the receipt differs.
pub(crate) fn of_receipt(steps: &[Step], tx: &SealedTx) -> String {
    match (recipient_precompile(tx), steps.last()) {
        (Some(precompile), _) => precompile,
        (None, Some(last)) if !ends_frame(last.opcode) => instruction(last.opcode),
        (None, None) if creates(tx) => CREATION.into(),
        (None, Some(_)) if creates(tx) => format!("the result of {CREATION}"),
        _ => "the gas or status of a transaction".into(),
    }
}

/// Each precompile that a transaction calls.
pub(crate) fn precompiles(steps: &[Step], tx: &SealedTx) -> BTreeSet<String> {
    steps.iter().filter_map(precompile_called).chain(recipient_precompile(tx)).collect()
}

fn recipient_precompile(tx: &SealedTx) -> Option<String> {
    let tx = tx.decode()?;
    precompile(tx.to()?, U256::from(tx.input().len()))
}

fn creates(tx: &SealedTx) -> bool {
    tx.decode().is_some_and(|tx| tx.is_create())
}

fn instruction(opcode: u8) -> String {
    match opcode {
        CREATE | CREATE2 => CREATION.into(),
        LOG0..=LOG4 => "LOG".into(),
        // As a difference in state dumps is named.
        BALANCE | SELFBALANCE => "the balance of an account".into(),
        other => opcode::name(other),
    }
}

fn ends_frame(opcode: u8) -> bool {
    matches!(opcode, STOP | RETURN | REVERT)
}

fn opens_frame(opcode: u8) -> bool {
    matches!(opcode, CALL | CALLCODE | DELEGATECALL | STATICCALL | CREATE | CREATE2)
}

fn precompile_called(step: &Step) -> Option<String> {
    let input_size = match step.opcode {
        CALL | CALLCODE => step.stack.get(4)?,
        DELEGATECALL | STATICCALL => step.stack.get(3)?,
        _ => return None,
    };
    precompile(Address::from_word(step.stack[1].into()), *input_size)
}

fn precompile(address: Address, input_size: U256) -> Option<String> {
    let number: u64 = U256::from_be_slice(address.as_slice()).try_into().ok()?;
    // These pad an input that ends within their fixed fields, which takes code of its own.
    let fixed_fields = match number {
        0x01 | 0x06 => 128,
        0x05 | 0x07 => 96,
        _ => 0,
    };
    let padded =
        if input_size < U256::from(fixed_fields) { ", on input that it must pad" } else { "" };
    (1..=LAST_PRECOMPILE).contains(&number).then(|| format!("precompile {number:#04x}{padded}"))
}
