//! The roles in which dissent starts itself. They are not for users, and may change.

use crate::lanes;
use crate::seeds::Seeds;
use anyhow::{Context, Result};
use dissent_clients::Builtin;
use dissent_engine::{WorkerConfig, worker};
use dissent_util::bad_input;
use serde_json::value::RawValue;

#[derive(clap::Subcommand)]
pub(crate) enum InternalCommand {
    #[command(hide = true)]
    Worker,

    #[command(hide = true)]
    BareLoop,
    #[command(hide = true)]
    Adapter { client: String },
    #[command(hide = true)]
    EthrexNode(dissent_adapter_ethrex::node::NodeOptions),
}

pub(crate) fn run(role: &InternalCommand, builtins: &[Builtin]) -> Result<()> {
    match role {
        InternalCommand::Worker => worker::main(|config| work(&config, builtins)),
        InternalCommand::BareLoop => dissent_evm::serve_bare_loop(builtins),
        InternalCommand::Adapter { client } => {
            let builtin = builtins.iter().find(|builtin| builtin.name == client);
            let builtin = builtin
                .ok_or_else(|| bad_input(format!("{client} is not compiled into this dissent")))?;
            Ok(dissent_adapter::serve(builtin.version, builtin.make)?)
        }
        InternalCommand::EthrexNode(options) => dissent_adapter_ethrex::node::run(options),
    }
}

fn work(config: &WorkerConfig, builtins: &[Builtin]) -> Result<()> {
    let lane =
        lanes::named(&config.lane).context("the supervisor names a lane that is not here")?;
    if !lane.info.is_cpu_bound {
        crate::allocator::return_memory_soon();
    }
    let (setup, seeds): (&RawValue, Seeds) = serde_json::from_str(config.setup.get())?;
    (lane.work)(setup, seeds.load()?, config, builtins)
}
