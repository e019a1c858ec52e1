//! Each node's state model: learning it from dialogues, picking messages with it, and keeping it.

use crate::messages::{self, Message};
use crate::script::Turn;
use crate::subject::Subject;
use anyhow::Result;
use dissent_chain::format::Format;
use dissent_model::Model;
use dissent_oracle::files;
use fastrand::Rng;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MODEL: Format = Format { name: "dissent-model", version: 1 };

/// The model that a campaign has left of a node.
pub fn read_model(folder: &Path, node: &str) -> Result<Model> {
    let path = path(folder, node, "json");
    MODEL.decode(&files::read_text(&path)?).map_err(|error| files::unreadable(&path, error))
}

#[derive(Default)]
pub(crate) struct Models {
    pub(crate) of_nodes: BTreeMap<String, Model>,
    /// They are learned all the same, but do not steer.
    pub(crate) uniform: bool,
}

impl Models {
    /// Goes on from what an earlier campaign learned.
    pub(crate) fn load<'a>(
        &mut self,
        folder: &Path,
        nodes: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        for node in nodes.filter(|node| path(folder, node, "json").exists()) {
            self.of_nodes.insert(node.into(), read_model(folder, node)?);
        }
        Ok(())
    }

    pub(crate) fn save(&self, folder: &Path) -> Result<()> {
        self.of_nodes.iter().try_for_each(|(node, model)| {
            files::write_whole(
                &path(folder, node, "json"),
                &serde_json::to_vec(&MODEL.wrap(model))?,
            )?;
            files::write_whole(&path(folder, node, "dot"), model.to_dot().as_bytes())
        })
    }

    pub(crate) fn of(&mut self, node: &str) -> &mut Model {
        self.of_nodes.entry(node.into()).or_default()
    }

    /// The message that a turn stands for, and its variant. A steered turn follows the node's model,
    /// and is then fixed, so that the script replays the same without any model.
    pub(crate) fn resolve(
        &mut self,
        turn: &mut Turn,
        node: &Subject,
        rough: bool,
    ) -> Option<(&'static Message, u32)> {
        if let Turn::Steered(seed) = *turn {
            let mut rng = Rng::with_seed(seed.into());
            let possible: Vec<_> = messages::all()
                .filter(|message| message.can_be_sent(node, rough))
                .map(|message| message.name)
                .collect();
            let (uniform, state, model) = (self.uniform, node.state(), self.of(&node.name));
            model.offer(&state, &possible);
            let choice = if uniform {
                rng.usize(..possible.len())
            } else {
                model.choose(&state, &possible, &mut rng)
            };
            *turn = Turn::Send { message: possible[choice].into(), variant: rng.u32(..) };
        }
        let Turn::Send { message: name, variant } = turn else { return None };
        Some((messages::all().find(|message| message.name == name)?, *variant))
    }
}

/// A node's name may hold a path.
fn path(folder: &Path, node: &str, extension: &str) -> PathBuf {
    folder.join(format!("{}.{extension}", node.replace('/', "_")))
}
