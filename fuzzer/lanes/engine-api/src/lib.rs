//! The engine-api lane: dissent is the consensus client of a node on one long chain.
//!
//! A worker's `lane` makes one [`Sequence`] of steps after another, and `seal`s each on top of the last. The
//! blocks go into the `chain` on disk, and to the `node`, which plays them on a thread of its own. `checks` read
//! back all that the node shows or serves, and a valid block that it rejects goes to `diagnose`. A finding
//! comes with the `window` of steps before it, which the `reproducer` plays on a new chain and shrinks.

pub mod bench;
mod budget;
mod chain;
mod checks;
mod diagnose;
mod export;
mod lane;
mod node;
mod registration;
mod reproducer;
mod seal;
pub mod sequence;
mod setup;
mod window;

pub use reproducer::EngineApiReproducer;
pub use sequence::Sequence;
pub use setup::{EngineApiSetup, LANE};
