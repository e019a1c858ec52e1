//! What a system contract does that mainnet's never would, and that clients are known to take differently.

use crate::ClientHandle;
use alloy_primitives::{Log, U256};
use dissent_chain::opcode::{self, STOP, uses_account};
use dissent_chain::{Blocks, Eip, Genesis, SealedCase};
use dissent_oracle::Fact;
use dissent_seal::system::{self, DEPOSIT_EVENT, DEPOSIT_FIELD_SIZES};

/// Whether a block pays a withdrawal, and then calls code that could tell. The case is at `execute` depth.
pub(crate) fn may_see_withdrawals(case: &SealedCase, block: usize) -> bool {
    let Blocks::Execute(blocks) = &case.blocks else { return false };
    let mut contracts =
        system::CLOSING.iter().filter_map(|&it| case.genesis.alloc.get(&system::address(it)));
    blocks.get(block).is_some_and(|it| it.env.withdrawals.iter().any(|paid| paid.amount > 0))
        && contracts.any(|it| opcode::instructions(&it.code).any(|it| uses_account(it.1)))
}

/// What makes a block invalid by the rules of its requests, as the `tracer` runs it. The case is at
/// `execute` depth. No other client is asked, since one that is wrong could then clear itself.
pub(crate) fn flaw(
    tracer: &mut ClientHandle,
    case: &SealedCase,
    block: usize,
) -> Option<&'static str> {
    let fork = case.fork_of(block).filter(|&fork| fork.has(Eip::Requests))?;
    let mut harmless = None;
    for contract in system::CLOSING {
        let Some(usual) = system::account(contract, fork) else { continue };
        let address = system::address(contract);
        let Some(own) = case.genesis.alloc.get(&address).filter(|it| !it.code.is_empty()) else {
            return Some(Fact::NO_CODE);
        };
        if own.code != usual.code {
            let alloc = &mut harmless.get_or_insert_with(|| Genesis::clone(&case.genesis)).alloc;
            alloc.entry(address).or_default().code = [STOP].into();
        }
    }
    deposits_flaw(tracer, case, block).or_else(|| {
        let harmless = SealedCase { genesis: harmless?.into(), blocks: case.blocks.clone() };
        let mut accepts = |case| Some(tracer.run(case).ok()?.blocks[block].verdict.is_ok());
        (!accepts(case)? && accepts(&harmless)?).then_some(Fact::CALL_FAILS)
    })
}

fn deposits_flaw(
    tracer: &mut ClientHandle,
    case: &SealedCase,
    block: usize,
) -> Option<&'static str> {
    let contract = case.genesis.deposit_contract;
    case.genesis.alloc.get(&contract)?;
    let traces = tracer.trace(case, |traced, _| traced == block).ok()?;
    let is_deposit =
        |log: &&Log| log.address == contract && log.topics().first() == Some(&DEPOSIT_EVENT);
    let deposits = traces.iter().flat_map(|trace| &trace.logs).filter(is_deposit);
    let flaws: Vec<_> = deposits.filter_map(|log| deposit_flaw(&log.data.data)).collect();
    [Fact::DEPOSIT_LENGTH, Fact::DEPOSIT_LAYOUT].into_iter().find(|flaw| flaws.contains(flaw))
}

/// EIP-6110 fixes the offset and the size of each field.
fn deposit_flaw(data: &[u8]) -> Option<&'static str> {
    let holds = |at: usize, number: usize| {
        data.get(at..at + 32).is_some_and(|word| U256::from_be_slice(word) == U256::from(number))
    };
    let (mut end, mut is_laid_out) = (32 * DEPOSIT_FIELD_SIZES.len(), true);
    for (nth, size) in DEPOSIT_FIELD_SIZES.into_iter().enumerate() {
        is_laid_out &= holds(32 * nth, end) && holds(end, size);
        end += 32 + size.next_multiple_of(32);
    }
    if data.len() != end {
        Some(Fact::DEPOSIT_LENGTH)
    } else {
        (!is_laid_out).then_some(Fact::DEPOSIT_LAYOUT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_system_contracts_neither_read_their_gas_nor_use_other_accounts() {
        for contract in system::CALLED {
            let code = system::account(contract, dissent_chain::Fork::LAST).unwrap().code;
            let mut opcodes = opcode::instructions(&code).map(|it| it.1);
            assert!(opcodes.all(|it| it != opcode::GAS && !uses_account(it)), "{contract:?}");
        }
    }

    #[test]
    fn a_deposit_has_the_length_offsets_and_sizes_of_eip_6110() {
        let mut data = vec![0xaa; 576];
        let numbers = [
            (0, 160),
            (32, 256),
            (64, 320),
            (96, 384),
            (128, 512),
            (160, 48),
            (256, 32),
            (320, 8),
            (384, 96),
            (512, 8),
        ];
        for (at, number) in numbers {
            data[at..at + 32].copy_from_slice(&U256::from(number).to_be_bytes::<32>());
        }
        assert_eq!(deposit_flaw(&data), None);
        assert_eq!(deposit_flaw(&data[..575]), Some(Fact::DEPOSIT_LENGTH));
        for (at, _) in numbers {
            let mut data = data.clone();
            data[at] = 1;
            assert_eq!(deposit_flaw(&data), Some(Fact::DEPOSIT_LAYOUT), "{at}");
        }
    }
}
