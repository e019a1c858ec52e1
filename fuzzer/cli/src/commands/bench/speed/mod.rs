//! `dissent bench speed`. Each part measures both sides of its comparison in the same run.

mod adapter;
mod bare;
mod baseline;
mod campaign;
mod growth;
mod lanes;
mod sample;
mod tool;
mod workers;

use crate::commands::fuzz::Time;
use crate::print;
use anyhow::Result;
use clap::ValueEnum;
use dissent_devnet::cores;
use serde_json::{Value, json};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// About how long each part measures
    #[arg(long, default_value = "2m")]
    time: Time,
    /// The parts to run
    #[arg(long, value_delimiter = ',', default_value = "lanes,bare,baseline,adapter,workers")]
    only: Vec<Part>,
    /// The node to serve chains to
    #[arg(long, default_value = "ethrex")]
    node: String,
    /// goevmlab's `runtest` program [default: the one on PATH, or else `evm statetest` stands in]
    #[arg(long, value_name = "PATH")]
    goevmlab: Option<PathBuf>,
    /// revm's own runner, for goevmlab [default: the one on PATH, or else the baseline runs Geth alone]
    #[arg(long, value_name = "PATH")]
    revme: Option<PathBuf>,
    /// A dissent without edge counters, as `cargo install` builds it, to learn what they cost
    #[arg(long, value_name = "PATH")]
    uninstrumented: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Ten-transaction cases a second, and chains a second on a live node
    Lanes,
    /// Where a case's time goes, and the campaign against a bare loop
    Bare,
    /// dissent against goevmlab
    Baseline,
    /// The Geth adapter against a plain Go loop
    Adapter,
    /// Two workers against one, and what EELS costs the fast clients
    Workers,
    /// The rate in each sixth of one campaign, and the worker's memory
    Endurance,
    /// Cases and a corpus of ten times the usual size
    Size,
}

/// What the parts have measured. Text is printed as it comes.
struct Report {
    json: Value,
    prints_text: bool,
    /// The first failure to print.
    error: Option<anyhow::Error>,
}

impl Report {
    fn add(&mut self, name: &str, figures: Value, text: String) {
        self.json[name] = figures;
        self.say(text);
    }

    fn ratio(&mut self, name: &str, ratio: f64) {
        self.json["ratios"][name] = ratio.into();
        self.say(format!("{name}: {ratio:.2}"));
    }

    fn say(&mut self, text: String) {
        if self.prints_text && self.error.is_none() {
            self.error = print(text).err();
        }
    }

    fn skip(&mut self, name: &str, why: &str) {
        self.add(name, json!({ "skipped": why }), format!("{name} is skipped: {why}"));
    }
}

pub(super) fn run(options: &Options) -> Result<()> {
    let ratios = json!({ "of_bare_execution": null, "vs_baseline": null, "two_cores": null });
    let mut report =
        Report { json: json!({ "ratios": ratios }), prints_text: !options.json, error: None };
    let allowed = cores::allowed()?;
    for part in &options.only {
        cores::confine(&allowed[..1])?;
        match part {
            Part::Lanes => lanes::measure(options, &mut report),
            Part::Bare => bare::measure(options, &mut report),
            Part::Baseline => baseline::measure(options, &mut report),
            Part::Adapter => adapter::measure(options, &mut report),
            Part::Workers => workers::measure(options, &allowed, &mut report),
            Part::Endurance => growth::over_time(options, &mut report),
            Part::Size => growth::with_size(options, &mut report),
        }?;
        report.error.take().map_or(Ok(()), Err)?;
    }
    if options.json {
        print(report.json.to_string())?;
    }
    Ok(())
}
