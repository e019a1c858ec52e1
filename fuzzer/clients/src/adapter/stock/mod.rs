//! Adapters for the programs that clients already ship, so that a further client takes one manifest.

pub(crate) mod blocktest;
pub(crate) mod runner;
pub(crate) mod statetest;
pub(crate) mod t8n;
mod t8n_files;

use super::piped::broken;
use dissent_adapter::ClientError;

pub(crate) fn unsupported() -> ClientError {
    broken("a stock tool cannot answer that; it takes an adapter")
}
