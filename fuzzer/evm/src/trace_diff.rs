//! Finds the first step at which traces differ.

use crate::difference::{Difference, sides};
use crate::properties::TRANSACTION_RESULT;
use dissent_chain::{Step, Trace, opcode};
use dissent_oracle::{Fact, Side};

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
pub(crate) fn compare(names: &[String], traces: &[&Trace]) -> Option<Difference> {
    let longest = traces.iter().map(|trace| trace.steps.len()).max()?;
    let at = |index: usize| traces.iter().map(move |trace| Next(trace.steps.get(index)));
    let (index, respect) = (0..longest).find_map(|index| {
        let first = at(index).next()?;
        Some((index, at(index).find_map(|next| next.difference(&first))?))
    })?;
    let words =
        |next: &Next| next.0.map_or("the transaction ends".into(), |step| format!("next: {step}"));
    let mut difference = after(&traces[0].steps[..index], sides(names, at(index), words));
    let lines = at(index).map(|next| next.0.map(Step::eip3155).unwrap_or_default());
    difference.spot.next = names.iter().cloned().zip(lines).collect();
    difference.facts.insert(Fact::DiffersIn, respect.into());
    Some(difference)
}

/// The clients take these sides after the steps that they agree on.
pub(crate) fn after(agreed: &[Step], sides: Vec<Side>) -> Difference {
    let mut difference = Difference::new(TRANSACTION_RESULT.cause(), sides);
    if let Some(last) = agreed.last() {
        let (index, name) = (agreed.len() - 1, opcode::name(last.opcode));
        difference.detail = Some(format!("step {index}: {last}"));
        difference.facts.insert(Fact::Opcode, name.clone().into());
        (difference.spot.step, difference.spot.opcode) = (Some(index), Some(name));
        difference.spot.agreed =
            agreed[agreed.len().saturating_sub(CONTEXT)..].iter().map(Step::eip3155).collect();
    }
    difference
}
