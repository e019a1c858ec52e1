//! `dissent scenarios`: the bundled ones, for a dissent that is away from its checkout.

use crate::output::print;
use anyhow::{Context, Result};
use dissent_faults::scenario;
use dissent_util::{files, table};
use include_dir::{Dir, include_dir};
use std::path::PathBuf;

static BUNDLED: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../seeds/scenarios");

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Also write them into this folder. A file that is there already is left as it is
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub(crate) fn run(Options { folder }: &Options) -> Result<()> {
    let mut rows = Vec::new();
    for file in BUNDLED.files() {
        let text = file.contents_utf8().context("a bundled scenario is not text")?;
        let about = scenario::parse(text)?.about;
        let affected = about.affected.map(|release| format!(" (fails on {release})"));
        let (name, affected) = (file.path().display(), affected.unwrap_or_default());
        rows.push(format!("{name}\t{}{affected}", about.title));
        match folder.as_ref().map(|folder| folder.join(file.path())) {
            Some(path) if !path.exists() => files::write_whole(&path, file.contents())?,
            Some(path) if files::read_text(&path)? != text => {
                eprintln!("{} differs from the bundled one, and is left as it is", path.display());
            }
            _ => {}
        }
    }
    print(table(rows).join("\n"))
}
