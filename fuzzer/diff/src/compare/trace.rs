//! Finds the first step at which traces differ.

use super::difference::{PartialMismatch, sides};
use dissent_chain::{Step, Trace, opcode};
use dissent_oracle::{Fact, Property, Side};

dissent_oracle::properties! {
    TRANSACTION_RESULT = Property::new("transaction-result", "the status or result of a transaction");
}

/// How many of the steps before a difference are kept with it.
const CONTEXT: usize = 4;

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

/// It gives the place, and leaves a closer cause to [`crate::cause`].
pub(super) fn compare(names: &[String], traces: &[&Trace]) -> Option<PartialMismatch> {
    let longest = traces.iter().map(|trace| trace.steps.len()).max()?;
    let at = |index: usize| traces.iter().map(move |trace| Next(trace.steps.get(index)));
    let (index, respect) = (0..longest).find_map(|index| {
        let first = at(index).next()?;
        Some((index, at(index).find_map(|next| next.difference(&first))?))
    })?;
    let message =
        |next: &Next| next.0.map_or("the transaction ends".into(), |step| format!("next: {step}"));
    let mut difference = after(&traces[0].steps[..index], sides(names, at(index), message));
    let lines = at(index).map(|next| next.0.map(Step::eip3155).unwrap_or_default());
    difference.location.next = names.iter().cloned().zip(lines).collect();
    difference.facts.insert(Fact::DiffersIn, respect.into());
    Some(difference)
}

/// The clients take these sides after the steps that they agree on.
pub(super) fn after(agreed: &[Step], sides: Vec<Side>) -> PartialMismatch {
    let mut difference = PartialMismatch::new(TRANSACTION_RESULT.cause(), sides);
    if let Some(last) = agreed.last() {
        let (index, name) = (agreed.len() - 1, opcode::name(last.opcode));
        difference.detail = Some(format!("step {index}: {last}"));
        difference.facts.insert(Fact::Opcode, name.clone().into());
        (difference.location.step, difference.location.opcode) = (Some(index), Some(name));
        difference.location.agreed =
            agreed[agreed.len().saturating_sub(CONTEXT)..].iter().map(Step::eip3155).collect();
    }
    difference
}

#[cfg(test)]
mod tests {
    use super::*;
    use dissent_chain::opcode::{ADD, POP, SLOAD};

    fn step(pc: u64, opcode: u8, gas: u64) -> Step {
        Step { depth: 1, pc, opcode, gas, memory_size: 0, stack: Vec::new(), checksums: Vec::new() }
    }

    fn compared<const N: usize>(steps: [Vec<Step>; N]) -> Option<PartialMismatch> {
        let traces = steps.map(|steps| Trace { steps, ..Trace::default() });
        compare(&["a", "b", "c"].map(String::from)[..N], &traces.each_ref())
    }

    #[test]
    fn the_step_before_the_first_difference_is_named() {
        let run = |left| vec![step(0, ADD, 5_000), step(1, SLOAD, 4_997), step(2, POP, left)];
        let found = compared([run(2_897), run(4_897), run(2_897)]).unwrap();
        assert_eq!(
            (found.location.step, found.location.opcode.as_deref()),
            (Some(1), Some("SLOAD"))
        );
        assert_eq!(found.facts[&Fact::DiffersIn], "gas".into());
        assert!(found.sides[0].clients.keys().eq(["a", "c"]) && found.sides.len() == 2);
    }

    #[test]
    fn a_trace_that_ends_early_differs_in_control_flow() {
        let found =
            compared([vec![step(0, ADD, 9), step(1, POP, 6)], vec![step(0, ADD, 9)]]).unwrap();
        assert_eq!(found.facts[&Fact::DiffersIn], "control flow".into());
        assert_eq!(found.sides[1].clients["b"], "the transaction ends");
    }

    #[test]
    fn checksums_count_only_where_both_clients_give_them() {
        let run = |checksums: &[u32]| vec![Step { checksums: checksums.into(), ..step(0, ADD, 9) }];
        assert!(compared([run(&[1, 2]), run(&[])]).is_none());
        let found = compared([run(&[1, 2]), run(&[1, 3])]).unwrap();
        assert_eq!(found.facts[&Fact::DiffersIn], "return data".into());
    }
}
