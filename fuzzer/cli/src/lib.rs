//! The `dissent` command: one module for each subcommand, and the reports that they print.
//!
//! `lanes` is the registry of lanes, which the commands loop over. `inputs` tells what a file holds,
//! `selection` which clients take part, and `ci` writes results as JUnit XML and Markdown.

#![cfg_attr(allocation_hook, feature(alloc_error_hook))]

mod allocator;
mod attach;
mod ci;
mod commands;
mod inputs;
mod lanes;
mod output;
mod runs;
mod seeds;
mod selection;
mod unchecked;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use commands::{
    bench, clients, explain, fuzz, genesis, internal, models, replay, report, scenarios,
};
use dissent_clients::Builtin;
use dissent_engine::interrupt::{self, Signal};
use dissent_util::{BadInput, printable};
use output::{Conclusion, print_whole};
use std::io::Write;
use std::process::ExitCode;

/// The clients that run inside dissent's own workers.
pub const BUILTINS: &[Builtin] = &[
    Builtin {
        name: "revm",
        version: dissent_adapter_revm::VERSION,
        make: dissent_adapter_revm::client,
    },
    Builtin {
        name: "ethrex",
        version: dissent_adapter_ethrex::VERSION,
        make: dissent_adapter_ethrex::client,
    },
];

/// Finds the Ethereum client that disagrees.
#[derive(Parser)]
#[command(name = "dissent", version, after_help = EXIT_HELP)]
enum Subcommand {
    /// Run a campaign
    Fuzz(Box<fuzz::Options>),
    /// Run findings, scenarios, corpus entries and standard fixtures
    Replay(replay::Options),
    /// Show the first block, transaction and opcode at which clients differ
    Explain(explain::Options),
    /// Write a campaign's results as one HTML page
    Report(report::Options),
    /// List the bundled scenarios, or write them into a folder
    Scenarios(scenarios::Options),
    /// Show the shortest dialogues that tell two nodes apart
    Models(models::Options),
    /// Print the genesis for a node that you start yourself
    Genesis(genesis::Options),
    /// List, install and check clients
    #[command(subcommand)]
    Clients(clients::ClientsCommand),
    /// Measure dissent itself
    #[command(subcommand)]
    Bench(bench::Benchmark),
    /// Print a commented configuration file for `fuzz --config`
    Config,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    Internal(internal::InternalCommand),
}

const EXIT_HELP: &str = "Exit status:
  0  every client was checked, and they agreed
  1  at least one finding, or a failed fixture
  2  wrong usage or unreadable input
  3  a client could not be installed, started or checked; nothing ran; or the output could not be written
  130, 143  SIGINT or SIGTERM ended the run early, with no finding";

/// The whole program, for a binary that has these clients compiled in.
pub fn main(builtins: &[Builtin]) -> ExitCode {
    allocator::configure();
    let concluded = run(Subcommand::parse(), builtins);
    ExitCode::from(match dissent_process::loopback::unless_stopped(concluded) {
        Ok(conclusion) => conclusion as u8,
        Err(error) => {
            writeln!(std::io::stderr(), "error: {}", printable(&format!("{error:#}"))).ok();
            let status = if error.is::<BadInput>() { 2 } else { 3 };
            interrupt::caught().map_or(status, Signal::exit_status)
        }
    })
}

fn run(command: Subcommand, builtins: &[Builtin]) -> Result<Conclusion> {
    match command {
        Subcommand::Fuzz(options) => return fuzz::run(*options),
        Subcommand::Replay(options) => return replay::run(options),
        Subcommand::Explain(options) => return explain::run(options),
        Subcommand::Report(options) => report::run(&options)?,
        Subcommand::Scenarios(options) => scenarios::run(&options)?,
        Subcommand::Config => print_whole(fuzz::CONFIGURATION.as_bytes())?,
        Subcommand::Completions { shell } => print_whole(&completions(shell))?,
        Subcommand::Models(options) => models::run(&options)?,
        Subcommand::Genesis(options) => genesis::run(&options)?,
        Subcommand::Clients(action) => clients::run(&action)?,
        Subcommand::Bench(benchmark) => bench::run(&benchmark)?,
        Subcommand::Internal(role) => internal::run(&role, builtins)?,
    }
    Ok(Conclusion::Agreed)
}

fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let all = Subcommand::command();
    let public = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command =
        clap::Command::new("dissent").version(env!("CARGO_PKG_VERSION")).subcommands(public);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "dissent", &mut script);
    script
}
