//! A case's pre-state and genesis header.

use crate::{Linker, header, system, system_call};
use alloy_primitives::{Address, U160, U256};
use dissent_chain::case::{AccountRef, Code, RangeKind, StateRange, SystemContract, Transaction};
use dissent_chain::{Account, Alloc, ChainRules, Eip, Fork, Genesis};

/// Enough for any fee that fits 128 bits.
pub const SENDER_BALANCE: U256 = U256::from_limbs([0, 0, 1 << 32, 0]);
const MAX_BALANCE: U256 = U256::from_limbs([0, 0, 0, 1 << 48]);

/// The header's state root is left for the executor to fill in.
pub fn genesis(linker: &Linker) -> Genesis {
    let (case, schedule) = (linker.case, linker.case.schedule.clone());
    let funded = Account { balance: SENDER_BALANCE, ..Account::default() };
    let senders =
        (0..AccountRef::SENDERS).chain(case.transactions().flat_map(Transaction::senders));
    let mut alloc: Alloc =
        senders.map(|index| (linker.book.sender(index).address, funded.clone())).collect();
    for listed in &case.accounts {
        let account = reachable(linker.account(listed), &listed.at, schedule.last());
        alloc.insert(linker.address(&listed.at), account);
    }
    for contract in SystemContract::ALL {
        if contract != SystemContract::Deposits || linker.uses_deposits() {
            alloc.extend(system_contract(contract, linker, &alloc));
        }
    }
    case.ranges.iter().for_each(|range| add_range(&mut alloc, range, linker));
    let header = header::genesis(&case.fees, schedule.first);
    let ChainRules { chain_id, deposit_contract } = case.rules;
    Genesis { chain_id, deposit_contract, header, schedule, alloc }
}

/// A case that lists it adds to its balance and storage, and may give it other code.
fn system_contract(
    contract: SystemContract,
    linker: &Linker,
    alloc: &Alloc,
) -> Option<(Address, Account)> {
    let (mut account, at) =
        (system::account(contract, linker.case.schedule.last())?, AccountRef::System(contract));
    if let Some(listed) = linker.case.accounts.iter().rfind(|listed| listed.at == at) {
        let own = linker.account(listed);
        account.balance = own.balance.min(MAX_BALANCE);
        account.storage.extend(own.storage);
        let is_defined = |program: u8| {
            let program = linker.case.programs.get(usize::from(program)).map_or(&[][..], |it| it);
            let has_code = |at: &AccountRef| {
                alloc.get(&linker.address(at)).is_some_and(|it| !it.code.is_empty())
            };
            let fork = linker.case.schedule.first;
            system_call::is_defined(contract, program, &own.code, fork, has_code)
        };
        if let Code::Program(program) = listed.code
            && (!system::CALLED.contains(&contract) || is_defined(program))
        {
            account.code = own.code;
        }
    }
    Some((linker.address(&at), account))
}

fn add_range(alloc: &mut Alloc, StateRange { count, kind }: &StateRange, linker: &Linker) {
    let places = 1..=u64::from(*count);
    match kind {
        RangeKind::Accounts { code } => {
            let code = linker.account_code(code);
            let plain = Account { nonce: (!code.is_empty()).into(), code, ..Account::default() };
            for place in places {
                let address = U160::from(StateRange::FIRST_ADDRESS + place - 1).into();
                alloc
                    .entry(address)
                    .or_insert(Account { balance: U256::from(place), ..plain.clone() });
            }
        }
        RangeKind::Slots { of, value } => {
            let slots = places.map(U256::from).map(|slot| (slot, value.wrapping_mul(slot)));
            if let Some(account) = alloc.get_mut(&linker.address(of)).filter(|it| it.nonce > 0) {
                account.storage.extend(slots.filter(|(_, value)| !value.is_zero()));
            }
        }
    }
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
    if fork.has(Eip::Merge) && account.nonce == 0 && account.code.is_empty() {
        account.balance = account.balance.max(U256::ONE);
    }
    account
}
