//! Lets a lane call off its drills.

use crate::Outcome;
use dissent_oracle::Reason;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Clones share it. Every loop that waits for a node looks at it.
#[derive(Clone, Default)]
pub struct Hurry(Arc<AtomicBool>);

impl Hurry {
    pub(crate) fn set(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn check(&self) -> Outcome {
        if self.0.load(Relaxed) { Err(Reason::Interrupted.into()) } else { Ok(()) }
    }

    /// The pause between two looks at a node.
    pub fn sleep(&self, time: Duration) -> Outcome {
        self.check().map(|()| std::thread::sleep(time))
    }
}
