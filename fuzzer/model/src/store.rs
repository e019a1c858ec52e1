//! The models of several nodes, and the folder that keeps them across campaigns.

use crate::{Model, Transition};
use anyhow::Result;
use dissent_util::{Counters, Format, files, resume};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MODEL: Format = Format { name: "dissent-model", version: 1 };

/// The steps that each node took in one script.
pub type Paths = BTreeMap<String, Vec<Transition>>;

/// The model that a campaign has left of a node.
pub fn read_model(folder: &Path, node: &str) -> Result<Model> {
    files::read_stored(&path(folder, node, "json"), MODEL)
}

/// Each model in the folder, with the name of its file. Each has a drawing beside it, as a script has not.
pub fn read_models(folder: &Path) -> Result<Vec<(String, Model)>> {
    let paths = files::visible_entries(folder)?;
    let nodes = paths.iter().filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".dot"));
    // A damaged model leaves its drawing behind.
    let nodes = nodes.filter(|node| path(folder, node, "json").exists());
    nodes.map(|node| Ok((node.into(), read_model(folder, node)?))).collect()
}

#[derive(Default)]
pub struct Models {
    of_nodes: BTreeMap<String, Model>,
    /// They are learned all the same, but do not steer.
    pub uniform: bool,
}

impl Models {
    /// Goes on from what an earlier campaign learned.
    pub fn load<'a>(&mut self, folder: &Path, nodes: impl Iterator<Item = &'a str>) -> Result<()> {
        for node in nodes {
            let model = resume::read(&path(folder, node, "json"), MODEL)?;
            self.of_nodes.extend(model.map(|model| (node.into(), model)));
        }
        Ok(())
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        for (node, model) in &self.of_nodes {
            if resume::write(&path(folder, node, "json"), MODEL, model)? {
                files::write_whole(&path(folder, node, "dot"), model.to_dot().as_bytes())?;
            }
        }
        Ok(())
    }

    pub fn of(&mut self, node: &str) -> &mut Model {
        self.of_nodes.entry(node.into()).or_default()
    }

    /// One of the messages that can be sent to a node, which must not be none.
    pub fn pick<'a>(
        &mut self,
        node: &str,
        state: &str,
        possible: &[&'a str],
        rng: &mut Rng,
    ) -> &'a str {
        let (uniform, model) = (self.uniform, self.of(node));
        model.offer(state, possible);
        possible
            [if uniform { rng.usize(..possible.len()) } else { model.choose(state, possible, rng) }]
    }

    /// Their sizes together, as a lane's summary gives them.
    pub fn gauges(&self, lane: &str) -> Counters {
        let mut gauges = Counters::default();
        for model in self.of_nodes.values() {
            gauges.add(&["lanes", lane, "states"], model.states() as u64);
            gauges.add(&["lanes", lane, "transitions"], model.transitions() as u64);
            gauges.add(&["lanes", lane, "sequences"], model.sequences() as u64);
        }
        gauges
    }
}

/// A node's name may hold a path.
fn path(folder: &Path, node: &str, extension: &str) -> PathBuf {
    folder.join(format!("{}.{extension}", node.replace('/', "_")))
}
