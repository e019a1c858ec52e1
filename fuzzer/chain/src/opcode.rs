//! Each opcode's name, stack effect and first fork.

use crate::{Eip, Fork};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub inputs: usize,
    pub outputs: usize,
    pub since: Fork,
}

pub const PUSH1: u8 = 0x60;
pub const PUSH2: u8 = 0x61;
pub const PUSH32: u8 = 0x7f;
pub const DUP1: u8 = 0x80;
pub const DUP2: u8 = 0x81;
pub const DUP16: u8 = 0x8f;
pub const SWAP1: u8 = 0x90;
pub const SWAP16: u8 = 0x9f;
pub const LOG0: u8 = 0xa0;
pub const LOG4: u8 = 0xa4;

macro_rules! opcodes {
    ($($name:ident = $byte:literal, $inputs:literal -> $outputs:literal $(, $eip:ident)?;)*) => {
        $(pub const $name: u8 = $byte;)*

        /// Gives nothing for a byte that no fork defines.
        pub fn shape(opcode: u8) -> Option<Shape> {
            let nth = |first: u8| usize::from(opcode - first);
            let (inputs, outputs, since) = match opcode {
                $($name => ($inputs, $outputs, Eip::first_with(&[$(Eip::$eip)?])),)*
                PUSH1..=PUSH32 => (0, 1, Fork::FIRST),
                DUP1..=DUP16 => (nth(DUP1) + 1, nth(DUP1) + 2, Fork::FIRST),
                SWAP1..=SWAP16 => (nth(SWAP1) + 2, nth(SWAP1) + 2, Fork::FIRST),
                LOG0..=LOG4 => (nth(LOG0) + 2, 0, Fork::FIRST),
                _ => return None,
            };
            Some(Shape { inputs, outputs, since })
        }

        pub fn name(opcode: u8) -> String {
            match opcode {
                $($name => stringify!($name).into(),)*
                PUSH1..=PUSH32 => format!("PUSH{}", opcode - PUSH0),
                DUP1..=DUP16 => format!("DUP{}", opcode - DUP1 + 1),
                SWAP1..=SWAP16 => format!("SWAP{}", opcode - SWAP1 + 1),
                LOG0..=LOG4 => format!("LOG{}", opcode - LOG0),
                _ => format!("{opcode:#04x}"),
            }
        }
    };
}

opcodes! {
    STOP = 0x00, 0 -> 0;
    ADD = 0x01, 2 -> 1;
    MUL = 0x02, 2 -> 1;
    SUB = 0x03, 2 -> 1;
    DIV = 0x04, 2 -> 1;
    SDIV = 0x05, 2 -> 1;
    MOD = 0x06, 2 -> 1;
    SMOD = 0x07, 2 -> 1;
    ADDMOD = 0x08, 3 -> 1;
    MULMOD = 0x09, 3 -> 1;
    EXP = 0x0a, 2 -> 1;
    SIGNEXTEND = 0x0b, 2 -> 1;
    LT = 0x10, 2 -> 1;
    GT = 0x11, 2 -> 1;
    SLT = 0x12, 2 -> 1;
    SGT = 0x13, 2 -> 1;
    EQ = 0x14, 2 -> 1;
    ISZERO = 0x15, 1 -> 1;
    AND = 0x16, 2 -> 1;
    OR = 0x17, 2 -> 1;
    XOR = 0x18, 2 -> 1;
    NOT = 0x19, 1 -> 1;
    BYTE = 0x1a, 2 -> 1;
    SHL = 0x1b, 2 -> 1;
    SHR = 0x1c, 2 -> 1;
    SAR = 0x1d, 2 -> 1;
    CLZ = 0x1e, 1 -> 1, CountLeadingZeros;
    KECCAK256 = 0x20, 2 -> 1;
    ADDRESS = 0x30, 0 -> 1;
    BALANCE = 0x31, 1 -> 1;
    ORIGIN = 0x32, 0 -> 1;
    CALLER = 0x33, 0 -> 1;
    CALLVALUE = 0x34, 0 -> 1;
    CALLDATALOAD = 0x35, 1 -> 1;
    CALLDATASIZE = 0x36, 0 -> 1;
    CALLDATACOPY = 0x37, 3 -> 0;
    CODESIZE = 0x38, 0 -> 1;
    CODECOPY = 0x39, 3 -> 0;
    GASPRICE = 0x3a, 0 -> 1;
    EXTCODESIZE = 0x3b, 1 -> 1;
    EXTCODECOPY = 0x3c, 4 -> 0;
    RETURNDATASIZE = 0x3d, 0 -> 1;
    RETURNDATACOPY = 0x3e, 3 -> 0;
    EXTCODEHASH = 0x3f, 1 -> 1;
    BLOCKHASH = 0x40, 1 -> 1;
    COINBASE = 0x41, 0 -> 1;
    TIMESTAMP = 0x42, 0 -> 1;
    NUMBER = 0x43, 0 -> 1;
    PREVRANDAO = 0x44, 0 -> 1;
    GASLIMIT = 0x45, 0 -> 1;
    CHAINID = 0x46, 0 -> 1;
    SELFBALANCE = 0x47, 0 -> 1;
    BASEFEE = 0x48, 0 -> 1, BaseFeeOpcode;
    BLOBHASH = 0x49, 1 -> 1, Blobs;
    BLOBBASEFEE = 0x4a, 0 -> 1, BlobBaseFeeOpcode;
    SLOTNUM = 0x4b, 0 -> 1, SlotNumber;
    POP = 0x50, 1 -> 0;
    MLOAD = 0x51, 1 -> 1;
    MSTORE = 0x52, 2 -> 0;
    MSTORE8 = 0x53, 2 -> 0;
    SLOAD = 0x54, 1 -> 1;
    SSTORE = 0x55, 2 -> 0;
    JUMP = 0x56, 1 -> 0;
    JUMPI = 0x57, 2 -> 0;
    PC = 0x58, 0 -> 1;
    MSIZE = 0x59, 0 -> 1;
    GAS = 0x5a, 0 -> 1;
    JUMPDEST = 0x5b, 0 -> 0;
    TLOAD = 0x5c, 1 -> 1, TransientStorage;
    TSTORE = 0x5d, 2 -> 0, TransientStorage;
    MCOPY = 0x5e, 3 -> 0, MemoryCopy;
    PUSH0 = 0x5f, 0 -> 1, Push0;
    DUPN = 0xe6, 0 -> 1, DeepStack;
    SWAPN = 0xe7, 0 -> 0, DeepStack;
    EXCHANGE = 0xe8, 0 -> 0, DeepStack;
    CREATE = 0xf0, 3 -> 1;
    CALL = 0xf1, 7 -> 1;
    CALLCODE = 0xf2, 7 -> 1;
    RETURN = 0xf3, 2 -> 0;
    DELEGATECALL = 0xf4, 6 -> 1;
    CREATE2 = 0xf5, 4 -> 1;
    STATICCALL = 0xfa, 6 -> 1;
    REVERT = 0xfd, 2 -> 0;
    INVALID = 0xfe, 0 -> 0;
    SELFDESTRUCT = 0xff, 1 -> 0;
}

pub const STACK_LIMIT: u16 = 1024;

pub fn returns(opcode: u8) -> bool {
    matches!(opcode, STOP | RETURN | REVERT)
}

pub fn calls(opcode: u8) -> bool {
    matches!(opcode, CALL | CALLCODE | DELEGATECALL | STATICCALL)
}

pub fn creates(opcode: u8) -> bool {
    matches!(opcode, CREATE | CREATE2)
}

pub fn opens_frame(opcode: u8) -> bool {
    calls(opcode) || creates(opcode)
}

/// Whether it reads or changes more of the state than the running contract's storage and code.
pub fn uses_account(opcode: u8) -> bool {
    opens_frame(opcode)
        || matches!(
            opcode,
            BALANCE | SELFBALANCE | EXTCODESIZE | EXTCODECOPY | EXTCODEHASH | SELFDESTRUCT
        )
}

/// How many bytes of data follow it in the code.
pub fn push_width(opcode: u8) -> usize {
    if (PUSH1..=PUSH32).contains(&opcode) { usize::from(opcode - PUSH0) } else { 0 }
}

/// The offset and opcode of each instruction in some code.
pub fn instructions(code: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let at = |offset: usize| Some((offset, *code.get(offset)?));
    std::iter::successors(at(0), move |&(offset, opcode)| at(offset + 1 + push_width(opcode)))
}
