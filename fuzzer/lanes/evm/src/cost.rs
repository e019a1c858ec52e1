//! Estimates how long a case takes a fast client, without the clock, in microseconds on a recent core.

use dissent_chain::case::TxKind;
use dissent_chain::{Blocks, Case, SealedCase};

const BLOCK: u64 = 60;
const IMPORTED_BLOCK: u64 = 700;
const TRANSACTION: u64 = 10;
/// Or a slot, in the genesis.
const ACCOUNT: u64 = 3;
/// Each client recovers the authority.
const AUTHORIZATION: u64 = 60;
const BYTES_PER_MICROSECOND: usize = 150;

/// `work` is what the sealer reported of running the code, in nanoseconds.
pub(crate) fn estimate(input: &Case, sealed: &SealedCase, work: u64) -> u64 {
    let accounts = sealed.genesis.alloc.values();
    let state: usize = accounts.map(|it| 1 + it.storage.len() + it.code.len() / 1_000).sum();
    let (block, bytes): (_, usize) = match &sealed.blocks {
        Blocks::Execute(blocks) => (
            BLOCK,
            blocks.iter().flat_map(|block| &block.transactions).map(|tx| tx.envelope.len()).sum(),
        ),
        Blocks::Import(blocks) => {
            (IMPORTED_BLOCK, blocks.iter().map(|block| block.raw.len()).sum())
        }
    };
    let transactions = input.transactions().map(|tx| {
        let authorizations =
            if let TxKind::SetCode(list) = &tx.kind { list.len() as u64 } else { 0 };
        (u64::from(tx.copies.count) + 1) * (TRANSACTION + AUTHORIZATION * authorizations)
    });
    work / 1_000
        + ACCOUNT * state as u64
        + block * sealed.block_count() as u64
        + (bytes / BYTES_PER_MICROSECOND) as u64
        + transactions.sum::<u64>()
}
