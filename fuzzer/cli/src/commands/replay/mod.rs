//! `dissent replay`.

mod entry;
mod report;
mod runner;
mod scenario;

use super::fuzz::LaneName;
use crate::attach::AttachFlags;
use crate::ci::{self, Checks};
use crate::inputs::{self, Content, InputFile};
use crate::roster::Roster;
use crate::{Conclusion, print};
use anyhow::Result;
use dissent_devnet::{ATTACHED, Catalog, Layer, loopback};
use dissent_oracle::{Status, bad_input, store::CASE_FILE};
pub(crate) use entry::Replayed;
use report::Report;
pub(crate) use runner::Runner;
use std::path::{Path, PathBuf};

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

pub(crate) fn run(options: &Options) -> Result<Conclusion> {
    options.outputs.around("replay", |checks| replay(options, checks))
}

fn replay(options: &Options, checks: &mut Checks) -> Result<Conclusion> {
    let files = inputs::find(&options.paths)?;
    let roster = roster(&files, &options.clients, &options.attach, options.baseline.as_deref())?;
    let mut runner = Runner::new(&roster, options.lane)?;
    let mut report = Report::new(&roster, !options.clients.is_empty());
    let mut status = Status::default();
    for (number, file) in (1..).zip(&files) {
        let (path, failed) = (file.path.display(), report.failures());
        status.show(&format!("{number} of {} files, {failed} failed: {path}", files.len()));
        match file.read()? {
            Content::Other(why) => {
                status.say(&format!("Passing over {path}: {why}"));
                report.pass_over(&file.path, why);
            }
            content => report.add(loopback::unless_stopped(runner.run(&file.path, content))?),
        }
    }
    drop(status);
    *checks = report.checks();
    if report.is_empty() {
        return Err(bad_input(
            "there is nothing to replay there; give findings, scenarios, corpus entries or fixtures",
        ));
    }
    print(if options.json { report.json().to_string() } else { report.text() })?;
    if report.failures() > 0 {
        return Ok(Conclusion::Differed);
    }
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
                names.extend(heading.origin.clients.into_keys());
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
