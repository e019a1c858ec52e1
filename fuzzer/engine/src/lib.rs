//! Runs campaigns. It names no lane and no client.
//!
//! The way from a generator to a finding:
//!
//! 1. The [`supervisor`] locks the [`OutFolder`], and starts one or more [`worker`]s for each lane.
//! 2. A worker runs LibAFL over its lane: it generates or mutates an input, runs it, and keeps it in
//!    the [`CorpusDir`] if it reached something new. A mismatch goes to the supervisor as a candidate.
//! 3. If a client crashes or hangs a worker, the supervisor reads the client and the input from the
//!    [`WorkerShmem`]. That is a candidate too, and the worker is restarted.
//! 4. The supervisor's triage thread confirms each candidate, shrinks it, and stores it as a finding.
//!
//! With a [`LinkConfig`], the supervisor also syncs the corpus and the findings with other machines.

mod corpus;
pub mod interrupt;
mod out;
mod protocol;
mod remote;
mod shmem;
pub mod supervisor;
pub mod worker;

pub use corpus::CorpusDir;
pub use out::OutFolder;
pub use protocol::WorkerConfig;
pub use remote::LinkConfig;
pub use remote::handshake::LinkRole;
pub use remote::secret::Secret;
pub use shmem::WorkerShmem;
