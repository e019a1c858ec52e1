//! `dissent replay`.

mod entry;
mod report;
mod runner;
mod scenario;

use super::fuzz::LaneName;
use crate::attach::AttachFlags;
use crate::ci::{self, Checks, Outcome};
use crate::inputs::{self, Content, InputFile};
use crate::roster::Roster;
use crate::{Conclusion, print, unless_interrupted};
use anyhow::{Result, anyhow};
use dissent_devnet::{ATTACHED, Catalog, Layer, loopback};
use dissent_engine::interrupt::{self, Signal};
use dissent_oracle::{Reason, Status, bad_input, store::CASE_FILE};
pub(crate) use entry::Replayed;
use report::Report;
pub(crate) use runner::Runner;
use serde_json::json;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Findings, scenarios, corpus entries, state tests, blockchain tests, or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The lane for evm corpus entries [default: evm]. A finding always runs in its own
    #[arg(long, ignore_case = true)]
    lane: Option<LaneName>,
    /// NAME, NAME@VERSION or NAME@./PATH [default: a finding's own, or every installed client]
    #[arg(long, value_delimiter = ',')]
    clients: Vec<String>,
    /// A TOML file of findings to accept
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    outputs: ci::Outputs,
    #[command(flatten)]
    attach: AttachFlags,
}

pub(crate) fn run(options: Options) -> Result<Conclusion> {
    options.outputs.clone().around("replay", |checks| replay(options, checks))
}

/// Sends what comes of each file, in order. One that cannot be read is an error once the others have run.
fn run_files(
    files: &[InputFile],
    roster: &Roster,
    lane: Option<LaneName>,
    results: &mpsc::Sender<Result<Vec<Replayed>, String>>,
) -> Result<()> {
    let (mut runner, mut status, mut failed) = (Runner::new(roster, lane)?, Status::default(), 0);
    let mut unreadable = None;
    for (number, file) in (1..).zip(files) {
        let path = file.path.display();
        status.show(&format!("{number} of {} files, {failed} failed: {path}", files.len()));
        let result = match file.read() {
            Err(error) => {
                let why = error.to_string();
                unreadable.get_or_insert(error);
                Err(why)
            }
            Ok(Content::Other(why)) => {
                status.say(&format!("Passing over {path}: {why}"));
                Err(why)
            }
            Ok(content) => Ok(loopback::unless_stopped(runner.run(&file.path, content))?),
        };
        failed += result.iter().flatten().filter(|it| it.outcome() == Outcome::Failed).count();
        interrupt::check()?;
        results.send(result).ok();
    }
    unreadable.map_or(Ok(()), Err)
}

fn replay(options: Options, checks: &mut Checks) -> Result<Conclusion> {
    let Options { paths, lane, clients, baseline, json, attach, .. } = options;
    let named = !clients.is_empty();
    let empty = json.then(|| json!({ "passed": 0, "failed": 0, "skipped": 0, "results": [] }));
    let prepared = unless_interrupted(empty, move || {
        let files = inputs::find(&paths)?;
        let roster = roster(&files, &clients, &attach, baseline.as_deref())?;
        Ok(Arc::new((files, roster)))
    })?;
    let ((sender, results), own) = (mpsc::channel(), prepared.clone());
    let ran = interrupt::unless_caught(move || run_files(&own.0, &own.1, lane, &sender));
    let (interrupted, error) = match ran.map_err(anyhow::Error::downcast::<Signal>) {
        Ok(()) => (None, None),
        Err(signal_or_error) => {
            signal_or_error.map_or_else(|error| (None, Some(error)), |signal| (Some(signal), None))
        }
    };
    let (files, roster) = &*prepared;
    let mut report = Report::new(roster, named, interrupted);
    for file in files {
        match results.try_recv().unwrap_or_else(|_| Err(Reason::Interrupted.to_string())) {
            Ok(results) => report.add(results),
            Err(why) => report.pass_over(&file.path, why),
        }
    }
    *checks = report.checks();
    if report.is_empty() && interrupted.is_none() {
        let nothing = "there is nothing to replay there; give findings, scenarios, corpus entries or fixtures";
        let nothing = if files.is_empty() { bad_input(nothing) } else { anyhow!(nothing) };
        return Err(error.unwrap_or(nothing));
    }
    print(if json { report.json().to_string() } else { report.text() })?;
    error.map_or(Ok(()), Err)?;
    if report.failures() > 0 {
        return Ok(Conclusion::Differed);
    }
    interrupted.map_or(Ok(()), Err)?;
    report.ensure_checked().map(|()| Conclusion::Agreed)
}

pub(crate) fn roster(
    files: &[inputs::InputFile],
    named: &[String],
    attach: &AttachFlags,
    baseline: Option<&Path>,
) -> Result<Roster> {
    let attached = attach.clients(&Default::default())?;
    let mut names = if named.is_empty() { usual_clients(files)? } else { named.into() };
    names.retain(|name| attached.iter().all(|client| client.name != *name));
    if let Some(name) = names.iter().find(|name| name.ends_with(&format!("@{ATTACHED}"))) {
        return Err(bad_input(format!(
            "{name} was started by hand; attach it again with --enode, or name the clients with --clients"
        )));
    }
    Roster::with_attached(&names, attached, None, baseline)
}

/// The findings' own clients, and for anything else the installed ones. A finding may come from a
/// stranger, so it cannot make dissent run a program from a path.
fn usual_clients(files: &[inputs::InputFile]) -> Result<Vec<String>> {
    let (mut names, mut findings) = (Vec::new(), 0);
    let may_name_clients =
        |file: &&InputFile| file.path.ends_with(CASE_FILE) || file.is_toml() || files.len() == 1;
    for file in files.iter().filter(may_name_clients) {
        match file.read()? {
            Content::Finding(heading) => {
                names.extend(heading.origins().of_input().clients.keys().cloned());
                findings += 1;
            }
            Content::Scenario(scenario) if scenario.drill.layer == Layer::Consensus => {
                names.extend(Catalog::open()?.installed_beacon_nodes());
            }
            _ => {}
        }
    }
    if findings < files.len() {
        names.extend(Catalog::open()?.installed()?);
    }
    match names.iter().find(|name| name.contains("@.") || name.contains('/')) {
        Some(name) => Err(bad_input(format!(
            "the finding was made with {name}, a path on its finder's machine; name the clients with --clients"
        ))),
        None => Ok(names),
    }
}
