//! What follows the `@` in a client's name.

use crate::manifest::Manifest;
use anyhow::{Result, bail};
use dissent_util::{bad_input, files};
use itertools::Itertools;
use regex::Regex;
use semver::Version;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(PartialEq, Eq)]
pub(crate) enum SourceKind {
    Pinned,
    Release,
    Checkout(PathBuf),
    Binary(PathBuf),
}

pub(crate) struct Source {
    pub(crate) origin: SourceKind,
    /// A binary, and a checkout that its manifest cannot date, count as the pinned release.
    pub(crate) version: Version,
}

impl Source {
    pub(crate) fn parse(suffix: Option<&str>, manifest: &Manifest) -> Result<Self> {
        let pinned = manifest.version.clone();
        let (origin, version) = match suffix {
            None => (SourceKind::Pinned, pinned),
            Some(path) if path.starts_with('.') || path.contains('/') => {
                let path =
                    fs::canonicalize(path).map_err(|it| files::unreadable(path.as_ref(), it))?;
                match path.is_dir() {
                    true => {
                        (SourceKind::Checkout(path.clone()), checkout_version(&path, manifest)?)
                    }
                    false => (SourceKind::Binary(path), pinned),
                }
            }
            Some(text) => match lenient_version(text) {
                Some(version) if version == pinned => (SourceKind::Pinned, version),
                Some(version) => (SourceKind::Release, version),
                None => bail!(bad_input(format!(
                    "{text:?} is not a version such as {pinned}, or a path such as ./{text}"
                ))),
            },
        };
        Ok(Self { origin, version })
    }

    pub(crate) fn checkout(&self) -> Option<&Path> {
        if let SourceKind::Checkout(path) = &self.origin { Some(path) } else { None }
    }
}

/// Reads `v1.2.3`, `1.2` and `24` too.
fn lenient_version(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    ["", ".0", ".0.0"].iter().find_map(|padding| format!("{text}{padding}").parse().ok())
}

fn checkout_version(checkout: &Path, manifest: &Manifest) -> Result<Version> {
    let Some(stated) = &manifest.checkout else { return Ok(manifest.version.clone()) };
    let pattern = Regex::new(&stated.version)
        .map_err(|error| bad_input(format!("a manifest's checkout.version is wrong: {error}")))?;
    let version_in = |file: &String| {
        let path = checkout.join(file);
        let names = files::visible_entries(&path)
            .map(|all| all.iter().filter_map(|it| it.file_name()?.to_str()).join("\n"));
        let text = if path.is_dir() { names.ok()? } else { fs::read_to_string(path).ok()? };
        let groups = pattern.captures(&text)?;
        let parts: Vec<_> = groups.iter().skip(1).flatten().map(|part| part.as_str()).collect();
        lenient_version(&parts.join("."))
    };
    stated.files.iter().find_map(version_in).ok_or_else(|| {
        let (checkout, files) = (checkout.display(), stated.files.join(" or "));
        bad_input(format!(
            "{checkout} has no version in {files}; name the top folder of the client's checkout"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parser_of_versions_only_adds_zeros() {
        dissent_parser_fuzz::check_text(["v1.17.11", "24", "1.7.0-beta.4"], |text| {
            lenient_version(text)
                .inspect(|version| {
                    assert!(version.to_string().starts_with(text.trim_start_matches('v')))
                })
                .is_some()
        });
    }
}
