//! An embedded client whose every call the supervisor can see.

use anyhow::Result;
use dissent_adapter::{Adapter, ClientError, Embedded, Reply, Request};
use dissent_clients::{Builtin, Client};
use dissent_oracle::CallTracker;
use std::sync::Arc;

pub struct TrackedAdapter {
    name: String,
    adapter: Embedded,
    tracker: Arc<dyn CallTracker>,
}

impl TrackedAdapter {
    /// Gives nothing for a client that is not compiled in.
    pub fn embed(
        client: &Client,
        builtins: &[Builtin],
        tracker: &Arc<dyn CallTracker>,
    ) -> Option<Box<dyn Adapter>> {
        let builtin =
            builtins.iter().find(|builtin| Some(builtin.name) == client.embedded.as_deref())?;
        let (name, adapter) = (client.name.clone(), Embedded::new(builtin.make));
        Some(Box::new(Self { name, adapter, tracker: tracker.clone() }))
    }
}

impl Adapter for TrackedAdapter {
    fn call(&mut self, batch: &[Request]) -> Result<Vec<Reply>, ClientError> {
        self.tracker.enter(&self.name);
        let replies = self.adapter.call(batch);
        self.tracker.leave();
        replies
    }
}
