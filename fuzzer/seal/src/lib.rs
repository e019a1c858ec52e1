//! Turns a case into a sealed case, with any adapter as its executor.
//!
//! A [`Linker`] resolves the case's references and assembles its programs. A [`ChainSealer`] then builds
//! one block at a time, asking its executor for nonces and roots. [`seal`] does both for a whole
//! case. Nothing here computes a result: every root in a header comes from the executor.

mod addresses;
mod assemble;
mod block_size;
mod case;
pub mod forgery;
mod genesis;
mod header;
mod key;
mod linker;
mod sealer;
pub mod system;
pub mod system_call;
mod transaction;

pub use addresses::AddressBook;
pub use assemble::deployer;
pub use block_size::MAX_BLOCK_SIZE;
pub use case::{SealError, SealOutput, seal};
pub use genesis::{SENDER_BALANCE, genesis};
pub use header::{GENESIS_TIME, TRANSITION_TIME, transition_to};
pub use key::{CURVE_ORDER, Key};
pub use linker::Linker;
pub use sealer::{ChainSealer, ConsensusFields, SealedBlock};
pub use transaction::envelope::TxFields;
pub use transaction::intrinsic::{MAX_EXECUTION_GAS, least_gas, new_account_gas};
