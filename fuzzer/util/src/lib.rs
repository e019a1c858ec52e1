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
mod random;
pub mod resume;
mod spans;
mod table;

pub use counters::Counters;
pub use error::{BadInput, bad_input};
pub use format::Format;
pub use mutator::Mutator;
pub use parallel::{in_parallel, share_out};
pub use phases::Phases;
pub use progress::{ProgressLine, printable};
pub use random::RngExt;
pub use spans::spans;
pub use table::table;
