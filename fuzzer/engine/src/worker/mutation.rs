//! A lane's generator and mutators, as LibAFL's stages take them.

use super::InputSource;
use super::executor::{LaneInput, SharedLane};
use dissent_oracle::Lane;
use dissent_util::{Mutator, RngExt};
use fastrand::Rng;
use libafl::Error;
use libafl::corpus::{Corpus, CorpusId};
use libafl::generators::Generator;
use libafl::mutators::MutationResult;
use libafl::state::{HasCorpus, HasRand};
use libafl_bolts::Named;
use libafl_bolts::rands::Rand;
use std::borrow::Cow;

/// How many mutators may be tried for one stack.
const ATTEMPTS: usize = 32;

pub(super) struct LaneGenerator<L: Lane> {
    pub(super) lane: SharedLane<L>,
    pub(super) external: InputSource<L::Input>,
}

impl<L: Lane, State: HasRand> Generator<LaneInput<L::Input>, State> for LaneGenerator<L> {
    fn generate(&mut self, state: &mut State) -> Result<LaneInput<L::Input>, Error> {
        let (lane, mut rng) = (self.lane.borrow(), Rng::with_seed(state.rand_mut().next()));
        let mut input = (self.external)(&mut rng).unwrap_or_else(|| lane.generate(&mut rng));
        lane.fit(&mut input);
        Ok(LaneInput(input))
    }
}

pub(super) struct LaneMutator<L>(pub(super) SharedLane<L>);

impl<L> Named for LaneMutator<L> {
    fn name(&self) -> &Cow<'static, str> {
        &Cow::Borrowed("lane")
    }
}

impl<L: Lane, State> libafl::mutators::Mutator<LaneInput<L::Input>, State> for LaneMutator<L>
where
    State: HasRand + HasCorpus<LaneInput<L::Input>>,
{
    fn mutate(
        &mut self,
        state: &mut State,
        LaneInput(input): &mut LaneInput<L::Input>,
    ) -> Result<MutationResult, Error> {
        let (lane, mut rng) = (self.0.borrow(), Rng::with_seed(state.rand_mut().next()));
        // Entries are never removed, so an index is an id.
        let donor = state.corpus().get(CorpusId(rng.usize(..state.corpus().count())))?.borrow();
        let LaneInput(donor) =
            donor.input().as_ref().ok_or_else(|| Error::empty("a corpus entry has no input"))?;
        mutate(lane.mutators(), input, donor, &mut rng);
        lane.fit(input);
        Ok(MutationResult::Mutated)
    }

    fn post_exec(&mut self, _: &mut State, _: Option<CorpusId>) -> Result<(), Error> {
        Ok(())
    }
}

/// Applies a stack of one, two, four or eight mutators, picked by weight.
fn mutate<T>(mutators: &[Mutator<T>], input: &mut T, donor: &T, rng: &mut Rng) {
    let wanted = 1 << rng.usize(..4);
    let attempt = |_| (rng.weighted(mutators, |mutator| mutator.weight)?.apply)(input, donor, rng);
    (0..ATTEMPTS).filter_map(attempt).take(wanted).for_each(drop);
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;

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
