//! What holds for any lane: how a difference becomes a finding.
//!
//! A [`Lane`] runs inputs and turns each difference into a [`Dispute`]. The [`Rules`] set known
//! deviations aside and count the votes, which leaves a [`Suspect`]. [`confirm`] has the lane's
//! [`Judge`] repeat it on fresh instances, [`shrink`] makes it small, and [`store`] keeps it.
//! Each input leaves a [`RunReport`], and a campaign's [`Results`] count those.

mod baseline;
mod cause;
mod confirm;
mod deviation;
mod error;
mod facts;
pub mod files;
mod finding;
mod lane;
mod limits;
mod message;
mod migration;
mod phases;
mod readme;
mod recheck;
mod report;
mod results;
pub mod resume;
mod rules;
mod same;
#[cfg(test)]
mod scripted;
mod shrink;
mod status;
pub mod store;
mod tally;
mod when;

pub use baseline::Names;
pub use cause::{
    BLOCK_VALIDITY, CALL_ERROR, CRASH, Cause, ENGINE_ERROR, ENGINE_RESULT, FORGED_BLOCK,
    FORGED_MESSAGE, HANG, LATEST_VALID_HASH, Property,
};
pub use confirm::{
    Confirmation, Confirmed, Frequency, OUTSIDE_SIGNALS, Source, Suspect, Verdict, confirm,
};
pub use deviation::{Deviation, Known};
pub use error::{BadInput, bad_input};
pub use facts::{Fact, Facts, Value};
pub use finding::{Dispute, Finding, Kind, Side, Spot};
pub use lane::{Cost, Export, Judge, Lane, Mutator, Probe, Stored};
pub use limits::Limits;
pub use message::generalise;
pub use phases::Phases;
pub use readme::code as markdown_code;
pub use recheck::{NotChecked, Recheck, Rechecked, recheck};
pub use report::{Check, ClientResult, Reason, RunReport};
pub use results::{ClientResults, Counts, Results};
pub use rules::{Judgement, Rules, Voter, bare_name};
pub use shrink::{shrink, spans};
pub use status::{Status, printable};
pub use tally::Tally;
pub use when::When;
