//! Picks the message that leads, now or in a few steps, to what has been tried least.

use crate::{Model, Successors};
use fastrand::Rng;
use std::collections::BTreeMap;

const HORIZON: usize = 5;
/// What a step's delay takes off the worth of what lies behind it.
const DISCOUNT: f64 = 0.8;
/// The higher it is, the more surely the best message wins. It stays finite so that none starves.
const GREED: i32 = 6;

impl Model {
    /// An index into `messages`, which must not be empty.
    pub fn choose(&self, state: &str, messages: &[&str], rng: &mut Rng) -> usize {
        let (values, untried) = (self.values(), Successors::new());
        let successors =
            |message: &str| self.states.get(state).and_then(|known| known.get(message));
        let weights = messages
            .iter()
            .map(|message| worth(successors(message).unwrap_or(&untried), &values).powi(GREED));
        let weights: Vec<f64> = weights.collect();
        let mut ticket = rng.f64() * weights.iter().sum::<f64>();
        let wins = |weight: &f64| {
            ticket -= weight;
            ticket < 0.0
        };
        weights.iter().position(wins).unwrap_or(0)
    }

    /// The worth of the best message in each state.
    fn values(&self) -> BTreeMap<&str, f64> {
        (0..HORIZON).fold(BTreeMap::new(), |values, _| {
            let best = |messages: &BTreeMap<String, Successors>| {
                messages.values().map(|successors| worth(successors, &values)).fold(0.0, f64::max)
            };
            self.states.iter().map(|(state, messages)| (state.as_str(), best(messages))).collect()
        })
    }
}

/// A message is worth its own rarity, or the rarity that it leads to if that is more.
fn worth(successors: &Successors, values: &BTreeMap<&str, f64>) -> f64 {
    let tries = successors.values().sum::<u64>() as f64;
    let ahead = |(to, &count): (&String, &u64)| {
        values.get(to.as_str()).unwrap_or(&0.0) * count as f64 / tries
    };
    (1.0 / (1.0 + tries).sqrt()).max(DISCOUNT * successors.iter().map(ahead).sum::<f64>())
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
            model.observe(&state, KEYS[key], &depth.to_string());
        }
        model.transitions().count()
    }

    #[test]
    fn steering_gets_further_than_uniform_choice() {
        let (steered, uniform) = (explore(true), explore(false));
        assert!(2 * steered >= 3 * uniform, "{steered} transitions against {uniform}");
    }
}
