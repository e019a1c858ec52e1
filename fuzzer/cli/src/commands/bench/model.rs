//! `dissent bench model`: what the state model and the learner of faults are worth.

use super::statistics::median;
use crate::output::print;
use crate::selection::select_clients;
use anyhow::Result;
use dissent_devp2p::{Devp2pSetup, bench};
use dissent_faults::FaultsSetup;
use dissent_registration::{LaneRegistration, LaneRequest};
use dissent_util::{bad_input, in_parallel};
use serde_json::{Value, json};
use std::num::{NonZeroU64, NonZeroUsize};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The node to learn
    #[arg(long, default_value = "ethrex")]
    node: String,
    /// For each strategy and seed
    #[arg(long, default_value = "1200")]
    messages: NonZeroUsize,
    /// How many seeds, from 1 up
    #[arg(long, default_value = "5")]
    runs: NonZeroU64,
    /// How many scripts are played twice
    #[arg(long, default_value = "200")]
    replays: NonZeroUsize,
    /// Steps of faults, for each strategy and seed
    #[arg(long, default_value = "600")]
    steps: NonZeroUsize,
    /// The parts to run
    #[arg(long, value_delimiter = ',', default_value = "messages,faults")]
    only: Vec<ModelPart>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum ModelPart {
    /// Transitions that messages reach, and how well scripts repeat
    Messages,
    /// Summaries that faults reach
    Faults,
}

pub(super) fn run(options: &Options) -> Result<()> {
    let selection = select_clients(std::slice::from_ref(&options.node), Vec::new(), None, None)?;
    let scratch = tempfile::tempdir()?;
    let request = LaneRequest::new(&selection, selection.newest_shared_fork(), scratch.path());
    let steered = Devp2pSetup::new(&request).map_err(bad_input)?;
    if steered.nodes.is_empty() {
        return Err(bad_input(format!(
            "{} has no node; `dissent clients list` shows which do",
            options.node
        )));
    }
    let (mut report, mut text) = (json!({ "node": options.node }), Vec::new());
    if options.only.contains(&ModelPart::Messages) {
        text.push(messages(options, steered, &mut report)?);
    }
    if options.only.contains(&ModelPart::Faults) {
        text.push(faults(options, &FaultsSetup::new(&request).map_err(bad_input)?, &mut report)?);
    }
    print(if options.json { report.to_string() } else { text.join("\n") })
}

/// The uniform strategy's runs and their median, and then the guided one's. A run spends most of its
/// time waiting for its nodes, so all go at once, under the same load.
fn run_both(
    options: &Options,
    run: impl Fn(bool, u64) -> Result<usize> + Sync,
) -> Result<[(Vec<usize>, f64); 2]> {
    let with = |steered| in_parallel(1..=options.runs.get(), |seed| run(steered, seed));
    let mut strategies = Vec::new();
    for runs in in_parallel([false, true], with) {
        let runs: Vec<_> = runs.into_iter().collect::<Result<_>>()?;
        let middle = median(runs.iter().map(|&count| count as f64)).unwrap_or(0.0);
        strategies.push((runs, middle));
    }
    Ok(strategies.try_into().expect("there are two"))
}

fn messages(options: &Options, setup: Devp2pSetup, report: &mut Value) -> Result<String> {
    let messages = options.messages.get();
    eprintln!(
        "Sending {} {messages} messages for each of {} seeds and two strategies",
        options.node, options.runs
    );
    let [(uniform, of_uniform), (model, of_model)] = run_both(options, |steered, seed| {
        bench::transitions_after(&Devp2pSetup { steered, ..setup.clone() }, seed, messages)
    })?;
    eprintln!("Replaying {} scripts", options.replays);
    let replays = bench::replays(&setup, 1, options.replays.get())?;
    let departures: Vec<_> = replays.iter().flatten().collect();
    departures.iter().for_each(|departure| eprintln!("  Another path at {departure}"));
    let (same, ratio) = (replays.len() - departures.len(), of_model / of_uniform);
    let share = same as f64 / replays.len() as f64;
    (report["messages"], report["ratio"]) = (messages.into(), ratio.into());
    report["strategies"] = json!({
        "uniform": { "transitions": of_uniform, "runs": uniform },
        "model": { "transitions": of_model, "runs": model },
    });
    report["replays"] = json!({ "scripts": replays.len(), "same_path": same, "share": share, "departures": departures });
    Ok(format!(
        "uniform: {of_uniform} transitions, the median of {uniform:?}\n\
         model:   {of_model} transitions, the median of {model:?}, or {ratio:.2} times as many\n\
         {same} of {} scripts ({:.1}%) took the same path when replayed",
        replays.len(),
        100.0 * share
    ))
}

fn faults(options: &Options, setup: &FaultsSetup, report: &mut Value) -> Result<String> {
    let steps = options.steps.get();
    eprintln!(
        "Taking {steps} steps on three {} nodes for each of {} seeds and two strategies",
        options.node, options.runs
    );
    let [(uniform, of_uniform), (steered, of_steered)] = run_both(options, |steered, seed| {
        dissent_faults::summaries_after(&FaultsSetup { steered, ..setup.clone() }, seed, steps)
    })?;
    let ratio = of_steered / of_uniform;
    report["faults"] = json!({
        "steps": steps,
        "uniform": { "summaries": of_uniform, "runs": uniform },
        "guided": { "summaries": of_steered, "runs": steered },
        "ratio": ratio,
    });
    Ok(format!(
        "uniform faults: {of_uniform} summaries, the median of {uniform:?}\n\
         guided faults:  {of_steered} summaries, the median of {steered:?}, or {ratio:.2} times as many"
    ))
}
