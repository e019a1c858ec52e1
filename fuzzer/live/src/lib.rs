//! What every lane on live nodes shares.
//!
//! A lane supplies a [`LiveTarget`], which seals its inputs and plays them, and a [`Strategy`], which
//! makes them. The [`Runner`] owns the rest: it starts and replaces the cluster of nodes, keeps the
//! history of what they were played, steers with the learned models, and checks in the background that
//! replaced nodes recover. [`LiveLane`] runs it in a worker, and [`LiveReproducer`] to confirm a finding.

mod abort;
mod cancel;
mod lane;
mod recovery;
mod reproducer;
mod runner;
mod steering;
mod target;
mod time_budget;

pub use abort::{Abort, Checked};
pub use cancel::Cancel;
pub use lane::{LiveLane, Strategy};
pub use recovery::{Recovery, RecoveryPolicy};
pub use reproducer::LiveReproducer;
pub use runner::{LiveRun, Runner};
pub use steering::Steering;
pub use target::{ClusterLifetime, LiveSession, LiveTarget, Needs, Played, Prepared, Purpose};
pub use time_budget::{Limited, TimeBudget};
