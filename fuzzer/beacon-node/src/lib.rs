//! A beacon node under test, for any lane.
//!
//! A [`BeaconDevnet`] is one node with its execution node and its fake peers. The executable
//! specification follows it, and writes and judges every signed message, so SSZ containers are only bytes
//! here. [`honest`] keeps the chain going, [`gossip`] sends one message, and [`chain`] checks the result.

pub mod chain;
mod devnet;
pub mod failure;
pub mod gossip;
pub mod honest;
mod payloads;
mod setup;
mod spec;

pub use devnet::{BeaconDevnet, message_kind};
pub use setup::BeaconDevnetSetup;
pub use spec::ConsensusSpec;
