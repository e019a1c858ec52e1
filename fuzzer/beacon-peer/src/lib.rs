//! How dissent talks to a beacon node. It knows no lane.
//!
//! A [`BeaconPeer`] is one identity on the node's libp2p network. It serves blocks from a
//! [`BeaconBlockStore`], and can report what the node forwards to it. A [`api::BeaconApi`] reads the
//! node's chain over HTTP, and an [`EngineRelay`] stands between the node and its execution node.

pub mod api;
mod blocks;
mod no_answer;
pub mod peer;
pub mod ranges;
mod relay;
pub mod verdicts;

pub use blocks::{BeaconBlockStore, BeaconStatus, Checkpoint, SignedBlock};
pub use no_answer::NoAnswer;
pub use peer::BeaconPeer;
pub use relay::{EngineRelay, PayloadAnswer};

use std::sync::LazyLock;
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let built = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    built.expect("a thread can be started")
});
