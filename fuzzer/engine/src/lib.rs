//! Runs campaigns. It names no lane and no client.
//!
//! The [`supervisor`] owns the output folder. It starts one or more [`worker`]s for each lane, as
//! new runs of the same program, and watches them through a [`Board`] in shared memory. A worker
//! runs LibAFL over its lane and sends back suspects, which the supervisor confirms and stores.

mod board;
mod corpus;
mod out;
mod protocol;
pub mod supervisor;
pub mod worker;

pub use board::Board;
pub use corpus::Shelf;
pub use out::OutFolder;
pub use protocol::Orders;
