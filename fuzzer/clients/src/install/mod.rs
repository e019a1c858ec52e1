//! Builds a client into its own folder under dissent's home.

mod bundle;
pub(crate) mod source;

use crate::manifest::template::Placeholders;
use crate::manifest::{CommandLine, Install};
use alloy_primitives::{Keccak256, hex, keccak256};
use anyhow::{Context, Result, ensure};
use dissent_process::child::{self, Spawn};
use dissent_util::{ProgressLine, files};
use itertools::Itertools;
use source::{Source, SourceKind};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

/// Written last. It holds a digest of the recipe, so that a newer dissent rebuilds the client.
const STAMP: &str = "installed";
/// The paths of the sources that the folder was given.
const SOURCES: &str = "installed-sources";

pub(crate) struct Installation<'a> {
    name: &'a str,
    recipe: &'a Install,
    source: &'a Source,
    pub(crate) folder: PathBuf,
    /// For what all of the client's releases can share, such as a build cache.
    shared: PathBuf,
}

impl<'a> Installation<'a> {
    pub(crate) fn new(home: &Path, name: &'a str, recipe: &'a Install, source: &'a Source) -> Self {
        let hash = |path: &Path| hex::encode(&keccak256(path.as_os_str().as_encoded_bytes())[..6]);
        let checkout = source.checkout().map(|path| format!("checkout-{}", hash(path)));
        let label = checkout.unwrap_or(source.version.to_string());
        let client = home.join("clients").join(name);
        Self { name, recipe, source, folder: client.join(label), shared: client.join("shared") }
    }

    /// For a second build of the same release.
    pub(crate) fn labelled(mut self, label: &str) -> Self {
        self.folder.as_mut_os_string().push(format!("-{label}"));
        self
    }

    pub(crate) fn exists(&self) -> bool {
        self.folder.join(STAMP).is_file()
    }

    /// A checkout may have changed, so it is always built; its own tools skip what is up to date.
    pub(crate) fn is_current(&self) -> Result<bool> {
        let Ok(stamp) = fs::read_to_string(self.folder.join(STAMP)) else { return Ok(false) };
        Ok(self.source.checkout().is_none() && stamp == self.digest()?)
    }

    pub(crate) fn ensure(&self) -> Result<()> {
        if self.is_current()? {
            return Ok(());
        }
        for (program, remedy) in &self.recipe.needs {
            ensure!(which::which(program).is_ok(), "`{program}` is not on PATH; {remedy}");
        }
        fs::create_dir_all(&self.folder)
            .with_context(|| format!("cannot create {}", self.folder.display()))?;
        let lock = File::create(self.folder.with_file_name("install.lock"))?;
        if lock.try_lock().is_err() {
            eprintln!("Waiting for another dissent, which is building {}", self.name);
            lock.lock()?;
        }
        // Another dissent may have done the work while this one waited for the lock.
        if !self.is_current()? {
            let stamp = self.folder.join(STAMP);
            fs::remove_file(&stamp).ok();
            self.build()?;
            files::write_whole(&stamp, self.digest()?.as_bytes())?;
        }
        Ok(())
    }

    fn build(&self) -> Result<()> {
        let (mut status, steps) = (ProgressLine::default(), self.steps());
        status.say(&format!("Building {} in {}", self.name, self.folder.display()));
        self.write_sources()?;
        for (number, step) in (1..).zip(&steps) {
            status.say(&format!("  {number} of {}: {}", steps.len(), step.join(" ")));
            let started = Instant::now();
            child::follow(Spawn::new(step)?.in_folder(&self.folder), |line| {
                status.show(&format!("    {}s {:.100}", started.elapsed().as_secs(), line.trim()));
            })?;
        }
        Ok(())
    }

    /// A source that only an earlier dissent had would be compiled along, so the folder then starts empty.
    fn write_sources(&self) -> Result<()> {
        let sources = bundle::files(self.recipe, self.source)?;
        let (list, paths) =
            (self.folder.join(SOURCES), sources.iter().map(|(path, _)| path.display()).join("\n"));
        if fs::read_to_string(&list).unwrap_or_default() != paths {
            fs::remove_dir_all(&self.folder)
                .with_context(|| format!("cannot empty {}; delete it", self.folder.display()))?;
            files::write_whole(&list, paths.as_bytes())?;
        }
        sources
            .iter()
            .try_for_each(|(path, content)| files::write_whole(&self.folder.join(path), content))
    }

    fn steps(&self) -> Vec<CommandLine> {
        let values = Placeholders::default()
            .with_path("home", &self.folder)
            .with_path("shared", &self.shared);
        let values = values.with("version", &self.source.version);
        let (selection, values) = match &self.source.origin {
            SourceKind::Pinned | SourceKind::Binary(_) => (&[][..], values),
            SourceKind::Release => (&self.recipe.select_release[..], values),
            SourceKind::Checkout(path) => {
                (&self.recipe.select_checkout[..], values.with_path("checkout", path))
            }
        };
        selection.iter().chain(&self.recipe.steps).map(|step| values.fill_all(step)).collect()
    }

    fn digest(&self) -> Result<String> {
        let mut hasher = Keccak256::new();
        bundle::files(self.recipe, self.source)?.iter().for_each(|file| hasher.update(&file.1));
        self.recipe.steps.iter().flatten().for_each(|word| hasher.update(word));
        Ok(hasher.finalize().to_string())
    }
}
