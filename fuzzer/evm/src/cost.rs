//! Estimates how long a case takes, without the clock, in microseconds on a recent core.

use crate::walk;
use dissent_chain::Case;
use dissent_chain::case::Target;
use dissent_oracle::Cost;

/// Loading the pre-state and computing roots.
const BASE: u64 = 200;
/// Most gas goes to storage, or is burnt by failures, and takes next to no time.
const GAS_PER_MICROSECOND: u64 = 5_000;
/// A forged case also runs at `import` depth.
const IMPORT: u64 = 8_000;

pub(crate) fn estimate(case: &Case, gas: u64) -> Cost {
    let mut curves = 0;
    walk::targets(&mut case.clone(), &mut |target| curves += curve_work(target));
    let forged = case.blocks.iter().any(|block| block.forgery.is_some());
    Cost(BASE + gas / GAS_PER_MICROSECOND + curves + IMPORT * u64::from(forged))
}

/// These take far longer for their gas than anything else, and a case calls each several times.
fn curve_work(target: &Target) -> u64 {
    match target {
        Target::Precompile(0x08 | 0x0a | 0x0f) => 8_000,
        Target::Precompile(0x0c | 0x0e | 0x11) => 3_000,
        Target::Precompile(0x01 | 0x07 | 0x10 | 0x100) => 500,
        _ => 0,
    }
}
