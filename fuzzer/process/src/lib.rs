//! Child processes, for any client or worker. Nothing here knows Ethereum.
//!
//! [`child`] starts them under [`Limits`], so that none outlives dissent. A [`Timer`] gives each wait
//! for one a [`Deadline`]. [`loopback`] stops a node that leaves loopback, and [`cores`] pins threads.

pub mod child;
pub mod cores;
mod deadline;
mod limits;
pub mod loopback;
mod pinner;

pub use deadline::budget::{Timeouts, Wait};
pub use deadline::{Deadline, Timer};
pub use limits::Limits;
pub use pinner::ThreadPinner;

/// In bytes, or 0 if `/proc` does not say.
pub fn available_memory() -> u64 {
    <procfs::Meminfo as procfs::Current>::current()
        .ok()
        .and_then(|it| it.mem_available)
        .unwrap_or(0)
}
