//! `dissent clients`.

mod check;

use crate::print;
use anyhow::Result;
use dissent_devnet::{Catalog, Listing};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Show each known client, and whether it is installed
    List {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Build clients into DISSENT_HOME, or the user's cache folder
    Install {
        #[arg(required = true, value_name = "NAME[@VERSION]")]
        names: Vec<String>,
    },
    /// Prove that a client's adapter and node work, at each fork
    Check {
        #[arg(value_name = "NAME[@VERSION]")]
        name: String,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
}

pub(crate) fn run(action: &Action) -> Result<()> {
    let catalog = Catalog::open()?;
    match action {
        Action::List { json: true } => {
            print(serde_json::json!({ "clients": catalog.list()? }).to_string())?
        }
        Action::List { json: false } => {
            print(row(["CLIENT", "VERSION", "STATE", "FORKS", "RUNS AS"].map(String::from)))?;
            catalog.list()?.into_iter().try_for_each(|listing| print(entry(listing)))?;
        }
        Action::Check { name, json } => {
            check::run(name, *json).and_then(|()| catalog.mark_checked(name))?
        }
        Action::Install { names } => {
            let mut clients = catalog.resolve_all(names)?;
            crate::roster::add_specification(&catalog, &mut clients)?;
            for client in clients {
                catalog.install_durable(&client.name)?;
                print(format!("{} {} is ready", client.name, client.version))?;
            }
        }
    }
    Ok(())
}

fn entry(
    Listing {
        name,
        version,
        embedded,
        installed,
        untested,
        forks,
        depths,
        state_transition,
        node,
        tools,
        releases,
        ..
    }: Listing,
) -> String {
    let state = match (embedded, installed) {
        _ if untested => "untested",
        (true, _) => "built in",
        (false, true) => "installed",
        (false, false) => "not installed",
    };
    let roles: Vec<_> = depths
        .iter()
        .map(ToString::to_string)
        .chain(state_transition.then(|| "state transition".into()))
        .chain(node.then(|| "node".into()))
        .collect();
    let line =
        row([name, version, state.into(), format!("{} to {}", forks.0, forks.1), roles.join(", ")]);
    let tools = (!tools.is_empty()).then(|| format!("\n  stock tools: {}", tools.join(", ")));
    format!("{line}\n  releases: {}{}", releases.join("; "), tools.unwrap_or_default())
}

fn row([name, version, state, forks, roles]: [String; 5]) -> String {
    format!("{name:<16} {version:<9} {state:<14} {forks:<19} {roles}")
}
