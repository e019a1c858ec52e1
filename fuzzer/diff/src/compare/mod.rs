//! Runs one sealed case on several clients and locates the first difference.
//!
//! A case enters a client at one of two depths: `execute` runs transactions in a given environment, as
//! a `t8n` tool does, and `import` imports raw blocks. `trace` finds the step and `state` the account.

pub(crate) mod access_list;
pub(crate) mod difference;
pub(crate) mod execute;
pub(crate) mod import;
pub(crate) mod removal;
pub(crate) mod state;
pub(crate) mod storage_only;
pub(crate) mod system_contracts;
pub(crate) mod trace;
