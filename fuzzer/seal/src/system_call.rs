//! Which code a case may give to a system contract that blocks call.
//!
//! The EIPs give a system call a caller, input, gas and its storage. They leave open its prices and
//! limits, which accounts are warm, and which of the two opening calls comes first. Until EIP-7928,
//! they also leave open whether withdrawals have been paid, and what it may do to other accounts.

use crate::system::{CALLED, OPENING};
use alloy_primitives::U256;
use dissent_chain::case::{AccountRef, Expr, Statement, SystemContract};
use dissent_chain::opcode::*;
use dissent_chain::{Eip, Fork};
use std::iter;

/// With less, whether a callee runs out could depend on what is warm, or on the reservoir.
pub const CALL_GAS: u64 = 3_000_000;
/// Returns one byte, so that a creation changes code as well.
pub const INIT_CODE: [u8; 4] = [PUSH1, 1, PUSH0, RETURN];

/// Whether the EIPs say what `program`, which assembles to `code`, does in the call to `contract`.
pub(crate) fn is_defined(
    contract: SystemContract,
    program: &[Statement],
    code: &[u8],
    fork: Fork,
    has_code: impl Fn(&AccountRef) -> bool,
) -> bool {
    let opcodes = || instructions(code).map(|it| it.1);
    let may_call = |to: &AccountRef| {
        matches!(to, AccountRef::Vacant(_)) && !has_code(to)
            || callees(contract).any(|it| it == *to)
    };
    let before = iter::once(None).chain(program.iter().map(Some));
    let bounded = before.zip(program).filter(|(before, it)| is_bounded(*before, it, may_call));
    // A loop could run until the gas ends, which is later where accounts are warm.
    let may_use_accounts = may_use_accounts(contract, fork)
        && opcodes().all(|it| !matches!(it, GAS | JUMP | JUMPI))
        && opcodes().filter(|&it| opens_frame(it)).count() == bounded.count();
    opcodes().all(|opcode| {
        (may_use_accounts || !uses_account(opcode))
            && !matches!(opcode, GASPRICE | BASEFEE | BLOBBASEFEE | GASLIMIT)
    })
}

/// From EIP-7928, all may but one of the opening calls, so that their order does not show.
pub fn may_use_accounts(contract: SystemContract, fork: Fork) -> bool {
    fork.has(Eip::BlockAccessLists) && contract != SystemContract::BeaconRoots
}

/// Those that `contract` may call. They come before it, so no calls go round until the gas ends.
/// This shows the order of the closing calls, which clients take from their request types.
pub fn callees(contract: SystemContract) -> impl Iterator<Item = AccountRef> {
    let earlier = CALLED.into_iter().take_while(move |&it| it != contract);
    earlier.filter(move |_| !OPENING.contains(&contract)).map(AccountRef::System)
}

/// Whether it opens a frame whose result does not hang on the gas that is left.
fn is_bounded(
    before: Option<&Statement>,
    statement: &Statement,
    may_call: impl Fn(&AccountRef) -> bool,
) -> bool {
    let Statement::Op(opcode, operands) = statement else { return false };
    match (*opcode, &operands[..], before) {
        (CALL, [Expr::Const(gas), Expr::Address(to), ..], _) => {
            *gas == U256::from(CALL_GAS) && may_call(to)
        }
        (CREATE, [_, offset, size], Some(Statement::Write(0, code))) => {
            code[..] == INIT_CODE && *offset == 0.into() && *size == (code.len() as u64).into()
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::genesis::genesis;
    use crate::system::address;
    use crate::{AddressBook, Linker};
    use SystemContract::*;
    use dissent_chain::case::{Account, Code, Program};
    use dissent_chain::{Case, ForkSchedule};

    /// The second vacant account has the same code.
    fn is_kept(program: Program, fork: Fork) -> bool {
        let account = |at| {
            let (nonce, balance, storage) = (1, U256::ZERO, Vec::new());
            Account { at, nonce, balance, code: Code::Program(0), storage }
        };
        let accounts =
            [AccountRef::System(Consolidations), AccountRef::Vacant(1)].map(account).into();
        let case =
            Case { programs: vec![program], accounts, ..Case::empty(ForkSchedule::fixed(fork)) };
        let linker = Linker::new(&case, AddressBook::standard());
        genesis(&linker).alloc[&address(Consolidations)].code == linker.code(0)
    }

    fn call(gas: u64, to: AccountRef) -> Statement {
        Statement::Op(CALL, vec![gas.into(), Expr::Address(to)])
    }

    fn create(code: [u8; 4]) -> Program {
        vec![
            Statement::Write(0, code.into()),
            Statement::Op(CREATE, [0, 0, 4].map(Expr::from).into()),
        ]
    }

    #[test]
    fn other_accounts_are_defined_from_eip_7928() {
        let balance = vec![Statement::Op(SELFBALANCE, vec![])];
        let earlier = vec![call(CALL_GAS, AccountRef::System(Withdrawals))];
        for program in
            [balance, earlier, vec![call(CALL_GAS, AccountRef::Vacant(0))], create(INIT_CODE)]
        {
            assert!(is_kept(program.clone(), Fork::LAST), "{program:?}");
            assert!(!is_kept(program.clone(), Fork::Osaka), "{program:?}");
        }
    }

    #[test]
    fn the_opening_calls_cannot_see_each_other() {
        assert!(!may_use_accounts(BeaconRoots, Fork::LAST));
        assert_eq!(callees(History).count(), 0);
    }

    #[test]
    fn code_that_could_tell_what_is_warm_is_not_defined() {
        for program in [
            vec![Statement::Op(BALANCE, vec![]), Statement::Record(0)],
            vec![call(3_000, AccountRef::System(Withdrawals))],
            vec![call(CALL_GAS, AccountRef::System(Consolidations))],
            vec![call(CALL_GAS, AccountRef::Contract(0))],
            vec![call(CALL_GAS, AccountRef::Vacant(1))],
            vec![Statement::Repeat(9_000, vec![Statement::Op(BALANCE, vec![])])],
            create([INVALID; 4]),
        ] {
            assert!(!is_kept(program.clone(), Fork::LAST), "{program:?}");
        }
    }
}
