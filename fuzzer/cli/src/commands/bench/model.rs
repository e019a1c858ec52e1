//! `dissent bench model`: what the state model is worth.

use super::median;
use crate::{print, roster::Roster};
use anyhow::{Result, anyhow};
use dissent_devp2p::{Setup, survey};
use dissent_oracle::{Limits, bad_input};
use serde_json::json;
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
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(options: &Options) -> Result<()> {
    let (roster, scratch) =
        (Roster::assemble(std::slice::from_ref(&options.node), None, None)?, tempfile::tempdir()?);
    let steered =
        roster.devp2p_setup(roster.newest_shared_fork(), Limits::default(), scratch.path());
    if steered.nodes.is_empty() {
        return Err(bad_input(format!(
            "{} has no node; `dissent clients list` shows which do",
            options.node
        )));
    }
    let (setups, messages) =
        ([Setup { steered: false, ..steered.clone() }, steered], options.messages.get());
    eprintln!(
        "Sending {} {messages} messages for each of {} seeds and two strategies",
        options.node, options.runs
    );
    // A run spends most of its time waiting for its node, so all go at once, under the same load.
    let [uniform, model] = thread::scope(|scope| {
        let start = |setup| {
            (1..=options.runs.get()).map(move |seed| {
                scope.spawn(move || survey::transitions_after(setup, seed, messages))
            })
        };
        let runs = setups.each_ref().map(|setup| start(setup).collect::<Vec<_>>());
        runs.map(|runs| {
            runs.into_iter()
                .map(|run| run.join().map_err(|_| anyhow!("a run panicked"))?)
                .collect::<Result<Vec<_>>>()
        })
    });
    let (uniform, model) = (uniform?, model?);
    let [of_uniform, of_model] = [&uniform, &model]
        .map(|runs| median(runs.iter().map(|&count| count as f64)).unwrap_or(0.0));
    eprintln!("Replaying {} scripts", options.replays);
    let replays = survey::replays(&setups[1], 1, options.replays.get())?;
    let departures: Vec<_> = replays.iter().flatten().collect();
    departures.iter().for_each(|departure| eprintln!("  Another path at {departure}"));
    let (same, ratio) = (replays.len() - departures.len(), of_model / of_uniform);
    let share = same as f64 / replays.len() as f64;
    print(if options.json {
        json!({
            "node": options.node,
            "messages": messages,
            "strategies": {
                "uniform": { "transitions": of_uniform, "runs": uniform },
                "model": { "transitions": of_model, "runs": model },
            },
            "ratio": ratio,
            "replays": { "scripts": replays.len(), "same_path": same, "share": share, "departures": departures },
        })
        .to_string()
    } else {
        format!(
            "uniform: {of_uniform} transitions, the median of {uniform:?}\n\
             model:   {of_model} transitions, the median of {model:?}, or {ratio:.2} times as many\n\
             {same} of {} scripts ({:.1}%) took the same path when replayed",
            replays.len(),
            100.0 * share
        )
    });
    Ok(())
}
