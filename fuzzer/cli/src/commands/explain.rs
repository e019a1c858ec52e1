//! `dissent explain`.

use super::replay::{self, Replayed, Runner};
use crate::attach::AttachFlags;
use crate::inputs::{self, InputFile};
use crate::roster::Roster;
use crate::{Conclusion, print, unless_interrupted};
use anyhow::{Result, bail};
use dissent_devnet::loopback;
use dissent_devp2p::Paths;
use dissent_oracle::{Dispute, Finding, Known, Spot, bad_input};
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
    known: Vec<(String, Known)>,
    /// Whether they leave nothing unexplained.
    is_known: bool,
}

pub(crate) fn run(options: Options) -> Result<Conclusion> {
    let empty = options.json.then(|| json!({ "differs": null }));
    let (text, conclusion) = unless_interrupted(empty, move || describe(&options))?;
    print(text).map(|()| conclusion)
}

/// Gives what to print, and how the command then ends.
fn describe(options: &Options) -> Result<(String, Conclusion)> {
    let files = inputs::find(std::slice::from_ref(&options.path))?;
    let [file] = &files[..] else {
        let (path, count) = (options.path.display(), files.len());
        return Err(bad_input(format!(
            "{path} holds {count} inputs; name one finding, corpus entry or fixture"
        )));
    };
    let mut roster = replay::roster(&files, &options.clients, &options.attach, None)?;
    let results = compare(file, &roster)?;
    let (compared, dropped): (Vec<_>, Vec<_>) =
        results.iter().partition(|entry| entry.has_run() && entry.unanswered().next().is_none());
    let explanation = explain(file, &mut roster, &results)?;
    let dropped: Vec<_> = dropped.into_iter().filter(|entry| entry.finding.is_none()).collect();
    let lines: String = dropped
        .iter()
        .map(|entry| format!("\nNot compared: {}: {}", entry.name, entry.reason()))
        .collect();
    if explanation.is_none() && compared.is_empty() {
        let path = file.path.display();
        bail!(
            "fewer than two of the clients can run {path}, or a dissenter cannot; name others with --clients{lines}"
        );
    }
    let paths = results.first().map(|result| result.paths.clone()).unwrap_or_default();
    let caveats: Vec<_> = results.iter().flat_map(Replayed::caveats).collect();
    let lines = caveats.iter().fold(lines, |lines, caveat| format!("{lines}\nNote: {caveat}"));
    let text = if options.json {
        let mut report =
            explanation.as_ref().map_or(json!({ "differs": false }), Explanation::json);
        report["interrupted"] = false.into();
        report["notes"] = json!(caveats);
        report["paths"] = json!(paths);
        report["not_compared"] = dropped
            .iter()
            .map(|entry| json!({ "name": entry.name, "reason": entry.reason() }))
            .collect();
        report.to_string()
    } else {
        let agreement = match dropped.len() {
            0 => "The clients agree.".into(),
            _ => format!("The clients agree on {} of {} entries.", compared.len(), results.len()),
        };
        explanation.as_ref().map_or(agreement, Explanation::text) + &lines + &paths_text(&paths)
    };
    let is_new = explanation.is_some_and(|explanation| !explanation.is_known);
    Ok((text, if is_new { Conclusion::Differed } else { Conclusion::Agreed }))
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

fn compare(file: &InputFile, roster: &Roster) -> Result<Vec<Replayed>> {
    loopback::unless_stopped(Runner::new(roster, None)?.compare(&file.path, file.read()?))
}

fn explain(
    file: &InputFile,
    roster: &mut Roster,
    results: &[Replayed],
) -> Result<Option<Explanation>> {
    if let Some((entry, finding)) = results.iter().find_map(|it| Some((it, it.finding.clone()?))) {
        let (name, known) = (entry.name.clone(), entry.known.clone());
        return Ok(Some(Explanation { name, finding, known, is_known: false }));
    }
    let Some(index) = results.iter().position(|entry| !entry.known.is_empty()) else {
        return Ok(None);
    };
    roster.rules.voters.values_mut().for_each(|voter| voter.deviations.clear());
    let Replayed { name, finding, .. } = compare(file, roster)?.swap_remove(index);
    let known = results[index].known.clone();
    // Clients with the same deviation may well outvote the one that is right.
    let mut dissenters: Vec<_> = known.iter().map(|(client, _)| client.clone()).collect();
    dissenters.dedup();
    Ok(finding.map(|finding| Explanation {
        name,
        finding: Finding { dissenters, ..finding },
        known,
        is_known: true,
    }))
}

impl Explanation {
    fn deviations(&self) -> Vec<String> {
        self.known.iter().map(|(client, known)| format!("{client}: {known}")).collect()
    }

    fn json(&self) -> Value {
        let mut report = json!(self.finding.dispute.spot);
        report["differs"] = true.into();
        report["name"] = json!(self.name);
        report["known_deviations"] = json!(self.deviations());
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
            ("cause", Some(cause.to_string())),
            ("known as", (!self.known.is_empty()).then(|| self.deviations().join(", "))),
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
