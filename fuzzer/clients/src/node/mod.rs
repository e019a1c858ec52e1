//! Clients that run as real nodes: an execution node or a beacon node that dissent starts from its
//! manifest, or one that the user started and attached.

pub(crate) mod attach;
pub(crate) mod beacon;
mod clock;
pub(crate) mod execution;
pub(crate) mod genesis_file;
pub(crate) mod ports;
pub(crate) mod process;
