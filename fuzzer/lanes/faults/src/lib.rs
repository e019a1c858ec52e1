//! The faults lane: faults on live nodes of either layer, picked by feedback or written down as a scenario.
//!
//! A [`FaultCase`] (`case`) is a tree of blocks and a schedule of steps, and [`scenario`] compiles one from
//! TOML. `target` seals it and, unless the clients' libraries already differ on its chain, starts a
//! `cluster` of new nodes. The `nemesis` takes each step, and `action` lists what a step can be. Then, in
//! the background, every fault ends, and each node must recover and match an undisturbed twin.

mod action;
mod bench;
mod case;
mod cluster;
mod nemesis;
mod registration;
pub mod scenario;
mod setup;
mod strategy;
mod target;

pub use bench::summaries_after;
pub use case::{FaultCase, FaultSchedule, SealedFaultCase};
pub use cluster::timeline::TimedEvent;
pub use setup::{FaultsSetup, LANE};
pub use target::{FaultsReproducer, try_each_client};
