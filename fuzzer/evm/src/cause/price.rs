//! Whether an instruction's own price differs, or a charge that it shares with others.

use super::experiments::Experiments;
use super::probe::{BURNER, Probe, VACANT, word};
use super::{calls, creates, family, precompile};
use crate::properties::OPCODE_GAS;
use alloy_primitives::U256;
use dissent_chain::opcode::{self, *};
use dissent_chain::{Fork, Step};
use dissent_oracle::Cause;

const ACCOUNT_ACCESS: &str = "warm or cold account access (BALANCE, EXTCODE*, calls)";
const STORAGE_ACCESS: &str = "warm or cold storage access (SLOAD, SSTORE)";
const ACCOUNT_READS: [u8; 3] = [BALANCE, EXTCODESIZE, EXTCODEHASH];

/// The Yellow Paper's tiers, for each of which clients keep one constant.
const TIERS: [(&str, &[u8]); 4] = [
    (
        "the very low tier (ADD, PUSH and others)",
        &[
            ADD,
            SUB,
            NOT,
            LT,
            GT,
            SLT,
            SGT,
            EQ,
            ISZERO,
            AND,
            OR,
            XOR,
            BYTE,
            SHL,
            SHR,
            SAR,
            CALLDATALOAD,
            CALLDATACOPY,
            CODECOPY,
            RETURNDATACOPY,
            MCOPY,
            MLOAD,
            MSTORE,
            MSTORE8,
            BLOBHASH,
            PUSH1,
            DUP1,
            SWAP1,
        ],
    ),
    (
        "the base tier (ADDRESS, POP and others)",
        &[
            ADDRESS,
            ORIGIN,
            CALLER,
            CALLVALUE,
            CALLDATASIZE,
            CODESIZE,
            GASPRICE,
            COINBASE,
            TIMESTAMP,
            NUMBER,
            PREVRANDAO,
            GASLIMIT,
            CHAINID,
            BASEFEE,
            BLOBBASEFEE,
            RETURNDATASIZE,
            POP,
            PC,
            MSIZE,
            GAS,
            PUSH0,
        ],
    ),
    (
        "the low tier (MUL, DIV and others)",
        &[MUL, DIV, SDIV, MOD, SMOD, SIGNEXTEND, SELFBALANCE, CLZ],
    ),
    ("the mid tier (ADDMOD, MULMOD, JUMP)", &[ADDMOD, MULMOD, JUMP]),
];
/// How many of a tier's first opcodes stand for it.
const TIER_WITNESSES: usize = 3;

/// A charge that several instructions share. It is to blame if each probe shows the same gap.
struct Shared {
    name: String,
    probes: Vec<Probe>,
    /// How often one step can pay it.
    times: i64,
}

pub(super) fn of(opcode: u8) -> Cause {
    OPCODE_GAS.about(family(opcode))
}

/// Gives nothing if the step costs the same when it runs alone. `seen` is the gap that it had in
/// its transaction.
pub(super) fn by_probes(
    experiments: &mut Experiments,
    step: &Step,
    seen: Option<i64>,
) -> Option<Cause> {
    let own = alone(step, step.opcode).gap(experiments);
    own.or(seen)?;
    let fork = experiments.fork();
    let mut explains = |Shared { probes, times, .. }: &Shared| {
        let is_paid =
            |gap: i64| (1..=*times).any(|times| [own, seen].contains(&gap.checked_mul(times)));
        probes.iter().all(|probe| probe.gap(experiments).is_some_and(is_paid))
    };
    // The other calls pay all that CALL does, so a probe of their own shows it too.
    let as_call = (calls(step.opcode) && step.opcode != CALL && own.is_some()).then(|| Shared {
        name: family(CALL),
        probes: vec![alone(step, CALL)],
        times: 1,
    });
    let shared = shared_by(step, fork).into_iter().chain(as_call).find(&mut explains);
    shared.map(|shared| OPCODE_GAS.about(shared.name)).or(own.map(|_| of(step.opcode)))
}

/// For a step whose price differs only after what ran before it. A gap of just the cost of a cold
/// access means that the clients differ on what is warm.
pub(super) fn in_context(experiments: &mut Experiments, step: &Step, gap: i64) -> Cause {
    let (name, opcode) = match step.opcode {
        SLOAD | SSTORE => (STORAGE_ACCESS, SLOAD),
        _ if accessed(step).is_some() => (ACCOUNT_ACCESS, BALANCE),
        other => return of(other),
    };
    let gap = gap.unsigned_abs();
    let is_cold_cost =
        match twice(Probe::default(), opcode, &[word(VACANT)]).prices(experiments).as_deref() {
            // A callee is left 63/64 of the gap.
            Some(&[cold, warm]) if cold > warm => [cold, cold - warm].iter().any(|&cost| {
                gap == cost || calls(step.opcode) && gap.abs_diff(cost - cost / 64) <= 1
            }),
            _ => false,
        };
    if is_cold_cost { OPCODE_GAS.about(name) } else { of(step.opcode) }
}

/// Of the code that a RETURN leaves behind.
pub(super) fn deposit_differs(experiments: &mut Experiments, step: &Step) -> bool {
    alone(step, step.opcode).gap_as_init_code(experiments).is_some()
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
fn shared_by(step: &Step, fork: Fork) -> Vec<Shared> {
    let mut shared = Vec::new();
    let mut add = |name: &str, memory: u64, opcodes: &[u8], operands: &[U256]| {
        let probe = |&opcode: &u8| twice(Probe::with_memory(memory), opcode, operands);
        shared.push(Shared {
            name: name.into(),
            probes: opcodes.iter().map(probe).collect(),
            times: 1,
        });
    };
    if let Some((name, opcodes)) = TIERS
        .iter()
        .find(|(_, opcodes)| opcodes.iter().any(|&it| family(it) == family(step.opcode)))
    {
        let runs_alone = |opcode: &u8| {
            *opcode != JUMP && opcode::shape(*opcode).is_some_and(|shape| shape.since <= fork)
        };
        let witnesses: Vec<_> =
            opcodes.iter().copied().filter(runs_alone).take(TIER_WITNESSES).collect();
        add(name, 0, &witnesses, &[]);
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
            add(
                "copying (CALLDATACOPY, CODECOPY and others)",
                memory,
                &[CALLDATACOPY, CODECOPY],
                &[zero, zero, size],
            );
        }
        _ => {}
    }
    if calls(step.opcode) && precompile::called(step).is_none() {
        // The callee may have a delegate (EIP-7702), which the step does not show.
        let probes = ACCOUNT_READS.map(|opcode| twice(Probe::default(), opcode, &[word(VACANT)]));
        shared.push(Shared { name: ACCOUNT_ACCESS.into(), probes: probes.into(), times: 2 });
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
