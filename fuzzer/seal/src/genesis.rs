//! A case's pre-state and genesis header.

use crate::{Linker, header, system};
use alloy_primitives::U256;
use dissent_chain::case::{AccountRef, SystemContract};
use dissent_chain::{Account, Alloc, Fork, Genesis};

/// Standard fixtures assume it. No node joins mainnet for that: its genesis is another.
pub const CHAIN_ID: u64 = 1;
/// Enough for any fee that fits 128 bits.
pub const SENDER_BALANCE: U256 = U256::from_limbs([0, 0, 1 << 32, 0]);
const MAX_BALANCE: U256 = U256::from_limbs([0, 0, 0, 1 << 48]);

/// The header's state root is left for the executor to fill in.
pub fn genesis(linker: &Linker) -> Genesis {
    let (case, schedule) = (linker.case, linker.case.schedule.clone());
    let funded = Account { balance: SENDER_BALANCE, ..Account::default() };
    let mut alloc: Alloc =
        linker.book.senders.iter().map(|key| (key.address, funded.clone())).collect();
    for listed in &case.accounts {
        let account = reachable(linker.account(listed), &listed.at, schedule.last());
        alloc.insert(linker.address(&listed.at), account);
    }
    for contract in SystemContract::ALL {
        if contract != SystemContract::Deposits || linker.uses_deposits() {
            let account = system::account(contract, schedule.last());
            alloc.extend(account.map(|account| (system::address(contract), account)));
        }
    }
    let header = header::genesis(&case.fees, schedule.first);
    Genesis { chain_id: CHAIN_ID, header, schedule, alloc }
}

/// The specification says nothing about states that no chain can be in, so clients may differ there.
fn reachable(mut account: Account, at: &AccountRef, fork: Fork) -> Account {
    // No key and no creation leads to these addresses, so all that they can get is ether.
    if matches!(at, AccountRef::Precompile(_) | AccountRef::System(SystemContract::Caller)) {
        account = Account { balance: account.balance, ..Account::default() };
    }
    // A key's account gets storage only through a delegation, which raises its nonce.
    if matches!(at, AccountRef::Sender(_)) && !account.storage.is_empty() {
        account.nonce = account.nonce.max(1);
    }
    // All balances together must fit 256 bits.
    account.balance = account.balance.min(MAX_BALANCE);
    // EIP-7523: after the merge there are no empty accounts.
    if fork >= Fork::Paris && account.nonce == 0 && account.code.is_empty() {
        account.balance = account.balance.max(U256::ONE);
    }
    account
}
