//! Runs a sealed case on several clients' libraries, and explains where they differ.
//!
//! A [`ClientSet`] runs the case on each [`ClientHandle`]. `compare` locates the first difference,
//! `cause` names the rule behind it by experiment, and the oracle's vote makes a finding of it.
//! [`CaseReproducer`] does the same on fresh processes, to confirm, shrink and `export` a finding.
//! [`fixtures`] and [`SELF_TESTS`] check one client against expected results.

mod cause;
mod client_set;
mod compare;
mod export;
pub mod fixtures;
mod handle;
mod properties;
mod reproducer;
mod self_test;
mod setup;
mod tracked;

pub use client_set::ClientSet;
pub use compare::import::against_header;
pub use export::state_test;
pub use handle::{ClientFailure, ClientHandle, check, inconsistent_answers};
pub use properties::properties;
pub use reproducer::CaseReproducer;
pub use self_test::{SELF_TESTS, plain_case};
pub use setup::{ComparisonSetup, LANE};
pub use tracked::TrackedAdapter;
