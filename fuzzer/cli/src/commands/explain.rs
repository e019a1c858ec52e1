//! `dissent explain`.

use super::replay::{self, Replayed, Runner};
use crate::attach::AttachFlags;
use crate::inputs::{self, InputFile};
use crate::roster::Roster;
use crate::{Conclusion, print};
use anyhow::{Result, bail};
use dissent_devp2p::Paths;
use dissent_evm::fixtures::Status;
use dissent_oracle::{Dispute, Finding, Spot, bad_input};
use serde_json::{Value, json};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A finding, a corpus entry, a state test or a blockchain test
    path: PathBuf,
    /// NAME, NAME@VERSION or NAME@./PATH [default: a finding's own, or every installed client]
    #[arg(long, value_delimiter = ',')]
    clients: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    attach: AttachFlags,
}

/// A difference, and the known deviations that account for it.
struct Explanation {
    name: String,
    finding: Finding,
    known: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<Conclusion> {
    let files = inputs::find(std::slice::from_ref(&options.path))?;
    let [file] = &files[..] else {
        let (path, count) = (options.path.display(), files.len());
        return Err(bad_input(format!(
            "{path} holds {count} inputs; name one finding, corpus entry or fixture"
        )));
    };
    let (explanation, paths) =
        explain(file, replay::roster(&files, &options.clients, &options.attach, None)?)?;
    print(if options.json {
        let mut report =
            explanation.as_ref().map_or(json!({ "differs": false }), Explanation::json);
        report["paths"] = json!(paths);
        report.to_string()
    } else {
        explanation.as_ref().map_or("The clients agree.".into(), Explanation::text)
            + &paths_text(&paths)
    });
    let is_new = explanation.is_some_and(|explanation| explanation.known.is_empty());
    Ok(if is_new { Conclusion::Differed } else { Conclusion::Agreed })
}

fn paths_text(paths: &Paths) -> String {
    let of_node = |(node, steps): (_, &Vec<dissent_model::Step>)| {
        let lines = steps
            .iter()
            .map(|step| format!("\n  {}: {}, to {}", step.message, step.reaction, step.to));
        format!("\n\nThe dialogue with {node}:{}", lines.collect::<String>())
    };
    paths.iter().map(of_node).collect()
}

/// Gives with it the paths that nodes took, if it ran on any.
fn explain(file: &InputFile, mut roster: Roster) -> Result<(Option<Explanation>, Paths)> {
    let compare = |roster: &Roster| Runner::new(roster, None)?.compare(&file.path, file.read()?);
    let first = |results: Vec<Replayed>, known: Vec<String>| {
        let (name, finding) =
            results.into_iter().find_map(|result| Some((result.name, result.finding?)))?;
        Some(Explanation { name, finding, known })
    };
    let results = compare(&roster)?;
    let statuses = || results.iter().flat_map(|result| &result.clients);
    if statuses().all(|(_, status)| matches!(status, Status::OutOfScope(_))) {
        bail!(
            "fewer than two of the clients can run {}; name others with --clients",
            file.path.display()
        );
    }
    let deviation = |(client, status): (&String, &Status)| match status {
        Status::Deviates(name) => Some(format!("{client}: {name}")),
        _ => None,
    };
    let known = results
        .iter()
        .map(|result| result.clients.iter().filter_map(deviation).collect::<Vec<_>>())
        .find(|known| !known.is_empty());
    let paths = results.first().map(|result| result.paths.clone()).unwrap_or_default();
    match (first(results, Vec::new()), known) {
        (None, Some(known)) => {
            roster.rules.voters.values_mut().for_each(|voter| voter.deviations.clear());
            Ok((first(compare(&roster)?, known), paths))
        }
        (explanation, _) => Ok((explanation, paths)),
    }
}

impl Explanation {
    fn json(&self) -> Value {
        let mut report = json!(self.finding.dispute.spot);
        report["differs"] = true.into();
        report["name"] = json!(self.name);
        report["known_deviations"] = json!(self.known);
        report["finding"] = json!(self.finding);
        report
    }

    fn text(&self) -> String {
        let Dispute { cause, place, sides, spot, .. } = &self.finding.dispute;
        let Spot { block, transaction, step, opcode, agreed, next } = spot;
        let at_step =
            step.zip(opcode.as_ref()).map(|(step, opcode)| format!("{opcode}, at step {step}"));
        let fields = [
            ("dissenters", Some(self.finding.dissenters.join(", "))),
            ("cause", Some(cause.clone())),
            ("known as", (!self.known.is_empty()).then(|| self.known.join(", "))),
            ("block", block.map(|block| block.to_string())),
            ("transaction", transaction.map(|tx| tx.to_string())),
            ("opcode", at_step),
            ("where", opcode.is_none().then(|| place.clone())),
        ];
        let mut lines = vec![self.name.clone()];
        lines.extend(
            fields
                .into_iter()
                .filter_map(|(label, value)| Some(format!("  {label:<12} {}", value?))),
        );
        lines.extend(
            (!agreed.is_empty()).then(|| "\nThe last steps that all agree on (EIP-3155):".into()),
        );
        lines.extend(agreed.iter().map(|line| format!("  {line}")));
        lines.push("\nThen:".into());
        for (client, says) in sides.iter().flat_map(|side| &side.clients) {
            let line = next.get(client).filter(|line| !line.is_null());
            lines.push(format!(
                "  {client}\n    {}",
                line.map_or(says.replace('\n', "\n    "), Value::to_string)
            ));
        }
        lines.join("\n")
    }
}
