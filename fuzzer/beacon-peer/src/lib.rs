//! How dissent talks to a beacon node. It knows no lane.
//!
//! A [`BeaconPeer`] is one identity on the node's libp2p network, and serves blocks from a
//! [`BeaconBlockStore`]. A [`api::BeaconApi`] reads the node's chain and its verdicts on gossip over HTTP.

pub mod api;
mod blocks;
mod no_answer;
pub mod peer;
pub mod ranges;

pub use blocks::{BeaconBlockStore, BeaconStatus, Checkpoint, SignedBlock};
pub use no_answer::NoAnswer;
pub use peer::BeaconPeer;
