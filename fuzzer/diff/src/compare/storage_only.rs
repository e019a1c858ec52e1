//! Creating a contract over an account that holds only storage, which EIP-7610 forbids and some
//! clients allow.

use crate::ClientHandle;
use dissent_chain::{Account, Genesis, SealedCase, Trace};
use dissent_oracle::{Fact, Value};

pub(crate) fn fact() -> (Fact, Value) {
    (Fact::CreatesOver, Fact::ONLY_STORAGE.into())
}

pub(crate) fn is_created_over(genesis: &Genesis, trace: &Trace) -> bool {
    let mut accounts = trace.creations.iter().filter_map(|address| genesis.alloc.get(address));
    accounts.any(Account::has_only_storage)
}

/// Whether any of the `wanted` transactions tries it, by block and index, as the tracer runs them.
pub(crate) fn is_tried(
    tracer: &mut ClientHandle,
    case: &SealedCase,
    wanted: impl Fn(usize, usize) -> bool,
) -> bool {
    if !case.genesis.alloc.values().any(Account::has_only_storage) {
        return false;
    }
    let (executable, blocks) = case.at_execute_depth();
    // Invalid blocks may make no sense at `execute` depth. Then nothing is tried.
    let traces = tracer.trace(&executable, |block, tx| wanted(blocks[block], tx));
    traces.unwrap_or_default().iter().any(|trace| is_created_over(&case.genesis, trace))
}

/// The same case with that storage gone, so that every client may create there.
pub(crate) fn cleared(case: &SealedCase) -> SealedCase {
    let mut genesis = Genesis::clone(&case.genesis);
    genesis.alloc.retain(|_, account| {
        let is_cleared = account.has_only_storage();
        account.storage.retain(|_, _| !is_cleared);
        !is_cleared || !account.balance.is_zero()
    });
    SealedCase { genesis: genesis.into(), blocks: case.blocks.clone() }
}
