//! Results in the forms that CI services show.

pub(crate) mod checks;
mod junit;
mod markdown;

use crate::output::Conclusion;
use anyhow::Result;
use checks::{CiCheck, CiChecks, CiOutcome};
use dissent_engine::interrupt::{self, Signal};
use dissent_util::{bad_input, files};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, clap::Args)]
pub(crate) struct Outputs {
    /// Also write the results there as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub(crate) junit: Option<PathBuf>,
    /// Also write the results there as Markdown
    #[arg(long, value_name = "FILE")]
    pub(crate) markdown: Option<PathBuf>,
}

impl Outputs {
    /// Runs a command, and writes its checks however it ends.
    pub(crate) fn around(
        &self,
        command: &str,
        run: impl FnOnce(&mut CiChecks) -> Result<Conclusion>,
    ) -> Result<Conclusion> {
        interrupt::catch()?;
        // A wrong path shows before the work, and a run that is killed leaves no earlier run's results.
        for path in self.junit.iter().chain(&self.markdown) {
            // With its file left out, the flag would take the first input for it.
            if crate::inputs::looks_like_input(path) {
                let path = path.display();
                return Err(bad_input(format!(
                    "{path} looks like an input; give --junit a .xml file, and --markdown a .md file"
                )));
            }
            write(path, "").map_err(|error| bad_input(error.to_string()))?;
        }
        let (mut checks, title) = (CiChecks::default(), format!("dissent {command}"));
        let concluded = run(&mut checks);
        // A finding gives the status, but the checks must still say that they are not all there are.
        let signal = interrupt::caught().map(anyhow::Error::from);
        let other_error = concluded.as_ref().err().filter(|error| !error.is::<Signal>());
        checks.all.extend(signal.iter().chain(other_error).map(|error| CiCheck {
            group: "dissent".into(),
            name: command.into(),
            outcome: CiOutcome::Broken,
            message: error.to_string().lines().next().unwrap_or_default().into(),
            detail: format!("{error:#}"),
        }));
        let written = self.write(&title, &checks);
        concluded.and_then(|conclusion| written.map(|()| conclusion))
    }

    fn write(&self, title: &str, checks: &CiChecks) -> Result<()> {
        self.junit.iter().try_for_each(|path| write(path, &junit::render(title, checks)?))?;
        self.markdown.iter().try_for_each(|path| write(path, &markdown::render(title, checks)))
    }
}

/// In place, since it may be a pipe or a file that the CI service holds open.
fn write(path: &Path, content: &str) -> Result<()> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, content)).map_err(|error| files::unwritable(path, error))
}
