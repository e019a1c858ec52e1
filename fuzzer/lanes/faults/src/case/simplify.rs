//! The ways to make a fault case smaller, the largest steps first.

use crate::FaultCase;
use dissent_util::spans;

pub(crate) fn simplify(input: &FaultCase, nth: usize) -> Option<FaultCase> {
    let mut simpler = Vec::new();
    let mut offer = |change: &dyn Fn(&mut FaultCase)| {
        let mut changed = input.clone();
        change(&mut changed);
        simpler.push(changed);
    };
    if input.case.transactions().next().is_some() {
        offer(&|input| {
            input.case.blocks.iter_mut().for_each(|block| block.transactions.clear());
            (input.case.accounts, input.case.programs) = Default::default();
        });
    }
    if input.schedule.equivalences {
        offer(&|input| input.schedule.equivalences = false);
    }
    if input.schedule.reads_by_hash {
        offer(&|input| input.schedule.reads_by_hash = false);
    }
    if !input.gaps.is_empty() {
        offer(&|input| input.gaps.clear());
    }
    for span in spans(input.schedule.steps.len()) {
        offer(&|input| drop(input.schedule.steps.drain(span.clone())));
    }
    if input.schedule.nodes.len() > 1 {
        offer(&|input| drop(input.schedule.nodes.pop()));
    }
    let Some(nth) = nth.checked_sub(simpler.len()) else { return Some(simpler.swap_remove(nth)) };
    let case = dissent_generate::simplify::simplify(&input.case, nth)?;
    Some(FaultCase { case, ..input.clone() })
}
