//! Code as a tree, so that any edit leaves the stack balanced and the jumps valid.
//!
//! A running program keeps a digest on its stack, and folds every result into it. A state root
//! shows only storage, so [`Statement::Record`] stores the digest.

use super::account_ref::AccountRef;
use alloy_primitives::{Bytes, U256};
use serde::{Deserialize, Serialize};

pub type Program = Vec<Statement>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Statement {
    /// Runs an opcode, and folds what it leaves on the stack into the digest.
    Op(u8, Vec<Expr>),
    /// Copies bytes to an offset in memory.
    Write(u16, Bytes),
    /// Copies an earlier program's code to an offset in memory.
    Embed(u16, u8),
    If(Expr, Program),
    Repeat(u16, Program),
    /// Folds the gas left and all of memory into the digest, and the digest into a slot.
    Record(u8),
    /// Code taken as it is, with no care for the stack.
    Raw(Bytes),
    /// The same, for one byte many times over.
    Fill(u8, u16),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expr {
    Const(U256),
    Address(AccountRef),
    Digest,
    /// How many rounds the innermost loop has left, this one included. Outside a loop it is zero.
    Counter,
    /// The length of an earlier program's code.
    SizeOf(u8),
    /// Operands come topmost first. Missing ones are zero, and extra ones are ignored.
    Op(u8, Vec<Expr>),
}

impl From<u64> for Expr {
    fn from(value: u64) -> Self {
        Self::Const(U256::from(value))
    }
}
