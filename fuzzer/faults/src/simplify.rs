//! The ways to make a drill smaller, the largest steps first.

use crate::Drill;
use dissent_oracle::spans;

pub(crate) fn simplify(drill: &Drill, nth: usize) -> Option<Drill> {
    let changed = |change: &dyn Fn(&mut Drill)| {
        let mut simpler = drill.clone();
        change(&mut simpler);
        simpler
    };
    let mut simpler = Vec::new();
    if drill.case.transactions().next().is_some() {
        simpler.push(changed(&|drill| {
            drill.case.blocks.iter_mut().for_each(|block| block.transactions.clear());
            (drill.case.accounts, drill.case.programs) = Default::default();
        }));
    }
    simpler
        .extend(drill.plot.equivalences.then(|| changed(&|drill| drill.plot.equivalences = false)));
    simpler.extend(
        drill.plot.reads_by_hash.then(|| changed(&|drill| drill.plot.reads_by_hash = false)),
    );
    simpler.extend((!drill.gaps.is_empty()).then(|| changed(&|drill| drill.gaps.clear())));
    simpler.extend(
        spans(drill.plot.steps.len())
            .map(|span| changed(&|drill| drop(drill.plot.steps.drain(span.clone())))),
    );
    simpler.extend(
        (drill.plot.nodes.len() > 1).then(|| changed(&|drill| drop(drill.plot.nodes.pop()))),
    );
    let Some(nth) = nth.checked_sub(simpler.len()) else { return Some(simpler.swap_remove(nth)) };
    Some(Drill { case: dissent_evm::simplify(&drill.case, nth)?, ..drill.clone() })
}
