//! `dissent bench model`: what the state model and the learner of faults are worth.

use super::median;
use crate::{faults::FaultsSetup, print, roster::Roster};
use anyhow::{Result, anyhow};
use dissent_devp2p::{Setup, survey};
use dissent_oracle::{Limits, bad_input};
use serde_json::{Value, json};
use std::num::{NonZeroU64, NonZeroUsize};
use std::thread;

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
    only: Vec<Part>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    /// Transitions that messages reach, and how well scripts repeat
    Messages,
    /// Summaries that faults reach
    Faults,
}

pub(super) fn run(options: &Options) -> Result<()> {
    let (roster, scratch) =
        (Roster::assemble(std::slice::from_ref(&options.node), None, None)?, tempfile::tempdir()?);
    let (fork, limits) = (roster.newest_shared_fork(), Limits::default());
    let steered = roster.devp2p_setup(fork, limits, scratch.path());
    if steered.nodes.is_empty() {
        return Err(bad_input(format!(
            "{} has no node; `dissent clients list` shows which do",
            options.node
        )));
    }
    let (mut report, mut text) = (json!({ "node": options.node }), Vec::new());
    if options.only.contains(&Part::Messages) {
        text.push(messages(options, steered, &mut report)?);
    }
    if options.only.contains(&Part::Faults) {
        text.push(faults(
            options,
            &roster.faults_setup(fork, limits, scratch.path())?,
            &mut report,
        )?);
    }
    print(if options.json { report.to_string() } else { text.join("\n") })?;
    Ok(())
}

/// The uniform strategy's runs and their median, and then the guided one's. A run spends most of its
/// time waiting for its nodes, so all go at once, under the same load.
fn race(
    options: &Options,
    run: impl Fn(bool, u64) -> Result<usize> + Sync,
) -> Result<[(Vec<usize>, f64); 2]> {
    let [uniform, guided] = thread::scope(|scope| {
        let run = &run;
        let start = |guided| {
            (1..=options.runs.get()).map(move |seed| scope.spawn(move || run(guided, seed)))
        };
        [false, true].map(|guided| start(guided).collect::<Vec<_>>()).map(|runs| {
            runs.into_iter()
                .map(|run| run.join().map_err(|_| anyhow!("a run panicked"))?)
                .collect::<Result<Vec<_>>>()
        })
    });
    Ok([uniform?, guided?].map(|runs| {
        let middle = median(runs.iter().map(|&count| count as f64)).unwrap_or(0.0);
        (runs, middle)
    }))
}

fn messages(options: &Options, setup: Setup, report: &mut Value) -> Result<String> {
    let messages = options.messages.get();
    eprintln!(
        "Sending {} {messages} messages for each of {} seeds and two strategies",
        options.node, options.runs
    );
    let [(uniform, of_uniform), (model, of_model)] = race(options, |steered, seed| {
        survey::transitions_after(&Setup { steered, ..setup.clone() }, seed, messages)
    })?;
    eprintln!("Replaying {} scripts", options.replays);
    let replays = survey::replays(&setup, 1, options.replays.get())?;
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
    let [(uniform, of_uniform), (guided, of_guided)] = race(options, |guided, seed| {
        let lane = dissent_faults::Setup { guided, ..setup.lane.clone() };
        dissent_faults::survey::summaries_after(&lane, setup.stages(), seed, steps)
    })?;
    let ratio = of_guided / of_uniform;
    report["faults"] = json!({
        "steps": steps,
        "uniform": { "summaries": of_uniform, "runs": uniform },
        "guided": { "summaries": of_guided, "runs": guided },
        "ratio": ratio,
    });
    Ok(format!(
        "uniform faults: {of_uniform} summaries, the median of {uniform:?}\n\
         guided faults:  {of_guided} summaries, the median of {guided:?}, or {ratio:.2} times as many"
    ))
}
