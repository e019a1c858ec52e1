//! Whether an instruction's own price differs, or a charge that it shares with others.

use super::experiments::Experiments;
use super::precompile;
use super::probe::{BURNER, Probe, VACANT, word};
use alloy_primitives::U256;
use dissent_chain::Step;
use dissent_chain::opcode::{self, *};
use dissent_oracle::{Cause, Property};

dissent_oracle::properties! {
    /// Of an instruction, or of a charge that several share.
    OPCODE_GAS = Property::new("opcode-gas", "the gas cost of {}");
}

const ACCOUNT_ACCESS: &str = "warm or cold account access (BALANCE, EXTCODE*, calls)";
const STORAGE_ACCESS: &str = "warm or cold storage access (SLOAD, SSTORE)";
const COPYING: &str = "copying (CALLDATACOPY, CODECOPY and others)";
const ACCOUNT_READS: [u8; 3] = [BALANCE, EXTCODESIZE, EXTCODEHASH];

/// The Yellow Paper's tier of an opcode, for which clients keep one constant, and the opcodes that
/// stand for that tier in a probe.
fn tier(opcode: u8) -> Option<(&'static str, &'static [u8])> {
    Some(match opcode {
        ADD
        | SUB
        | LT..=SAR
        | CALLDATALOAD
        | CALLDATACOPY
        | CODECOPY
        | RETURNDATACOPY
        | MCOPY
        | MLOAD..=MSTORE8
        | BLOBHASH
        | PUSH1..=SWAP16 => ("the very low tier (ADD, PUSH and others)", &[ADD, SUB, NOT]),
        ADDRESS
        | ORIGIN..=CALLVALUE
        | CALLDATASIZE
        | CODESIZE
        | GASPRICE
        | COINBASE..=CHAINID
        | BASEFEE
        | BLOBBASEFEE
        | RETURNDATASIZE
        | POP
        | PC..=GAS
        | PUSH0 => ("the base tier (ADDRESS, POP and others)", &[ADDRESS, ORIGIN, CALLER]),
        MUL | DIV..=SMOD | SIGNEXTEND | SELFBALANCE | CLZ => {
            ("the low tier (MUL, DIV and others)", &[MUL, DIV, SDIV])
        }
        // A JUMP cannot run alone.
        ADDMOD | MULMOD | JUMP => ("the mid tier (ADDMOD, MULMOD, JUMP)", &[ADDMOD, MULMOD]),
        _ => return None,
    })
}

/// A charge that several instructions share. It is to blame if each probe shows the same difference.
struct SharedCharge {
    name: String,
    probes: Vec<Probe>,
    /// How often one step can pay it.
    times: i64,
}

pub(super) fn of(opcode: u8) -> Cause {
    OPCODE_GAS.about(family(opcode))
}

/// Gives nothing if the step costs the same when it runs alone. `seen` is the difference that it had in
/// its transaction.
pub(super) fn by_probes(
    experiments: &mut Experiments,
    step: &Step,
    seen: Option<i64>,
) -> Option<Cause> {
    let own = alone(step, step.opcode).gas_difference(experiments);
    own.or(seen)?;

    let mut explains = |SharedCharge { probes, times, .. }: &SharedCharge| {
        let is_paid = |gas_difference: i64| {
            (1..=*times).any(|times| [own, seen].contains(&gas_difference.checked_mul(times)))
        };
        probes.iter().all(|probe| probe.gas_difference(experiments).is_some_and(is_paid))
    };
    // The other calls pay all that CALL does, so a probe of their own shows it too.
    let as_call = (calls(step.opcode) && step.opcode != CALL && own.is_some())
        .then(|| SharedCharge { name: family(CALL), probes: vec![alone(step, CALL)], times: 1 });
    let shared = shared_by(step).into_iter().chain(as_call).find(&mut explains);
    shared.map(|shared| OPCODE_GAS.about(shared.name)).or(own.map(|_| of(step.opcode)))
}

/// For a step whose price differs only after what ran before it. A difference of just the cost of a cold
/// access means that the clients differ on what is warm.
pub(super) fn in_context(experiments: &mut Experiments, step: &Step, gas_difference: i64) -> Cause {
    let (name, opcode) = match step.opcode {
        SLOAD | SSTORE => (STORAGE_ACCESS, SLOAD),
        _ if accessed(step).is_some() => (ACCOUNT_ACCESS, BALANCE),
        other => return of(other),
    };
    let gas_difference = gas_difference.unsigned_abs();
    let is_cold_cost =
        match twice(Probe::default(), opcode, &[word(VACANT)]).prices(experiments).as_deref() {
            // A callee is left 63/64 of the difference.
            Some(&[cold, warm]) if cold > warm => [cold, cold - warm].iter().any(|&cost| {
                gas_difference == cost
                    || calls(step.opcode) && gas_difference.abs_diff(cost - cost / 64) <= 1
            }),
            _ => false,
        };
    if is_cold_cost { OPCODE_GAS.about(name) } else { of(step.opcode) }
}

/// Of the code that a RETURN leaves behind.
pub(super) fn deposit_differs(experiments: &mut Experiments, step: &Step) -> bool {
    alone(step, step.opcode).gas_difference_as_init_code(experiments).is_some()
}

/// The step's operands under `opcode`, which may be another kind of call than the step's own.
fn alone(step: &Step, opcode: u8) -> Probe {
    let (mut probe, mut operands) = (Probe::with_memory(step.memory_size), step.stack.clone());
    operands.resize(Step::STACK_ITEMS, U256::ZERO);
    let has_value = |opcode| matches!(opcode, CALL | CALLCODE);
    if has_value(opcode) && !has_value(step.opcode) {
        operands.insert(2, U256::ZERO);
    }
    if has_value(opcode) || creates(opcode) {
        let value = &mut operands[if creates(opcode) { 0 } else { 2 }];
        *value = U256::ONE.min(*value);
    }
    if !calls(opcode) {
        return twice(probe, opcode, &operands);
    }
    // With no gas, a callee has no part in the price. A precompile could still have one.
    let call = |gas, callee| [&[gas, callee], &operands[2..]].concat();
    if precompile::called(step).is_none() {
        probe = twice(probe, opcode, &call(U256::ZERO, operands[1]));
    }
    let warmed = probe.then(BALANCE, &[word(VACANT)]).then(BALANCE, &[word(BURNER)]);
    twice(warmed, opcode, &call(U256::ZERO, word(VACANT)))
        .measure(opcode, &call(U256::MAX, word(BURNER)))
}

/// Cold, and then warm.
fn twice(probe: Probe, opcode: u8, operands: &[U256]) -> Probe {
    probe.measure(opcode, operands).measure(opcode, operands)
}

/// The charges that are part of this step's price and of other instructions' too.
fn shared_by(step: &Step) -> Vec<SharedCharge> {
    let mut shared = Vec::new();
    let mut add = |name: &str, memory: u64, opcodes: &[u8], operands: &[U256]| {
        let probe = |&opcode: &u8| twice(Probe::with_memory(memory), opcode, operands);
        let probes = opcodes.iter().map(probe).collect();
        shared.push(SharedCharge { name: name.into(), probes, times: 1 });
    };
    if let Some((name, opcodes)) = tier(step.opcode) {
        add(name, 0, opcodes, &[]);
    }
    let (zero, memory) = (U256::ZERO, memory_after(step));
    if memory > step.memory_size {
        add("memory expansion", step.memory_size, &[MSTORE8, MLOAD], &[U256::from(memory - 32)]);
    }
    if let Some(address) = accessed(step) {
        add(ACCOUNT_ACCESS, 0, &ACCOUNT_READS, &[address]);
    }
    let size = |index| step.stack.get(index).copied().unwrap_or_default();
    match step.opcode {
        SLOAD | SSTORE => add(STORAGE_ACCESS, 0, &[SLOAD, SSTORE], &[]),
        TLOAD | TSTORE => add("TLOAD and TSTORE", 0, &[TLOAD, TSTORE], &[]),
        CREATE2 => add("KECCAK256", memory, &[KECCAK256], &[zero, size(2)]),
        CALLDATACOPY | CODECOPY | RETURNDATACOPY | MCOPY | EXTCODECOPY => {
            let size = size(if step.opcode == EXTCODECOPY { 3 } else { 2 });
            add(COPYING, memory, &[CALLDATACOPY, CODECOPY], &[zero, zero, size]);
        }
        _ => {}
    }
    if calls(step.opcode) && precompile::called(step).is_none() {
        // The callee may have a delegate (EIP-7702), which the step does not show.
        let probes = ACCOUNT_READS.map(|opcode| twice(Probe::default(), opcode, &[word(VACANT)]));
        shared.push(SharedCharge { name: ACCOUNT_ACCESS.into(), probes: probes.into(), times: 2 });
    }
    shared
}

fn accessed(step: &Step) -> Option<U256> {
    match step.opcode {
        BALANCE | EXTCODESIZE | EXTCODECOPY | EXTCODEHASH | SELFDESTRUCT => {
            step.stack.first().copied()
        }
        opcode if calls(opcode) => step.stack.get(1).copied(),
        _ => None,
    }
}

/// The size of memory once the step has run, if it can be paid for.
fn memory_after(step: &Step) -> u64 {
    let operand = |index: usize| step.stack.get(index).map_or(0, U256::saturating_to::<u32>);
    let range = |offset, size| (operand(offset), operand(size));
    let ranges = match step.opcode {
        MLOAD | MSTORE => vec![(operand(0), 32)],
        MSTORE8 => vec![(operand(0), 1)],
        KECCAK256 | RETURN | REVERT | LOG0..=LOG4 => vec![range(0, 1)],
        CALLDATACOPY | CODECOPY | RETURNDATACOPY => vec![range(0, 2)],
        MCOPY => vec![range(0, 2), range(1, 2)],
        EXTCODECOPY => vec![range(1, 3)],
        CREATE | CREATE2 => vec![range(1, 2)],
        CALL | CALLCODE => vec![range(3, 4), range(5, 6)],
        DELEGATECALL | STATICCALL => vec![range(2, 3), range(4, 5)],
        _ => Vec::new(),
    };
    let ends = ranges.into_iter().filter(|&(_, size)| size > 0);
    ends.map(|(offset, size)| (u64::from(offset) + u64::from(size)).next_multiple_of(32))
        .fold(step.memory_size, u64::max)
}

/// One name for opcodes that differ only in a count.
pub(super) fn family(opcode: u8) -> String {
    match opcode {
        CREATE | CREATE2 => "contract creation".into(),
        LOG0..=LOG4 => "LOG".into(),
        PUSH1..=PUSH32 => "PUSH".into(),
        DUP1..=DUP16 => "DUP".into(),
        SWAP1..=SWAP16 => "SWAP".into(),
        other => opcode::name(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn each_tier_has_the_opcodes_of_the_yellow_paper() {
        let of = |wanted: u8| {
            let in_tier = (0..=u8::MAX).filter(|&it| tier(it) == tier(wanted));
            let mut names: Vec<_> = in_tier.map(family).collect();
            names.dedup();
            names.join(" ")
        };
        assert_eq!(
            of(ADD),
            "ADD SUB LT GT SLT SGT EQ ISZERO AND OR XOR NOT BYTE SHL SHR SAR CALLDATALOAD \
         CALLDATACOPY CODECOPY RETURNDATACOPY BLOBHASH MLOAD MSTORE MSTORE8 MCOPY PUSH DUP SWAP"
        );
        assert_eq!(
            of(POP),
            "ADDRESS ORIGIN CALLER CALLVALUE CALLDATASIZE CODESIZE GASPRICE RETURNDATASIZE \
         COINBASE TIMESTAMP NUMBER PREVRANDAO GASLIMIT CHAINID BASEFEE BLOBBASEFEE POP PC MSIZE \
         GAS PUSH0"
        );
        assert_eq!(of(MUL), "MUL DIV SDIV MOD SMOD SIGNEXTEND CLZ SELFBALANCE");
        assert_eq!(of(JUMP), "ADDMOD MULMOD JUMP");
    }

    #[test]
    fn memory_grows_in_words_and_not_for_an_empty_range() {
        let after = |opcode, stack: &[u64]| {
            let stack = stack.iter().map(|&item| U256::from(item)).collect();
            memory_after(&Step {
                depth: 1,
                pc: 0,
                opcode,
                gas: 0,
                memory_size: 32,
                stack,
                checksums: Vec::new(),
            })
        };
        assert_eq!(after(MSTORE, &[1]), 64);
        assert_eq!(after(KECCAK256, &[1_000, 0]), 32);
        assert_eq!(after(MCOPY, &[0, 100, 1]), 128);
        assert_eq!(after(STATICCALL, &[0, 0, 0, 33, 64, 1]), 96);
    }
}
