//! Picks the next step by Q-learning. The reward is a bonus for a new summary, a hash of the order of a
//! run's events, which decays as it is seen again, and another bonus for reaching a waypoint.

use anyhow::Result;
use dissent_util::{Format, resume};
use fastrand::Rng;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const FORMAT: Format = Format { name: "dissent-fault-model", version: 1 };
const LEARNING_RATE: f64 = 0.15;
const DISCOUNT: f64 = 0.5;
const WAYPOINT_REWARD: f64 = 4.0;
/// The value of what has not been tried.
const OPTIMISM: f64 = 1.0;
/// A choice that is worth this much more than another is picked e times as often.
const TEMPERATURE: f64 = 0.2;
/// One step in this many is picked uniformly.
const EXPLORATION: u32 = 10;

/// A state and an action, described coarsely and finely. Its value is the sum of the two weights, so
/// that a step, which costs a tenth of a second, teaches something about the states that are like its own.
pub type Keys = [String; 2];

#[derive(Default, Serialize, Deserialize)]
pub struct Learner {
    weights: BTreeMap<String, f64>,
    /// How often a step has led to each summary.
    visits: BTreeMap<u64, u32>,
}

impl Learner {
    /// Goes on from what an earlier campaign learned.
    pub fn load(path: &Path) -> Result<Self> {
        Ok(resume::read(path, FORMAT)?.unwrap_or_default())
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        resume::write(path, FORMAT, self).map(drop)
    }

    pub fn summaries(&self) -> usize {
        self.visits.len()
    }

    fn value(&self, keys: &Keys) -> f64 {
        OPTIMISM + keys.iter().filter_map(|key| self.weights.get(key)).sum::<f64>()
    }

    /// The index of one of the `choices`, which must not be none.
    pub fn choose(&self, choices: &[Keys], rng: &mut Rng) -> usize {
        if rng.u32(..EXPLORATION) == 0 {
            return rng.usize(..choices.len());
        }
        // The largest of values with Gumbel noise is a draw from their softmax.
        let noisy =
            choices.iter().map(|keys| self.value(keys) / TEMPERATURE - (-rng.f64().ln()).ln());
        noisy.position_max_by(f64::total_cmp).unwrap_or(0)
    }

    /// The reward for a step, given the summary that it changed to, if it changed it.
    pub fn reward(&mut self, summary: Option<u64>, waypoints_reached: usize) -> f64 {
        let bonus = summary.map_or(0.0, |summary| {
            let visits = self.visits.entry(summary).or_default();
            *visits += 1;
            f64::from(*visits).recip()
        });
        bonus + WAYPOINT_REWARD * waypoints_reached as f64
    }

    pub fn learn(&mut self, taken: &Keys, reward: f64, next: &[Keys]) {
        let lookahead = next.iter().map(|keys| self.value(keys)).fold(0.0, f64::max);
        let change = LEARNING_RATE * (reward + DISCOUNT * lookahead - self.value(taken));
        taken.iter().for_each(|key| *self.weights.entry(key.clone()).or_default() += change);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choices(state: usize) -> Vec<Keys> {
        (0..6)
            .map(|action| [format!("{state} {action}"), format!("fine {state} {action}")])
            .collect()
    }

    /// Action 2 and then action 4 reach the waypoint. Anything else goes back to the start.
    #[test]
    fn it_learns_the_step_that_pays_only_through_the_next() {
        let (mut learner, mut rng, mut state, mut reached) =
            (Learner::default(), Rng::with_seed(1), 0, 0);
        for _ in 0..600 {
            let action = learner.choose(&choices(state), &mut rng);
            let arrives = usize::from((state, action) == (1, 4));
            let next = usize::from((state, action) == (0, 2));
            let reward = learner.reward(None, arrives);
            learner.learn(&choices(state)[action], reward, &choices(next));
            (state, reached) = (next, reached + arrives);
        }
        // Uniform choice would get there about 14 times.
        assert!(reached > 150, "{reached}");
    }

    #[test]
    fn the_bonus_for_a_summary_decays() {
        let mut learner = Learner::default();
        let bonuses = [Some(7), Some(7), Some(8), None].map(|summary| learner.reward(summary, 0));
        assert_eq!(bonuses, [1.0, 0.5, 1.0, 0.0]);
    }
}
