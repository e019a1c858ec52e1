//! The evm lane: cases go straight to each client's libraries, with no network between.
//!
//! [`EvmLane`] takes a case from `dissent_generate`, has its `runner` seal it, and holds each embedded
//! client to the sealer's outcome. Forged and novel cases, and a sample of the rest, also run at `import`
//! depth. A client in another process works from a `queue`, whose `backlog` drops the least novel cases
//! when it is full, and its `remote_feedback` suggests more cases. Where a client differs, `dissent_diff` runs the case again to find the cause, and
//! the lane hands the engine a candidate, which `dissent_oracle` confirms, shrinks and stores.

mod backlog;
mod bare_loop;
mod case_log;
mod cost;
mod lane;
mod queue;
mod rarity;
mod registration;
mod remote_feedback;
mod runner;
mod setup;

pub use bare_loop::serve_bare_loop;
pub use case_log::CaseLog;
pub use setup::EvmSetup;
