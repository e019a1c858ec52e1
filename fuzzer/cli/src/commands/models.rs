//! `dissent models`: where two nodes' state models differ.

use crate::output::print;
use anyhow::Result;
use dissent_chain::Fork;
use dissent_chain::case::ForgeryChoice;
use dissent_devp2p::{Devp2pReproducer, PeerOptions, Script};
use dissent_engine::OutFolder;
use dissent_model::{ModelDifference, Transition, Turn, read_model};
use dissent_oracle::Reproducer;
use dissent_util::files;
use itertools::Itertools;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Two nodes, as the campaign named them
    #[arg(num_args = 2, required = true, value_name = "NODE")]
    nodes: Vec<String>,
    /// The campaign's folder
    #[arg(long, default_value = "dissent-out", value_name = "DIR")]
    out: PathBuf,
    /// The fork of the script that is written
    #[arg(long, default_value = "bpo2")]
    fork: Fork,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(Options { nodes, out, fork, json }: &Options) -> Result<()> {
    let folder = OutFolder(out.clone()).models();
    let differences = read_model(&folder, &nodes[0])?.differences(&read_model(&folder, &nodes[1])?);
    let path = folder.join(format!("{}.json", nodes.join("-or-").replace('/', "_")));
    if let Some(shortest) = differences.first() {
        let script = script(shortest, *fork);
        files::write_whole(&path, &serde_json::to_vec(&Devp2pReproducer::INPUT.wrap(&script))?)?;
    }
    let path = (!differences.is_empty()).then(|| path.display().to_string());
    print(match path {
        _ if *json => {
            json!({ "nodes": nodes, "script": path, "differences": differences }).to_string()
        }
        None => "Their models do not differ on any message that both have been sent.".into(),
        Some(path) => {
            let described = differences.iter().map(|it| describe(it, nodes)).join("\n");
            let (path, clients) = (shlex::try_quote(&path)?, nodes.join(","));
            let command =
                format!("dissent explain {path} --clients {}", shlex::try_quote(&clients)?);
            format!(
                "{described}\n\nThe first is the shortest. To see it on the nodes:\n  {command}"
            )
        }
    })
}

fn steps(difference: &ModelDifference) -> impl Iterator<Item = &Transition> {
    difference.shared.iter().chain(&difference.last[..1])
}

fn is_on_forged_chain(difference: &ModelDifference) -> bool {
    difference.last[0].from.contains("forged")
}

fn describe(difference: &ModelDifference, nodes: &[String]) -> String {
    let messages = steps(difference).map(|step| &step.message).join(" > ");
    let outcome =
        |(node, it): (_, &Transition)| format!("\n  {node}: {}, to {}", it.reaction, it.to);
    let outcomes = nodes.iter().zip(&difference.last).map(outcome).join("");
    let chain = if is_on_forged_chain(difference) { ", on a forged chain" } else { "" };
    format!("{messages}{chain}{outcomes}")
}

/// The dialogue, over a chain of two blocks that the node has not seen.
fn script(difference: &ModelDifference, fork: Fork) -> Script {
    let mut case = dissent_diff::plain_case(fork);
    case.blocks.truncate(1);
    case.blocks[0].forgery = is_on_forged_chain(difference)
        .then(|| ForgeryChoice { name: "state-root".into(), variant: 0 });
    let dialogue = steps(difference)
        .map(|step| Turn::Send { message: step.message.clone(), variant: step.variant })
        .collect();
    let peer = PeerOptions { may_stall: true, ..PeerOptions::default() };
    Script { own_genesis: false, peer, dialogues: vec![dialogue], ..Script::from_case(case) }
}
