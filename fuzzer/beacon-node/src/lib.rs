//! Beacon nodes under test, for any lane.
//!
//! A [`BeaconDevnet`] is one chain with its nodes, each beside an execution node and with fake peers of
//! its own. The executable specification follows each node, and writes and judges every signed message,
//! so SSZ containers are only bytes here. [`honest`] keeps the chain going, [`steps`] plays one message,
//! and [`chain`] checks the result.

pub mod chain;
mod devnet;
pub mod failure;
pub mod gossip;
pub mod honest;
mod node;
mod payloads;
mod peers;
mod setup;
mod spec;
pub mod steps;

pub use devnet::{BeaconDevnet, SLOTS_PER_EPOCH, SpecView, WrongReaction, message_kind};
pub use node::DevnetNode;
pub use peers::Sender;
pub use setup::{BeaconDevnetSetup, DevnetPlan, Upgrades};
pub use spec::ConsensusSpec;
