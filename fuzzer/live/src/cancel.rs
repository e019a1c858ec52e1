//! Ends every wait for a node once the campaign has to stop.

use crate::Checked;
use dissent_oracle::{CallTracker, InconclusiveReason};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Clones share it.
#[derive(Clone, Default)]
pub struct Cancel {
    is_set: Arc<AtomicBool>,
    campaign: Option<Arc<dyn CallTracker>>,
}

impl Cancel {
    pub fn with(campaign: Arc<dyn CallTracker>) -> Self {
        Self { is_set: Arc::default(), campaign: Some(campaign) }
    }

    pub fn set(&self) {
        self.is_set.store(true, Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.is_set.load(Relaxed) || self.campaign.as_ref().is_some_and(|it| it.is_cancelled())
    }

    pub fn check(&self) -> Checked {
        if self.is_set() { Err(InconclusiveReason::Interrupted.into()) } else { Ok(()) }
    }

    /// The pause between two polls of a node.
    pub fn sleep(&self, time: Duration) -> Checked {
        self.check().map(|()| std::thread::sleep(time))
    }
}
