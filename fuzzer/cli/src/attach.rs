//! The flags that name a node which the user started.

use anyhow::Result;
use dissent_clients::{Attachment, Catalog, Client};
use dissent_util::bad_input;
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "A node that you started on `dissent genesis`")]
pub(crate) struct AttachFlags {
    /// Its enode, as in enode://ID@127.0.0.1:30303
    #[arg(long, requires_all = ["engine", "jwt_secret"])]
    enode: Option<String>,
    /// The address of its Engine API
    #[arg(long, value_name = "ADDRESS", requires = "enode")]
    engine: Option<String>,
    /// The file with that API's secret
    #[arg(long, value_name = "FILE", requires = "enode")]
    jwt_secret: Option<PathBuf>,
    /// The address of its JSON-RPC [default: that of the Engine API]
    #[arg(long, value_name = "ADDRESS", requires = "enode")]
    http: Option<String>,
    /// Which client it is, so that its known deviations apply
    #[arg(long, value_name = "NAME", requires = "enode")]
    attach_as: Option<String>,
    /// Allow addresses that are not on loopback
    #[arg(long)]
    allow_remote: bool,
}

impl AttachFlags {
    /// The node that the flags name, and those of a configuration file.
    pub(crate) fn clients(&self, configured: &BTreeMap<String, Attachment>) -> Result<Vec<Client>> {
        let (mut all, flags) = (configured.clone(), self.clone());
        if let (Some(enode), Some(engine), Some(jwt_secret)) =
            (flags.enode, flags.engine, flags.jwt_secret)
        {
            let name = flags.attach_as.unwrap_or("node".into());
            all.insert(name, Attachment { enode, engine, jwt_secret, http: flags.http });
        }
        let mut engines = BTreeMap::new();
        for (name, Attachment { engine, .. }) in &all {
            if let Some(other) = engines.insert(engine, name) {
                return Err(bad_input(format!(
                    "{other} and {name} are both attached at {engine}; leave one out"
                )));
            }
        }
        let catalog = Catalog::open()?;
        all.iter()
            .map(|(name, attachment)| catalog.attach(name, attachment, self.allow_remote))
            .collect()
    }
}
