//! Picks the message that leads, now or in a few steps, to what has been tried least.

use crate::Model;
use crate::model::Edge;
use fastrand::Rng;
use itertools::Itertools;
use std::collections::BTreeMap;

const HORIZON: usize = 5;
/// What a step's delay takes off the worth of what lies behind it.
const DISCOUNT: f64 = 0.8;
/// The higher it is, the more surely the best message wins. It stays finite so that none starves.
const GREED: i32 = 8;
/// Looking ahead costs more than most messages do, and a few steps change little of it.
const CHOICES_PER_LOOK: u32 = 8;

impl Model {
    /// Notes which messages can be sent in a state, tried or not.
    pub fn offer(&mut self, state: &str, messages: &[&str]) {
        let offered = messages.iter().map(ToString::to_string).collect();
        self.lookahead.offered.insert(state.into(), offered);
    }

    /// An index into `messages`, which must not be empty.
    pub fn choose(&mut self, state: &str, messages: &[&str], rng: &mut Rng) -> usize {
        if self.lookahead.choices.is_multiple_of(CHOICES_PER_LOOK) {
            self.lookahead.values = self.look_ahead();
        }
        self.lookahead.choices += 1;
        let weight =
            |message: &&str| worth(self.edges(state, message), &self.lookahead.values).powi(GREED);
        let weights: Vec<f64> = messages.iter().map(weight).collect();
        let mut remaining = rng.f64() * weights.iter().sum::<f64>();
        let is_picked = |weight: &f64| {
            remaining -= weight;
            remaining < 0.0
        };
        weights.iter().position(is_picked).unwrap_or(0)
    }

    fn look_ahead(&self) -> BTreeMap<String, f64> {
        let states = self.lookahead.offered.iter().map(|(state, messages)| {
            (state, messages.iter().map(|message| self.edges(state, message)).collect_vec())
        });
        let states = states.collect_vec();
        (0..HORIZON).fold(BTreeMap::new(), |values, _| {
            let best = |choices: &[&[Edge]]| {
                choices.iter().map(|edges| worth(edges, &values)).fold(0.0, f64::max)
            };
            states.iter().map(|(state, choices)| (String::clone(state), best(choices))).collect()
        })
    }
}

/// A message is worth its chance of a new outcome, or the worth that it leads to if that is more.
/// Nothing has been tried in a state that has no value yet.
fn worth(edges: &[Edge], values: &BTreeMap<String, f64>) -> f64 {
    let tries = edges.iter().map(|edge| edge.count).sum::<u64>() as f64;
    let ahead =
        |edge: &Edge| values.get(&edge.to).unwrap_or(&unseen(values)) * edge.count as f64 / tries;
    let own = edges.len().max(1) as f64 / (1.0 + tries);
    own.max(DISCOUNT * edges.iter().map(ahead).sum::<f64>())
}

/// The first pass of looking ahead has no values, and must count none.
fn unseen(values: &BTreeMap<String, f64>) -> f64 {
    f64::from(!values.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A lock whose every wrong key starts it again: uniform choice almost never gets deep.
    fn explore(steered: bool) -> usize {
        const KEYS: [&str; 4] = ["a", "b", "c", "d"];
        let (mut model, mut rng, mut depth) = (Model::default(), Rng::with_seed(1), 0);
        for _ in 0..400 {
            let state = depth.to_string();
            model.offer(&state, &KEYS);
            let key = if steered {
                model.choose(&state, &KEYS, &mut rng)
            } else {
                rng.usize(..KEYS.len())
            };
            depth = if key == depth % KEYS.len() { depth + 1 } else { 0 };
            model.observe(&crate::model::step(&state, KEYS[key], "click", &depth.to_string()));
        }
        model.transitions()
    }

    #[test]
    fn steering_gets_further_than_uniform_choice() {
        let (steered, uniform) = (explore(true), explore(false));
        assert!(2 * steered >= 3 * uniform, "{steered} transitions against {uniform}");
    }
}
