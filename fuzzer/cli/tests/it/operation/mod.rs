//! Campaigns as processes: signals, crashes, resuming, ports and several machines.

mod durability;
mod link;
pub(crate) mod loopback;
mod processes;
mod released;
mod resuming;
pub(crate) mod scale;
mod signals;
