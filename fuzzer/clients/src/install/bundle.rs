//! The adapters' sources, which dissent carries so that it can build them against any release.

use super::source::Source;
use crate::manifest::{Cargo, Install};
use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use std::borrow::Cow;
use std::path::{Path, PathBuf};
use toml::{Table, Value, toml};

static ADAPTERS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../adapters");
static CHAIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/../chain");
const WORKSPACE: &str = include_str!("../../../../Cargo.toml");
/// Cargo keeps each entry that still fits.
const LOCK: &[u8] = include_bytes!("../../../../Cargo.lock");

/// Each file of an install folder, by its path there. A later one replaces an earlier.
pub(crate) type Files = Vec<(PathBuf, Cow<'static, [u8]>)>;

pub(crate) fn files(recipe: &Install, source: &Source) -> Result<Files> {
    let mut files = Files::new();
    for name in &recipe.sources {
        let first = files.len();
        add_tree(&mut files, "", adapter(name)?);
        for (path, _) in &mut files[first..] {
            *path = path.strip_prefix(name)?.into();
        }
    }
    if let Some(cargo) = &recipe.cargo {
        add_tree(&mut files, "fuzzer/chain", &CHAIN);
        for name in ["contract", "patches/native-tls", cargo.member.trim_start_matches("adapters/")]
        {
            add_tree(&mut files, "adapters", adapter(name)?);
        }
        let member = Path::new(&cargo.member).join("Cargo.toml");
        let file = files.iter_mut().find(|(path, _)| *path == member);
        let (_, manifest) = file.context("the adapter has no Cargo.toml")?;
        *manifest = standalone(manifest, cargo, source)?.into_bytes().into();
        files.push(("Cargo.toml".into(), workspace(cargo, source)?.into_bytes().into()));
        files.push(("Cargo.lock".into(), LOCK.into()));
    }
    Ok(files)
}

fn adapter(name: &str) -> Result<&'static Dir<'static>> {
    ADAPTERS.get_dir(name).with_context(|| format!("dissent has no adapter source {name:?}"))
}

fn add_tree(files: &mut Files, root: &str, folder: &'static Dir) {
    files.extend(
        folder.files().map(|file| (Path::new(root).join(file.path()), file.contents().into())),
    );
    folder.dirs().for_each(|inner| add_tree(files, root, inner));
}

fn table<'a>(parent: &'a mut Table, key: &str) -> Result<&'a mut Table> {
    let entry = parent.entry(key).or_insert(Table::new().into());
    entry.as_table_mut().with_context(|| format!("{key} is not a table"))
}

/// An adapter's manifest, with its program as a binary, and the features that the release needs.
fn standalone(manifest: &[u8], cargo: &Cargo, source: &Source) -> Result<String> {
    let mut manifest: Table = toml::from_slice(manifest)?;
    let program = manifest.remove("example").context("the adapter has no program")?;
    manifest.insert("bin".into(), program);
    let needed = cargo.features.iter().filter(|(_, range)| range.matches(&source.version));
    let needed: Vec<_> = needed.map(|(feature, _)| feature.as_str()).collect();
    table(&mut manifest, "features")?.insert("default".into(), needed.into());
    Ok(manifest.to_string())
}

/// dissent's own workspace, cut down to one adapter.
fn workspace(cargo: &Cargo, source: &Source) -> Result<String> {
    let mut root: Table = WORKSPACE.parse()?;
    // These builds have no edge counters to keep steady, and take half as long at this level.
    root.extend(toml! {
        [patch.crates-io]
        native-tls = { path = "adapters/patches/native-tls" }
        [profile.release]
        opt-level = 1
    });
    let dependency = |folder: &String| -> Value {
        match source.checkout() {
            Some(checkout) => {
                let path = checkout.join(folder).display().to_string();
                toml!(path = path).into()
            }
            None => format!("={}", source.version).into(),
        }
    };
    let crates = || cargo.crates.iter().map(|(name, folder)| (name.clone(), dependency(folder)));
    // What is built on the client's crates has to take them from the checkout too.
    if source.checkout().is_some() {
        table(table(&mut root, "patch")?, "crates-io")?.extend(crates());
    }
    let workspace = table(&mut root, "workspace")?;
    workspace.remove("default-members");
    workspace.insert("members".into(), vec![cargo.member.as_str()].into());
    let dependencies = table(workspace, "dependencies")?;
    dependencies.extend(crates());
    for (name, version) in &cargo.companions {
        table(dependencies, name)?.insert("version".into(), version.as_str().into());
    }
    Ok(root.to_string())
}
