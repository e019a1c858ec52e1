//! `dissent models`: where two nodes' state models differ.

use crate::print;
use anyhow::Result;
use dissent_chain::Fork;
use dissent_chain::case::Forge;
use dissent_devp2p::{Devp2pJudge, Manner, Script, Turn, read_model};
use dissent_engine::OutFolder;
use dissent_model::{Difference, Step};
use dissent_oracle::{Judge, files};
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
    #[arg(long, default_value = "osaka")]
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
        files::write_whole(
            &path,
            &serde_json::to_vec(&Devp2pJudge::INPUT.wrap(&script(shortest, *fork)))?,
        )?;
    }
    let path = (!differences.is_empty()).then(|| path.display().to_string());
    print(match path {
        _ if *json => {
            json!({ "nodes": nodes, "script": path, "differences": differences }).to_string()
        }
        None => "Their models do not differ on any message that both have been sent.".into(),
        Some(path) => {
            let described: Vec<_> =
                differences.iter().map(|difference| describe(difference, nodes)).collect();
            let (path, clients) = (shlex::try_quote(&path)?, nodes.join(","));
            let command =
                format!("dissent explain {path} --clients {}", shlex::try_quote(&clients)?);
            format!(
                "{}\n\nThe first is the shortest. To see it on the nodes:\n  {command}",
                described.join("\n")
            )
        }
    })?;
    Ok(())
}

fn steps(difference: &Difference) -> impl Iterator<Item = &Step> {
    difference.shared.iter().chain(&difference.last[..1])
}

fn is_on_forged_chain(difference: &Difference) -> bool {
    difference.last[0].from.contains("forged")
}

fn describe(difference: &Difference, nodes: &[String]) -> String {
    let messages: Vec<_> = steps(difference).map(|step| step.message.as_str()).collect();
    let outcomes = nodes
        .iter()
        .zip(&difference.last)
        .map(|(node, step)| format!("\n  {node}: {}, to {}", step.reaction, step.to));
    let chain = if is_on_forged_chain(difference) { ", on a forged chain" } else { "" };
    format!("{}{chain}{}", messages.join(" > "), outcomes.collect::<String>())
}

/// The dialogue, over a chain of two blocks that the node has not seen.
fn script(difference: &Difference, fork: Fork) -> Script {
    let mut case = dissent_evm::checkup::plain_case(fork);
    case.blocks.truncate(1);
    case.blocks[0].forgery =
        is_on_forged_chain(difference).then(|| Forge { name: "state-root".into(), variant: 0 });
    let dialogue = steps(difference)
        .map(|step| Turn::Send { message: step.message.clone(), variant: step.variant })
        .collect();
    let manner = Manner { rough: true, ..Manner::default() };
    Script { own_genesis: false, manner, dialogues: vec![dialogue], ..Script::plain(case) }
}
