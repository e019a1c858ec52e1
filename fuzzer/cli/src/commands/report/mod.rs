//! `dissent report`: one HTML page that needs no other file, and runs no script.
//!
//! maud escapes all text. Only the style sheet and the charts, which hold nothing but numbers, go in as they are.

mod agreement;
mod charts;
mod faults;
mod findings;
mod markup;
mod models;
mod overview;

use crate::output::print;
use crate::runs::RunRecord;
use anyhow::Result;
use dissent_engine::OutFolder;
use dissent_oracle::store;
use dissent_util::{bad_input, files};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::path::PathBuf;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A campaign's folder. The campaign may still be running
    #[arg(value_name = "DIR", default_value = "dissent-out")]
    folder: PathBuf,
    /// Where the page goes [default: DIR/report.html]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(Options { folder, out, json }: &Options) -> Result<()> {
    let campaign = OutFolder(folder.clone());
    if ![campaign.findings(), campaign.runs(), campaign.corpus("")].iter().any(|part| part.is_dir())
    {
        return Err(bad_input(format!(
            "{} holds no campaign; name the folder that `dissent fuzz` had as --out",
            folder.display()
        )));
    }
    let path = out.clone().unwrap_or(folder.join("report.html"));
    files::write_whole(&path, page(&campaign)?.0.as_bytes())?;
    let shown = path.display().to_string();
    print(if *json { serde_json::json!({ "path": shown }).to_string() } else { shown })
}

fn page(campaign: &OutFolder) -> Result<Markup> {
    let (runs, mut stored) = (RunRecord::list(campaign)?, store::list(&campaign.findings())?);
    stored.sort_by_key(|(header, folder)| {
        (header.flaky, !runs.last().is_some_and(|run| run.lists(folder)))
    });
    let sections = [
        ("runs", "Runs", overview::section(&runs)),
        ("findings", "Findings", findings::section(&stored, runs.last())),
        ("agreement", "Agreement", agreement::section(runs.last())),
        ("progress", "Coverage and rate", charts::section(&runs)?),
        ("models", "State models", models::section(&campaign.models())?),
        ("faults", "Faults", faults::section(campaign, &stored)?),
    ];
    Ok(html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "dissent report" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { "dissent report" }
                    nav { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } }
                }
                main {
                    @for (id, title, content) in &sections { section id=(id) { h2 { (title) } (content) } }
                }
            }
        }
    })
}
