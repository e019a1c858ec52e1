//! `dissent clients`.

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
}

pub(crate) fn run(action: &Action) -> Result<()> {
    let catalog = Catalog::open()?;
    match action {
        Action::List { json: true } => {
            print(serde_json::json!({ "clients": catalog.list()? }).to_string())
        }
        Action::List { json: false } => {
            print(row(["CLIENT", "VERSION", "STATE", "FORKS", "RUNS AS"].map(String::from)));
            catalog.list()?.into_iter().for_each(|listing| print(row(cells(listing))));
        }
        Action::Install { names } => {
            for client in catalog.resolve_all(names)? {
                print(format!("{} {} is ready", client.name, client.version));
            }
        }
    }
    Ok(())
}

fn cells(
    Listing { name, version, embedded, installed, forks, depths, node }: Listing,
) -> [String; 5] {
    let state = match (embedded, installed) {
        (true, _) => "built in",
        (false, true) => "installed",
        (false, false) => "not installed",
    };
    let roles: Vec<_> =
        depths.iter().map(ToString::to_string).chain(node.then(|| "node".into())).collect();
    [name, version, state.into(), format!("{} to {}", forks.0, forks.1), roles.join(", ")]
}

fn row([name, version, state, forks, roles]: [String; 5]) -> String {
    format!("{name:<12} {version:<9} {state:<14} {forks:<19} {roles}")
}
