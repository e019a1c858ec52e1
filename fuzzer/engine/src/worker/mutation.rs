//! Picks a parent from the corpus, and mutates it.

use dissent_oracle::Cost;
use dissent_util::Mutator;
use fastrand::Rng;

/// How many mutators may be tried for one stack.
const ATTEMPTS: usize = 32;

/// Picks cheap entries far more often than costly ones. Coverage favours large
/// inputs, and without this they would take the campaign over.
#[derive(Default)]
pub(crate) struct CostScheduler {
    /// The running sum of the entries' weights. Entries are never removed, so an index is an id.
    sums: Vec<f64>,
}

impl CostScheduler {
    /// Must follow each addition to the corpus.
    pub(crate) fn push(&mut self, Cost(cost): Cost) {
        self.sums.push(self.total() + (cost.max(1) as f64).powi(-3));
    }

    /// The entry for a random number from 0 to 1.
    pub(crate) fn pick(&self, random: f64) -> usize {
        self.sums.partition_point(|&sum| sum < random * self.total())
    }

    fn total(&self) -> f64 {
        self.sums.last().copied().unwrap_or(0.0)
    }
}

/// Applies a stack of one, two, four or eight mutators, picked by weight.
pub(crate) fn mutate<T>(mutators: &[Mutator<T>], input: &mut T, donor: &T, rng: &mut Rng) {
    let total: u32 = mutators.iter().map(|mutator| mutator.weight).sum();
    let wanted = 1 << rng.usize(..4);
    let attempt = |_| {
        let mut point = rng.u32(..total);
        let is_picked = |mutator: &&Mutator<T>| {
            point.checked_sub(mutator.weight).map(|rest| point = rest).is_none()
        };
        (mutators.iter().find(is_picked)?.apply)(input, donor, rng)
    };
    (0..ATTEMPTS).filter_map(attempt).take(wanted).for_each(drop);
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;

    #[test]
    fn an_entry_of_twice_the_cost_is_picked_an_eighth_as_often() {
        let mut scheduler = CostScheduler::default();
        [200, 100, 1_000_000].into_iter().for_each(|cost| scheduler.push(Cost(cost)));
        let mut picks = [0; 3];
        (0..900).for_each(|step| picks[scheduler.pick((f64::from(step) + 0.5) / 900.0)] += 1);
        assert_eq!(picks, [100, 800, 0]);
    }

    const NEVER_APPLIES: Mutator<Vec<u8>> =
        Mutator { name: "never", weight: 1, apply: |_, _, _| None };

    #[test]
    fn a_stack_has_one_to_eight_mutators_picked_by_weight() {
        let mutators = [
            NEVER_APPLIES,
            Mutator {
                name: "zero",
                weight: 1,
                apply: |input, _, _| {
                    input.push(0);
                    Some(())
                },
            },
            Mutator {
                name: "splice",
                weight: 3,
                apply: |input, donor, _| {
                    input.extend(donor);
                    Some(())
                },
            },
        ];
        let (mut mutants, mut rng) = (vec![Vec::new(); 1_000], Rng::with_seed(1));
        mutants.iter_mut().for_each(|input| mutate(&mutators, input, &vec![7], &mut rng));
        assert_eq!(mutants.iter().map(Vec::len).sorted().dedup().collect_vec(), [1, 2, 4, 8]);
        let bytes = mutants.concat();
        let spliced = bytes.iter().filter(|&&byte| byte == 7).count();
        assert!((72..78).contains(&(100 * spliced / bytes.len())));
    }

    #[test]
    fn a_stack_gives_up_if_nothing_applies() {
        let mut input = vec![1];
        mutate(&[NEVER_APPLIES], &mut input, &vec![7], &mut Rng::with_seed(1));
        assert_eq!(input, [1]);
    }
}
