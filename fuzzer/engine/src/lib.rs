//! Runs campaigns. It names no lane and no client.
//!
//! The [`supervisor`] owns the output folder. Each lane has one or more [`worker`]s, which are new runs
//! of the same program. A worker runs LibAFL over its lane and sends back suspects, which the
//! supervisor confirms and stores. Its keeper watches it through a [`Board`] in shared memory, from
//! the supervisor's process or from one that the [`launcher`] forks.

mod board;
mod broker;
mod corpus;
pub mod interrupt;
mod keeper;
pub mod launcher;
mod link;
mod out;
mod protocol;
pub mod supervisor;
pub mod worker;

pub use board::Board;
pub use corpus::Shelf;
pub use out::OutFolder;
pub use protocol::Orders;
