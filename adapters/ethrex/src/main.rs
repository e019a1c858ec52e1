//! The ethrex adapter and node as a program of their own.

use clap::Parser;
use dissent_adapter_ethrex::{VERSION, client, node};

#[derive(Parser)]
enum Command {
    /// Speak the adapter protocol on standard input and output
    Adapter,
    /// Run a node on loopback
    Node(node::NodeOptions),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Adapter => Ok(dissent_adapter::serve(VERSION, client)?),
        Command::Node(options) => node::run(&options),
    }
}
