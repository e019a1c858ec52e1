//! What holds for any lane: how a difference becomes a finding.
//!
//! A [`Lane`] runs inputs and turns each difference into a [`Mismatch`]. The [`Rules`] set known
//! deviations aside and count the votes, which gives a [`Finding`]. With its input, that is a
//! [`Candidate`]. [`confirm`] has the lane's [`Reproducer`] repeat it on fresh instances, [`shrink`]
//! makes it small, and [`store`] keeps it as a [`TriagedFinding`]. Each input leaves a [`RunReport`],
//! and a campaign's [`Results`] count those.

mod check;
mod finding;
mod lane;
mod report;
mod reproduce;
mod results;
mod rules;
pub mod store;

pub use check::{Check, ClientResult, InconclusiveReason, Known};
pub use finding::Finding;
pub use finding::cause::{
    BLOCK_VALIDITY, CRASH, Cause, FORGED_BLOCK, HANG, INVALID_BLOCK_IMPORTED, Property,
    VALID_BLOCK_REJECTED,
};
pub use finding::facts::{Fact, Facts, Value};
pub use finding::message::{generalise, generalise_crash};
pub use finding::mismatch::{FindingKind, Location, Mismatch, Side};
pub use lane::{CallTracker, Cost, Lane};
pub use report::RunReport;
pub use reproduce::confirm::{
    Candidate, ConfirmVerdict, Confirmation, Frequency, Misses, OUTSIDE_SIGNALS, TriagedFinding,
    confirm,
};
pub use reproduce::recheck::{NotChecked, Recheck, Rechecked, recheck};
pub use reproduce::shrink::shrink;
pub use reproduce::{CandidateSource, Export, Reproducer, Stored};
pub use results::{Counts, Results};
pub use rules::baseline::KnownNames;
pub use rules::deviation::Deviation;
pub use rules::vote::{Rules, VoteResult, Voter, bare_name};
pub use rules::when::When;
