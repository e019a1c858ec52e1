//! Takes out of a case something that clients are known to differ on.

use super::storage_only;
use super::system_contracts::may_see_withdrawals;
use dissent_chain::case::SystemContract;
use dissent_chain::opcode::{self, GAS, PC, STOP, uses_account};
use dissent_chain::{Blocks, Genesis, SealedCase};
use dissent_oracle::{Fact, Value};
use dissent_seal::system::{self, CALLED, CLOSING};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Removal {
    /// Of accounts that have nothing else.
    Storage,
    /// The rest are what system contracts do.
    GasReads,
    SightOfWithdrawals,
    UseOfAccounts,
}

impl Removal {
    /// The narrower ones come first.
    pub(crate) const ALL: [Self; 4] =
        [Self::Storage, Self::GasReads, Self::SightOfWithdrawals, Self::UseOfAccounts];

    /// It holds of a difference that none of the variants has.
    pub(crate) fn fact(self) -> (Fact, Value) {
        let of_system_contract = |value: &str| (Fact::SystemContract, value.into());
        match self {
            Self::Storage => storage_only::fact(),
            Self::GasReads => of_system_contract(Fact::READS_GAS),
            Self::SightOfWithdrawals => of_system_contract(Fact::SEES_WITHDRAWALS),
            Self::UseOfAccounts => of_system_contract(Fact::USES_ACCOUNTS),
        }
    }

    /// For a difference in `block`. There are none if the case has nothing to take out.
    pub(crate) fn variants(self, case: &SealedCase, block: usize) -> Vec<SealedCase> {
        match (self, &case.blocks) {
            (Self::Storage, _) => vec![storage_only::cleared(case)],
            // PC has the same price.
            (Self::GasReads, _) => {
                Vec::from_iter(with_other_code(case, &CALLED, |it| it == GAS, PC))
            }
            (Self::UseOfAccounts, _) => {
                Vec::from_iter(with_other_code(case, &CALLED, uses_account, STOP))
            }
            // It takes both the withdrawals and the code, so each goes in turn.
            (Self::SightOfWithdrawals, Blocks::Execute(blocks))
                if may_see_withdrawals(case, block) =>
            {
                let mut blocks = blocks.clone();
                Arc::make_mut(&mut blocks[block].env).withdrawals.clear();
                let blind = with_other_code(case, &CLOSING, uses_account, STOP);
                [case.with_blocks(Blocks::Execute(blocks))].into_iter().chain(blind).collect()
            }
            (Self::SightOfWithdrawals, _) => Vec::new(),
        }
    }
}

/// With `instead` wherever one of the contracts has an opcode that is replaced.
fn with_other_code(
    case: &SealedCase,
    contracts: &[SystemContract],
    is_replaced: fn(u8) -> bool,
    instead: u8,
) -> Option<SealedCase> {
    let mut genesis = None;
    for address in contracts.iter().copied().map(system::address) {
        let Some(account) = case.genesis.alloc.get(&address) else { continue };
        let mut code = account.code.to_vec();
        opcode::instructions(&account.code)
            .filter(|it| is_replaced(it.1))
            .for_each(|(at, _)| code[at] = instead);
        if code != account.code[..] {
            let alloc = &mut genesis.get_or_insert_with(|| Genesis::clone(&case.genesis)).alloc;
            alloc.entry(address).or_default().code = code.into();
        }
    }
    Some(SealedCase { genesis: genesis?.into(), blocks: case.blocks.clone() })
}
