//! Builds a client into its own folder under dissent's home.

use crate::manifest::{Command, Install};
use crate::process::{self, Spawn};
use crate::template::Values;
use alloy_primitives::{Keccak256, hex, keccak256};
use anyhow::{Context, Result, bail};
use dissent_oracle::{bad_input, files};
use include_dir::{Dir, include_dir};
use semver::Version;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

static ADAPTERS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../adapters");

/// Written last. It holds a digest of the recipe, so that a newer dissent rebuilds the client.
const STAMP: &str = "installed";

/// What follows the `@` in a client's name.
pub(crate) enum Source {
    Pinned(Version),
    Release(Version),
    Checkout(PathBuf),
    Binary(PathBuf),
}

impl Source {
    pub(crate) fn parse(suffix: Option<&str>, pinned: &Version) -> Result<Self> {
        let Some(suffix) = suffix else { return Ok(Self::Pinned(pinned.clone())) };
        if suffix.starts_with('.') || suffix.contains('/') {
            let path = fs::canonicalize(suffix)
                .map_err(|error| files::unreadable(Path::new(suffix), error))?;
            return Ok(if path.is_dir() { Self::Checkout(path) } else { Self::Binary(path) });
        }
        let full = lenient_version(suffix).ok_or_else(|| {
            bad_input(format!(
                "{suffix:?} is not a version such as {pinned}, or a path such as ./{suffix}"
            ))
        })?;
        Ok(if full == *pinned { Self::Pinned(full) } else { Self::Release(full) })
    }

    pub(crate) fn release(&self) -> Option<&Version> {
        match self {
            Self::Pinned(version) | Self::Release(version) => Some(version),
            Self::Checkout(_) | Self::Binary(_) => None,
        }
    }
}

/// Reads `v1.2.3`, `1.2` and `24` too.
fn lenient_version(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    ["", ".0", ".0.0"].iter().find_map(|padding| format!("{text}{padding}").parse().ok())
}

pub(crate) struct Installation<'a> {
    name: &'a str,
    recipe: &'a Install,
    source: Source,
    folder: PathBuf,
}

impl<'a> Installation<'a> {
    pub(crate) fn new(home: &Path, name: &'a str, recipe: &'a Install, source: Source) -> Self {
        let label = match &source {
            Source::Pinned(version) | Source::Release(version) => version.to_string(),
            Source::Checkout(path) | Source::Binary(path) => {
                format!(
                    "checkout-{}",
                    hex::encode(&keccak256(path.as_os_str().as_encoded_bytes())[..6])
                )
            }
        };
        Self { name, recipe, source, folder: home.join("clients").join(name).join(label) }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn exists(&self) -> bool {
        self.folder.join(STAMP).is_file()
    }

    /// A checkout may have changed, so it is always built; its own tools skip what is up to date.
    pub(crate) fn ensure(&self) -> Result<()> {
        let stamp = self.folder.join(STAMP);
        let digest = self.digest()?;
        let current = || {
            self.source.release().is_some()
                && fs::read_to_string(&stamp).is_ok_and(|old| old == digest)
        };
        if current() {
            return Ok(());
        }
        for (program, remedy) in &self.recipe.needs {
            if which::which(program).is_err() {
                bail!("`{program}` is not on PATH; {remedy}");
            }
        }
        fs::create_dir_all(&self.folder)
            .with_context(|| format!("cannot create {}", self.folder.display()))?;
        let lock = File::create(self.folder.join("install.lock"))?;
        lock.lock()?;
        // Another dissent may have done the work while this one waited for the lock.
        if !current() {
            fs::remove_file(&stamp).ok();
            self.build()?;
            files::write_whole(&stamp, digest.as_bytes())?;
        }
        Ok(())
    }

    fn build(&self) -> Result<()> {
        eprintln!("Building {} in {}", self.name, self.folder.display());
        for (path, content) in self.files()? {
            files::write_whole(&self.folder.join(path), content)?;
        }
        for step in self.steps() {
            eprintln!("  {}", step.join(" "));
            process::run(Spawn::new(&step)?.in_folder(&self.folder))?;
        }
        Ok(())
    }

    fn steps(&self) -> Vec<Command> {
        let values = Values::default().with_path("home", &self.folder);
        let (selection, values) = match &self.source {
            Source::Pinned(version) => (&[][..], values.with("version", version)),
            Source::Release(version) => {
                (&self.recipe.select_release[..], values.with("version", version))
            }
            Source::Checkout(path) | Source::Binary(path) => {
                (&self.recipe.select_checkout[..], values.with_path("checkout", path))
            }
        };
        selection.iter().chain(&self.recipe.steps).map(|step| values.fill_all(step)).collect()
    }

    fn files(&self) -> Result<Vec<(&'static Path, &'static [u8])>> {
        let mut files = Vec::new();
        for source in &self.recipe.sources {
            let folder = ADAPTERS
                .get_dir(source)
                .with_context(|| format!("dissent has no adapter source {source:?}"))?;
            for file in folder.files() {
                files.push((file.path().strip_prefix(folder.path())?, file.contents()));
            }
        }
        Ok(files)
    }

    fn digest(&self) -> Result<String> {
        let mut hasher = Keccak256::new();
        self.files()?.into_iter().for_each(|(_, content)| hasher.update(content));
        self.recipe.steps.iter().flatten().for_each(|word| hasher.update(word));
        Ok(hasher.finalize().to_string())
    }
}
