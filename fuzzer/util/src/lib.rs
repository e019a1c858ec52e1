//! Small tools that the other crates share. Nothing here knows Ethereum.
//!
//! [`files`] reads and writes whole files, in a versioned [`Format`] if dissent stores them, and
//! [`resume`] reads those of an earlier campaign. [`Counters`] are what a summary shows.

mod counters;
mod error;
pub mod files;
mod format;
mod mutator;
mod parallel;
mod phases;
mod progress;
pub mod resume;
mod spans;
mod table;

pub use counters::Counters;
pub use error::{BadInput, bad_input};
pub use format::Format;
pub use mutator::Mutator;
pub use parallel::in_parallel;
pub use phases::Phases;
pub use progress::{ProgressLine, printable};
pub use spans::spans;
pub use table::table;
