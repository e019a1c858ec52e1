//! What a client is allowed.

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Past these, a client has hung or run out of memory.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// For one case, or one answer from a node.
    pub time: Duration,
    /// Bytes of writable memory for one process.
    pub memory: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(10), memory: 4 << 30 }
    }
}
