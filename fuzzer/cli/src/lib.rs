//! The `dissent` command: one module for each subcommand, and the reports that they print.

#![cfg_attr(allocation_hook, feature(alloc_error_hook))]

mod allocator;
mod attach;
mod ci;
mod commands;
mod faults;
mod inputs;
mod roster;
mod runs;
mod seeds;
mod unchecked;

pub use dissent_devnet::Builtin;

use clap::{CommandFactory, Parser};
use commands::{
    bench, clients, explain, fuzz, genesis, internal, models, replay, report, scenarios,
};
use dissent_engine::interrupt::{self, Signal};
use dissent_oracle::{BadInput, printable};
use std::io::{ErrorKind, Write};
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
enum Command {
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
    Clients(clients::Action),
    /// Measure dissent itself
    #[command(subcommand)]
    Bench(bench::Benchmark),
    /// Print a commented configuration file for `fuzz --config`
    Config,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    Internal(internal::Role),
}

const EXIT_HELP: &str = "Exit status:
  0  every client was checked, and they agreed
  1  at least one finding, or a failed fixture
  2  wrong usage or unreadable input
  3  a client could not be installed, started or checked; nothing ran; or the output could not be written
  130, 143  SIGINT or SIGTERM ended the run early, with no finding";

/// How a command that ran to its end came out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Conclusion {
    Agreed = 0,
    Differed = 1,
}

/// The whole program, for a binary that has these clients compiled in.
pub fn main(builtins: &[Builtin]) -> ExitCode {
    allocator::configure();
    let concluded = match Command::parse() {
        Command::Fuzz(options) => fuzz::run(*options),
        Command::Replay(options) => replay::run(options),
        Command::Explain(options) => explain::run(options),
        Command::Report(options) => report::run(&options).map(|()| Conclusion::Agreed),
        Command::Scenarios(options) => scenarios::run(&options).map(|()| Conclusion::Agreed),
        Command::Config => print_whole(fuzz::CONFIGURATION.as_bytes()).map(|()| Conclusion::Agreed),
        Command::Completions { shell } => {
            print_whole(&completions(shell)).map(|()| Conclusion::Agreed)
        }
        Command::Models(options) => models::run(&options).map(|()| Conclusion::Agreed),
        Command::Genesis(options) => genesis::run(&options).map(|()| Conclusion::Agreed),
        Command::Clients(action) => clients::run(&action).map(|()| Conclusion::Agreed),
        Command::Bench(benchmark) => bench::run(&benchmark).map(|()| Conclusion::Agreed),
        Command::Internal(role) => internal::run(&role, builtins).map(|()| Conclusion::Agreed),
    };
    ExitCode::from(match dissent_devnet::loopback::unless_stopped(concluded) {
        Ok(conclusion) => conclusion as u8,
        Err(error) => {
            writeln!(std::io::stderr(), "error: {}", printable(&format!("{error:#}"))).ok();
            let status = if error.is::<BadInput>() { 2 } else { 3 };
            interrupt::caught().map_or(status, Signal::exit_status)
        }
    })
}

fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let all = Command::command();
    let public = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command =
        clap::Command::new("dissent").version(env!("CARGO_PKG_VERSION")).subcommands(public);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "dissent", &mut script);
    script
}

/// A reader that has stopped reading, as `head` does, is no error.
fn print_whole(content: &[u8]) -> anyhow::Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(content).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write to standard output: {error}; send it somewhere else")
        }
        _ => Ok(()),
    }
}

/// Prints a command's result.
fn print(text: impl AsRef<str>) -> anyhow::Result<()> {
    print_whole((printable(text.as_ref()) + "\n").as_bytes())
}

/// Does work that a signal may cut short before there is anything to show. `empty` is the command's
/// JSON for that case, if JSON is wanted.
fn unless_interrupted<T: Send + 'static>(
    empty: Option<serde_json::Value>,
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let done = interrupt::unless_caught(work);
    if let Some(mut report) = empty.filter(|_| done.as_ref().is_err_and(|it| it.is::<Signal>())) {
        report["interrupted"] = true.into();
        print(report.to_string())?;
    }
    done
}
