//! The nodes that faults strike, on either layer, and the network that dissent relays between them.

pub(crate) mod beacon;
pub(crate) mod checks;
pub(crate) mod config;
pub(crate) mod execution;
pub(crate) mod interface;
pub(crate) mod network;
pub(crate) mod timeline;
