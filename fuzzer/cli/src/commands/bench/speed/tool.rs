//! What client teams use today to run state tests: goevmlab, or Geth's own runner.

use super::options::Options;
use anyhow::{Context, Result, ensure};
use dissent_clients::Client;
use dissent_process::child::{self, Spawn};
use dissent_util::{bad_input, files};
use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

pub(super) struct BaselineTool {
    /// `evm statetest`.
    runner: Vec<String>,
    goevmlab: Option<String>,
    revme: Option<String>,
}

enum ToolRun {
    Took(f64),
    /// goevmlab stops where two clients' traces read differently.
    StoppedAt(usize),
}

impl BaselineTool {
    pub(super) fn choose(options: &Options, runner: &Client) -> Result<Self> {
        let find = |given: &Option<PathBuf>, usual: &str| {
            let found = which::which(given.as_deref().unwrap_or(Path::new(usual))).ok();
            match (found, given) {
                (None, Some(path)) => Err(bad_input(format!(
                    "{} is not a program; give the path of {usual}",
                    path.display()
                ))),
                (found, _) => Ok(found.map(|path| path.display().to_string())),
            }
        };
        let (goevmlab, revme) =
            (find(&options.goevmlab, "runtest")?, find(&options.revme, "revme")?);
        Ok(Self { runner: runner.command(), goevmlab, revme })
    }

    /// The time for one test, without the tool's start. Drops the tests at which it stops.
    pub(super) fn seconds<T>(&self, tests: &mut Vec<(T, String)>, traced: bool) -> Result<f64> {
        // A second round of the same tests shows what a warm tool takes.
        let mut seconds = Vec::new();
        while seconds.len() < 2 {
            ensure!(!tests.is_empty(), "{self} ran none of the cases; raise --time");
            let fixtures = tests.iter().map(|(_, fixture)| fixture.as_str());
            match self.run(fixtures.cycle().take(tests.len() * (seconds.len() + 1)), traced)? {
                ToolRun::Took(time) => seconds.push(time),
                ToolRun::StoppedAt(index) => {
                    tests.remove(index % tests.len());
                    seconds.clear();
                }
            }
        }
        Ok((seconds[1] - seconds[0]).max(0.0) / tests.len() as f64)
    }

    fn run<'a>(&self, fixtures: impl Iterator<Item = &'a str>, traced: bool) -> Result<ToolRun> {
        let (folder, mut names) = (tempfile::tempdir()?, Vec::new());
        let path = |name: &str| folder.path().join(name);
        for (index, fixture) in fixtures.enumerate() {
            names.push(format!("test-{index:07}.json"));
            fs::write(path(&names[index]), fixture)?;
        }
        fs::write(path("names"), names.join("\n"))?;
        let log = File::create_new(path("log"))?;
        let spawn = Spawn::new(&self.command(traced))?.in_folder(folder.path());
        let spawn = spawn.with_stdio(File::open(path("names"))?, File::create(path("results"))?);

        let started = Instant::now();
        child::run(spawn.logging_to(log))?;
        let seconds = started.elapsed().as_secs_f64();

        let (ran, wanted) = if self.goevmlab.is_some() {
            let log = files::read_text(&path("log"))?;
            if let Some(flaw) = log.lines().find(|line| line.contains("Consensus flaw")) {
                let index = names.iter().position(|name| flaw.contains(name));
                return index
                    .map(ToolRun::StoppedAt)
                    .with_context(|| format!("goevmlab says: {flaw}"));
            }
            let ran = ["Test executed", "Slow test found"].map(|line| log.matches(line).count());
            (ran.iter().sum(), names.len() * (1 + usize::from(self.revme.is_some())))
        } else {
            (files::read_text(&path("results"))?.matches(r#""pass": true"#).count(), names.len())
        };
        ensure!(ran == wanted, "{self} made {ran} of {wanted} runs; check that it works by hand");
        Ok(ToolRun::Took(seconds))
    }

    fn command(&self, traced: bool) -> Vec<String> {
        let mut words: Vec<&str> = Vec::new();
        if let Some(goevmlab) = &self.goevmlab {
            words.extend([goevmlab, "--verbosity=-4", "--outdir=."]);
            words.extend(["--gethbatch", &self.runner[0]]);
            words.extend(self.revme.iter().flat_map(|revme| ["--revme", revme]));
            words.extend((!traced).then_some("--skiptrace"));
            words.push("test-*.json");
        } else {
            words.extend(self.runner.iter().map(String::as_str));
            words.extend(["--trace", "--trace.format=json"].iter().filter(|_| traced));
        }
        words.into_iter().map(String::from).collect()
    }
}

impl fmt::Display for BaselineTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (&self.goevmlab, &self.revme) {
            (Some(_), Some(_)) => "goevmlab on revm and Geth",
            (Some(_), None) => "goevmlab on Geth alone (revme is not installed)",
            (None, _) => "a batched `evm statetest` on Geth alone (goevmlab is not installed)",
        })
    }
}
