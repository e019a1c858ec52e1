//! Finds the first step at which traces differ, and names the instruction behind it.

use crate::diagnose::{Difference, sides};
use alloy_consensus::{Transaction, TxEnvelope};
use alloy_primitives::{Address, U256};
use dissent_chain::opcode::{self, *};
use dissent_chain::{Step, Trace};

/// Precompiles have addresses up to this.
const LAST_PRECOMPILE: u64 = 0x100;

/// A client's next step, if it has one. Equal unless [`Step::difference`] says otherwise.
struct Next<'a>(Option<&'a Step>);

impl Next<'_> {
    fn difference(&self, other: &Self) -> Option<&'static str> {
        match (self.0, other.0) {
            (Some(step), Some(other)) => step.difference(other),
            (None, None) => None,
            _ => Some("control flow"),
        }
    }
}

impl PartialEq for Next<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.difference(other).is_none()
    }
}

pub(crate) fn compare(names: &[String], traces: &[&Trace]) -> Option<Difference> {
    let longest = traces.iter().map(|trace| trace.steps.len()).max()?;
    let at = |index: usize| traces.iter().map(move |trace| Next(trace.steps.get(index)));
    let (index, respect) = (0..longest).find_map(|index| {
        let first = at(index).next()?;
        Some((index, at(index).find_map(|next| next.difference(&first))?))
    })?;
    let agreed = &traces[0].steps[..index];
    let words =
        |next: &Next| next.0.map_or("the transaction ends".into(), |step| format!("next: {step}"));
    let place = agreed
        .last()
        .map_or("before the first step".into(), |last| format!("step {}: {last}", index - 1));
    let deepest = at(index).filter_map(|next| Some(next.0?.depth)).max().unwrap_or(0);
    Some(Difference {
        cause: cause(agreed, respect, deepest),
        place,
        sides: sides(names, at(index), words),
    })
}

/// `next_depth` is the depth of the deepest step that any client takes next.
fn cause(agreed: &[Step], respect: &str, next_depth: u32) -> String {
    let Some(last) = agreed.last() else { return "the start of a transaction".into() };
    if next_depth < last.depth && matches!(last.opcode, STOP | RETURN | REVERT) {
        // Every client left the frame, so the fault lies in how its caller took the result.
        let opener = agreed.iter().rfind(|step| step.depth < last.depth).unwrap_or(last);
        return format!("the result of {}", instruction(opener));
    }
    match (respect, precompile_called(last)) {
        (_, Some(precompile)) => precompile,
        ("return data", None) if !opens_frame(last.opcode) => {
            "return data changes between calls".into()
        }
        _ => instruction(last),
    }
}

/// Names the cause where the steps agree, and only the receipt differs.
pub(crate) fn ending(trace: Option<&Trace>, tx: Option<&TxEnvelope>) -> String {
    let last = trace.and_then(|trace| trace.steps.last());
    let recipient = tx.and_then(TxEnvelope::to);
    match (recipient.and_then(precompile), last) {
        (Some(precompile), _) => precompile,
        (None, Some(last)) if !matches!(last.opcode, STOP | RETURN | REVERT) => instruction(last),
        _ if recipient.is_none() => "the gas or status of a creating transaction".into(),
        _ => "the gas or status of a transaction".into(),
    }
}

/// CREATE and CREATE2 share nearly all their code in any client, and so their bugs.
fn instruction(step: &Step) -> String {
    match step.opcode {
        CREATE | CREATE2 => "CREATE or CREATE2".into(),
        LOG0..=LOG4 => "LOG".into(),
        other => opcode::name(other),
    }
}

fn opens_frame(opcode: u8) -> bool {
    matches!(opcode, CALL | CALLCODE | DELEGATECALL | STATICCALL | CREATE | CREATE2)
}

fn precompile_called(step: &Step) -> Option<String> {
    let calls = opens_frame(step.opcode) && !matches!(step.opcode, CREATE | CREATE2);
    precompile(Address::from_word((*step.stack.get(1).filter(|_| calls)?).into()))
}

fn precompile(address: Address) -> Option<String> {
    let number: u64 = U256::from_be_slice(address.as_slice()).try_into().ok()?;
    (1..=LAST_PRECOMPILE).contains(&number).then(|| format!("precompile {number:#04x}"))
}
