//! What holds for any lane: how a difference becomes a finding.
//!
//! A [`Lane`] runs inputs and turns each difference into a [`Dispute`]. The [`Rules`] set known
//! deviations aside and count the votes, which leaves a [`Suspect`]. [`confirm`] has the lane's
//! [`Judge`] repeat it on fresh instances, [`shrink`] makes it small, and [`store`] keeps it.

mod confirm;
mod error;
pub mod files;
mod finding;
mod lane;
mod limits;
mod phases;
mod readme;
mod rules;
mod shrink;
mod status;
pub mod store;
mod tally;

pub use confirm::{Confirmation, Confirmed, Suspect, confirm, confirm_while};
pub use error::{BadInput, bad_input};
pub use finding::{Dispute, Facts, Finding, Kind, Side, Spot, generalise};
pub use lane::{Cost, Export, Judge, Lane, Mutator, Probe, Stored};
pub use limits::Limits;
pub use phases::Phases;
pub use readme::code as markdown_code;
pub use rules::{Deviation, Judgement, Rules, Voter, bare_name};
pub use shrink::{shrink, spans};
pub use status::{Status, printable};
pub use tally::Tally;
