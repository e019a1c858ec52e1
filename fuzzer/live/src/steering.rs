//! Picks messages and faults with what has been learned of the nodes, and keeps that across campaigns.

use anyhow::Result;
use dissent_model::{Learner, Models, Paths, Transition, Turn};
use dissent_util::Counters;
use fastrand::Rng;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Steering {
    /// Of messages, one for each node.
    pub models: Models,
    /// Of faults.
    pub learner: Learner,
    /// The steps that each node took in the last input.
    pub paths: Paths,
    /// The transitions and sequences that the last input was the first to show.
    pub novelties: Vec<String>,
    folder: Option<PathBuf>,
    learner_file: Option<PathBuf>,
}

impl Steering {
    /// Goes on from the models that an earlier campaign has left of these nodes.
    pub fn with_models<'a>(folder: &Path, nodes: impl Iterator<Item = &'a str>) -> Result<Self> {
        let mut models = Models::default();
        models.load(folder, nodes)?;
        Ok(Self { models, folder: Some(folder.into()), ..Self::default() })
    }

    pub fn with_learner(file: PathBuf) -> Result<Self> {
        Ok(Self { learner: Learner::load(&file)?, learner_file: Some(file), ..Self::default() })
    }

    pub(crate) fn save(&self) -> Result<()> {
        self.folder.iter().try_for_each(|folder| self.models.save(folder))?;
        self.learner_file.iter().try_for_each(|file| self.learner.save(file))
    }

    pub(crate) fn gauges(&self, lane: &str) -> Counters {
        let mut gauges = self.models.gauges(lane);
        if self.learner_file.is_some() {
            gauges.add(&["lanes", lane, "summaries"], self.learner.summaries() as u64);
        }
        gauges
    }

    /// The message that a turn stands for, and its variant. A steered turn follows the node's model,
    /// and is then fixed, so that the input replays the same without any model.
    pub fn resolve(
        &mut self,
        turn: &mut Turn,
        node: &str,
        state: &str,
        possible: &[&str],
    ) -> (String, u32) {
        let (message, variant) = match turn.clone() {
            Turn::Send { message, variant } => (message, variant),
            Turn::Steered(seed) => {
                let mut rng = Rng::with_seed(seed.into());
                (self.models.pick(node, state, possible, &mut rng).into(), rng.u32(..))
            }
        };
        *turn = Turn::Send { message: message.clone(), variant };
        (message, variant)
    }

    pub fn observe(&mut self, node: &str, step: Transition) {
        if self.models.of(node).observe(&step) {
            let Transition { from, message, reaction, to, .. } = &step;
            self.novelties.push(format!("{node} {from} {message} {reaction} {to}"));
        }
        self.paths.entry(node.into()).or_default().push(step);
    }
}
