//! Estimates how long a case takes, without the clock, in microseconds on a recent core.

use dissent_chain::Case;
use dissent_chain::case::{AccountRef, Gas, TxKind};
use dissent_generate::walk;
use dissent_oracle::Cost;

/// The roots, which are computed in code without counters.
const BLOCK: u64 = 60;
const ACCOUNT: u64 = 10;
/// Each client recovers the authority.
const AUTHORIZATION: u64 = 100;
/// The sealer runs the transaction twice.
const TRACING: u64 = 30;
const SIGNATURE_WORK: u64 = 500;
const EDGES_PER_MICROSECOND: u64 = 100;
/// A forged case also runs at `import` depth.
const IMPORT: u64 = 8_000;

pub(crate) fn estimate(case: &Case, edges: u64) -> Cost {
    let mut cost = edges / EDGES_PER_MICROSECOND
        + ACCOUNT * (case.accounts.len() + case.programs.len()) as u64;
    walk::targets(&mut case.clone(), &mut |target| cost += curve_work(target));
    for block in &case.blocks {
        cost += BLOCK + IMPORT * u64::from(block.forgery.is_some());
    }
    for tx in case.transactions() {
        cost += TRACING * u64::from(matches!(tx.gas, Gas::UpToStep { .. }));
        if let TxKind::SetCode(list) = &tx.kind {
            cost += AUTHORIZATION * list.len() as u64;
        }
    }
    Cost(cost)
}

pub(crate) fn has_curves(case: &Case) -> bool {
    let mut found = false;
    walk::targets(&mut case.clone(), &mut |target| found |= curve_work(target) > SIGNATURE_WORK);
    found
}

/// These take far longer for their gas than anything else, and a case calls each several times.
fn curve_work(target: &AccountRef) -> u64 {
    match target {
        AccountRef::Precompile(0x08 | 0x0a | 0x0f) => 8_000,
        AccountRef::Precompile(0x0c | 0x0e | 0x11) => 3_000,
        AccountRef::Precompile(0x01 | 0x07 | 0x10 | 0x100) => SIGNATURE_WORK,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use dissent_chain::case::{Block, ForgeryChoice};
    use dissent_chain::{Fork, ForkSchedule};

    fn case(block: Block) -> Case {
        Case { blocks: vec![block], ..Case::empty(ForkSchedule::fixed(Fork::Osaka)) }
    }

    #[test]
    fn edges_and_a_forgery_add_to_the_cost() {
        assert_eq!(estimate(&case(Block::default()), 0), Cost(60));
        assert_eq!(estimate(&case(Block::default()), 1_000), Cost(70));
        let forgery = Some(ForgeryChoice { name: "nonce".into(), variant: 0 });
        assert_eq!(estimate(&case(Block { forgery, ..Block::default() }), 0), Cost(8_060));
    }

    #[test]
    fn a_pairing_counts_as_curve_work_and_a_signature_does_not() {
        let naming =
            |number| case(Block { coinbase: AccountRef::Precompile(number), ..Block::default() });
        assert_eq!([0x04, 0x01, 0x08].map(|it| has_curves(&naming(it))), [false, false, true]);
        assert_eq!([0x04, 0x01, 0x08].map(|it| estimate(&naming(it), 0).0), [60, 560, 8_060]);
    }
}
