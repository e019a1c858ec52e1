//! Each node's state model: learning it from dialogues, picking messages with it, and keeping it.

use crate::messages::{MESSAGES, Message};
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

#[derive(Default)]
pub(crate) struct Models(pub(crate) BTreeMap<String, Model>);

impl Models {
    /// Goes on from what an earlier campaign learned.
    pub(crate) fn load<'a>(folder: &Path, nodes: impl Iterator<Item = &'a str>) -> Result<Self> {
        let mut models = Self::default();
        for node in nodes {
            let path = path(folder, node, "json");
            if path.exists() {
                let model = MODEL
                    .decode(&files::read_text(&path)?)
                    .map_err(|error| files::unreadable(&path, error))?;
                models.0.insert(node.into(), model);
            }
        }
        Ok(models)
    }

    pub(crate) fn save(&self, folder: &Path) -> Result<()> {
        self.0.iter().try_for_each(|(node, model)| {
            files::write_whole(
                &path(folder, node, "json"),
                &serde_json::to_vec_pretty(&MODEL.wrap(model))?,
            )?;
            files::write_whole(&path(folder, node, "dot"), model.to_dot().as_bytes())
        })
    }

    pub(crate) fn of(&mut self, node: &str) -> &mut Model {
        self.0.entry(node.into()).or_default()
    }

    /// The message that a turn stands for. A steered turn follows the model of one of the nodes, and
    /// is then fixed, so that the script replays the same without any model.
    pub(crate) fn resolve(
        &mut self,
        turn: &mut Turn,
        nodes: &[Subject],
    ) -> Option<&'static Message> {
        if let Turn::Steered(seed) = *turn {
            let mut rng = Rng::with_seed(seed.into());
            let node = rng.choice(nodes)?;
            let possible: Vec<_> = MESSAGES
                .iter()
                .filter(|message| (message.possible)(node))
                .map(|message| message.name)
                .collect();
            let (model, state) = (self.of(&node.name), node.state());
            model.offer(&state, &possible);
            *turn = Turn::Send((*possible.get(model.choose(&state, &possible, &mut rng))?).into());
        }
        MESSAGES.iter().find(|message| matches!(turn, Turn::Send(name) if name == message.name))
    }
}

/// A node's name may hold a path.
fn path(folder: &Path, node: &str, extension: &str) -> PathBuf {
    folder.join(format!("{}.{extension}", node.replace('/', "_")))
}
