//! Each opcode's name, stack effect and first fork.

use crate::Fork;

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
    ($($name:ident = $byte:literal, $inputs:literal -> $outputs:literal, $since:ident;)*) => {
        $(pub const $name: u8 = $byte;)*

        /// Gives nothing for a byte that no fork defines.
        pub fn shape(opcode: u8) -> Option<Shape> {
            let nth = |first: u8| usize::from(opcode - first);
            let (inputs, outputs, since) = match opcode {
                $($name => ($inputs, $outputs, Fork::$since),)*
                PUSH1..=PUSH32 => (0, 1, Fork::Istanbul),
                DUP1..=DUP16 => (nth(DUP1) + 1, nth(DUP1) + 2, Fork::Istanbul),
                SWAP1..=SWAP16 => (nth(SWAP1) + 2, nth(SWAP1) + 2, Fork::Istanbul),
                LOG0..=LOG4 => (nth(LOG0) + 2, 0, Fork::Istanbul),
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
    STOP = 0x00, 0 -> 0, Istanbul;
    ADD = 0x01, 2 -> 1, Istanbul;
    MUL = 0x02, 2 -> 1, Istanbul;
    SUB = 0x03, 2 -> 1, Istanbul;
    DIV = 0x04, 2 -> 1, Istanbul;
    SDIV = 0x05, 2 -> 1, Istanbul;
    MOD = 0x06, 2 -> 1, Istanbul;
    SMOD = 0x07, 2 -> 1, Istanbul;
    ADDMOD = 0x08, 3 -> 1, Istanbul;
    MULMOD = 0x09, 3 -> 1, Istanbul;
    EXP = 0x0a, 2 -> 1, Istanbul;
    SIGNEXTEND = 0x0b, 2 -> 1, Istanbul;
    LT = 0x10, 2 -> 1, Istanbul;
    GT = 0x11, 2 -> 1, Istanbul;
    SLT = 0x12, 2 -> 1, Istanbul;
    SGT = 0x13, 2 -> 1, Istanbul;
    EQ = 0x14, 2 -> 1, Istanbul;
    ISZERO = 0x15, 1 -> 1, Istanbul;
    AND = 0x16, 2 -> 1, Istanbul;
    OR = 0x17, 2 -> 1, Istanbul;
    XOR = 0x18, 2 -> 1, Istanbul;
    NOT = 0x19, 1 -> 1, Istanbul;
    BYTE = 0x1a, 2 -> 1, Istanbul;
    SHL = 0x1b, 2 -> 1, Istanbul;
    SHR = 0x1c, 2 -> 1, Istanbul;
    SAR = 0x1d, 2 -> 1, Istanbul;
    CLZ = 0x1e, 1 -> 1, Osaka;
    KECCAK256 = 0x20, 2 -> 1, Istanbul;
    ADDRESS = 0x30, 0 -> 1, Istanbul;
    BALANCE = 0x31, 1 -> 1, Istanbul;
    ORIGIN = 0x32, 0 -> 1, Istanbul;
    CALLER = 0x33, 0 -> 1, Istanbul;
    CALLVALUE = 0x34, 0 -> 1, Istanbul;
    CALLDATALOAD = 0x35, 1 -> 1, Istanbul;
    CALLDATASIZE = 0x36, 0 -> 1, Istanbul;
    CALLDATACOPY = 0x37, 3 -> 0, Istanbul;
    CODESIZE = 0x38, 0 -> 1, Istanbul;
    CODECOPY = 0x39, 3 -> 0, Istanbul;
    GASPRICE = 0x3a, 0 -> 1, Istanbul;
    EXTCODESIZE = 0x3b, 1 -> 1, Istanbul;
    EXTCODECOPY = 0x3c, 4 -> 0, Istanbul;
    RETURNDATASIZE = 0x3d, 0 -> 1, Istanbul;
    RETURNDATACOPY = 0x3e, 3 -> 0, Istanbul;
    EXTCODEHASH = 0x3f, 1 -> 1, Istanbul;
    BLOCKHASH = 0x40, 1 -> 1, Istanbul;
    COINBASE = 0x41, 0 -> 1, Istanbul;
    TIMESTAMP = 0x42, 0 -> 1, Istanbul;
    NUMBER = 0x43, 0 -> 1, Istanbul;
    PREVRANDAO = 0x44, 0 -> 1, Istanbul;
    GASLIMIT = 0x45, 0 -> 1, Istanbul;
    CHAINID = 0x46, 0 -> 1, Istanbul;
    SELFBALANCE = 0x47, 0 -> 1, Istanbul;
    BASEFEE = 0x48, 0 -> 1, London;
    BLOBHASH = 0x49, 1 -> 1, Cancun;
    BLOBBASEFEE = 0x4a, 0 -> 1, Cancun;
    SLOTNUM = 0x4b, 0 -> 1, Amsterdam;
    POP = 0x50, 1 -> 0, Istanbul;
    MLOAD = 0x51, 1 -> 1, Istanbul;
    MSTORE = 0x52, 2 -> 0, Istanbul;
    MSTORE8 = 0x53, 2 -> 0, Istanbul;
    SLOAD = 0x54, 1 -> 1, Istanbul;
    SSTORE = 0x55, 2 -> 0, Istanbul;
    JUMP = 0x56, 1 -> 0, Istanbul;
    JUMPI = 0x57, 2 -> 0, Istanbul;
    PC = 0x58, 0 -> 1, Istanbul;
    MSIZE = 0x59, 0 -> 1, Istanbul;
    GAS = 0x5a, 0 -> 1, Istanbul;
    JUMPDEST = 0x5b, 0 -> 0, Istanbul;
    TLOAD = 0x5c, 1 -> 1, Cancun;
    TSTORE = 0x5d, 2 -> 0, Cancun;
    MCOPY = 0x5e, 3 -> 0, Cancun;
    PUSH0 = 0x5f, 0 -> 1, Shanghai;
    DUPN = 0xe6, 0 -> 1, Amsterdam;
    SWAPN = 0xe7, 0 -> 0, Amsterdam;
    EXCHANGE = 0xe8, 0 -> 0, Amsterdam;
    CREATE = 0xf0, 3 -> 1, Istanbul;
    CALL = 0xf1, 7 -> 1, Istanbul;
    CALLCODE = 0xf2, 7 -> 1, Istanbul;
    RETURN = 0xf3, 2 -> 0, Istanbul;
    DELEGATECALL = 0xf4, 6 -> 1, Istanbul;
    CREATE2 = 0xf5, 4 -> 1, Istanbul;
    STATICCALL = 0xfa, 6 -> 1, Istanbul;
    REVERT = 0xfd, 2 -> 0, Istanbul;
    INVALID = 0xfe, 0 -> 0, Istanbul;
    SELFDESTRUCT = 0xff, 1 -> 0, Istanbul;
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

/// How many bytes of data follow it in the code.
pub fn push_width(opcode: u8) -> usize {
    if (PUSH1..=PUSH32).contains(&opcode) { usize::from(opcode - PUSH0) } else { 0 }
}

/// The offset and opcode of each instruction in some code.
pub fn instructions(code: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let at = |offset: usize| Some((offset, *code.get(offset)?));
    std::iter::successors(at(0), move |&(offset, opcode)| at(offset + 1 + push_width(opcode)))
}
