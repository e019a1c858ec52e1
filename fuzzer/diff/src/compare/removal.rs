//! Takes out of a case something that clients are known to differ on.

use super::storage_only;
use super::system_contracts::{may_see_withdrawals, with_other_code};
use dissent_chain::opcode::{GAS, PC, STOP, uses_account};
use dissent_chain::{Blocks, SealedCase};
use dissent_oracle::{Fact, Value};
use dissent_seal::system::{CALLED, CLOSING};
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
