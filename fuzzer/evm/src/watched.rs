//! An embedded client whose every call the supervisor can see.

use dissent_adapter::{Adapter, Embedded, Fault, Reply, Request};
use dissent_devnet::{Builtin, Client};
use dissent_oracle::Probe;
use std::rc::Rc;

pub struct Watched {
    name: String,
    adapter: Embedded,
    probe: Rc<dyn Probe>,
}

impl Watched {
    /// Gives nothing for a client that is not compiled in.
    pub fn embed(
        client: &Client,
        builtins: &[Builtin],
        probe: &Rc<dyn Probe>,
    ) -> Option<Box<dyn Adapter>> {
        let builtin =
            builtins.iter().find(|builtin| Some(builtin.name) == client.embedded.as_deref())?;
        Some(Box::new(Self {
            name: client.name.clone(),
            adapter: Embedded::new(builtin.make),
            probe: probe.clone(),
        }))
    }
}

impl Adapter for Watched {
    fn call(&mut self, batch: &[Request]) -> Result<Vec<Reply>, Fault> {
        self.probe.enter(&self.name);
        let replies = self.adapter.call(batch);
        self.probe.leave();
        replies
    }
}
