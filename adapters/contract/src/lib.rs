//! The contract between dissent and a client's libraries.
//!
//! A client implements [`ClientLibrary`]. dissent drives it with batches of [`Request`]s through an
//! [`Adapter`]: [`Embedded`] in the same process, or over the [`wire`] protocol when the client is a
//! program of its own, which [`serve`] makes of any Rust client.

mod backtrace;
pub mod coverage;
mod embedded;
mod protocol;
mod run;
pub mod semantics;
mod serve;
pub mod wire;

pub use backtrace::first_own_frame;
pub use embedded::Embedded;
pub use protocol::{Adapter, ClientError, ClientLibrary, Coverage, Reply, Request, Verdict};
pub use run::{CaseOutcome, Session, requests, run, trace};
pub use serve::serve;
