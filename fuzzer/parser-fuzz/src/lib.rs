//! Tests dissent's own parsers on LibAFL's mutants of good inputs. Only tests use this crate.
//!
//! Each call of [`check`] is a quick, seeded property test. Under `scripts/fuzz-parsers` the same call
//! is a fuzz target: it runs for a time, from a new seed, and keeps the mutants that take new edges.

use anyhow::Result;
use dissent_adapter::coverage;
use libafl::corpus::{Corpus, InMemoryCorpus, Testcase};
use libafl::inputs::BytesInput;
use libafl::mutators::{HavocScheduledMutator, Mutator, havoc_mutations};
use libafl::state::{HasCorpus, HasMaxSize, HasRand, StdState};
use libafl::{Error, random_corpus_id};
use libafl_bolts::rands::{Rand, StdRand, random_seed};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

const MUTANTS: u64 = 1_500;
const MAX_BYTES: usize = 1 << 16;
/// Up to four changes at once. More leave nothing of a short input.
const STACK_POWER: usize = 2;

/// `parse` says whether it takes an input, and asserts what must then hold of the result.
///
/// Panics unless it takes every sample, refuses some mutant, and itself never panics.
pub fn check(
    samples: impl IntoIterator<Item = impl AsRef<[u8]>>,
    mut parse: impl FnMut(&[u8]) -> bool,
) {
    let mut parse = |input: &[u8]| {
        catch_unwind(AssertUnwindSafe(|| parse(input)))
            .unwrap_or_else(|_| panic!("the input was {}", alloy_primitives::hex::encode(input)))
    };
    let samples: Vec<_> = samples.into_iter().map(|sample| sample.as_ref().to_vec()).collect();
    for sample in &samples {
        assert!(parse(sample), "it refuses the sample {}", sample.escape_ascii());
    }
    let seconds = std::env::var("DISSENT_FUZZ_SECONDS").ok();
    let time = seconds.map(|seconds| Duration::from_secs(seconds.parse().expect("whole seconds")));
    let refused = mutate(samples, time, parse).expect("the corpus is in memory");
    assert!(refused > 0, "it refuses nothing");
}

/// As [`check`], for a parser of text.
pub fn check_text(
    samples: impl IntoIterator<Item = impl AsRef<[u8]>>,
    mut parse: impl FnMut(&str) -> bool,
) {
    check(samples, |input| parse(&String::from_utf8_lossy(input)));
}

/// Gives how many mutants were refused.
fn mutate(
    samples: Vec<Vec<u8>>,
    time: Option<Duration>,
    mut parse: impl FnMut(&[u8]) -> bool,
) -> Result<u64, Error> {
    let rand = StdRand::with_seed(time.map_or(1, |_| random_seed()));
    let [corpus, solutions] = [(); 2].map(|()| InMemoryCorpus::<BytesInput>::new());
    let mut state = StdState::new(rand, corpus, solutions, &mut (), &mut ())?;
    state.set_max_size(MAX_BYTES);
    for sample in samples {
        state.corpus_mut().add(Testcase::new(sample.into()))?;
    }
    let mut mutator = HavocScheduledMutator::with_max_stack_pow(havoc_mutations(), STACK_POWER);
    let (started, mut reached) = (Instant::now(), vec![0; coverage::len()]);
    let (mut runs, mut refused) = (0, 0);
    while time.map_or(runs < MUTANTS, |time| started.elapsed() < time) {
        let parent = random_corpus_id!(state.corpus(), state.rand_mut());
        let mut input = state.corpus().cloned_input_for_id(parent)?;
        mutator.mutate(&mut state, &mut input)?;
        (runs, refused) = (runs + 1, refused + u64::from(!parse(input.as_ref())));
        if time.is_some() && took_new_edges(&mut reached) {
            state.corpus_mut().add(Testcase::new(input))?;
        }
    }
    let edges = reached.iter().filter(|&&level| level > 0).count();
    println!(
        "{runs} mutants, {refused} refused, {edges} edges, corpus of {}",
        state.corpus().count()
    );
    Ok(refused)
}

fn took_new_edges(reached: &mut [u8]) -> bool {
    let mut taken = vec![0; reached.len()];
    coverage::drain_into(&mut taken);
    let raise = |(most, level): (&mut u8, u8)| std::mem::replace(most, level.max(*most)) < level;
    reached.iter_mut().zip(taken).map(raise).fold(false, |any, is_new| any | is_new)
}

#[cfg(test)]
mod tests {
    #[test]
    #[should_panic = "the input was"]
    fn a_parser_that_trusts_a_length_is_caught() {
        super::check([[2, 7, 7]], |input| !input[1..][..input[0].into()].is_empty());
    }
}
