//! A lane, in the shapes that LibAFL wants. LibAFL's generics go no further than this module and
//! the campaign.

use crate::Board;
use dissent_oracle::{Cost, Lane, Mutator as LaneMutator, Stored};
use fastrand::Rng;
use libafl::Error;
use libafl::corpus::{Corpus, CorpusId, Testcase};
use libafl::executors::{Executor, ExitKind, HasObservers};
use libafl::inputs::Input;
use libafl::mutators::{MutationResult, Mutator};
use libafl::observers::{ExplicitTracking, StdMapObserver};
use libafl::schedulers::Scheduler;
use libafl::state::{HasCorpus, HasRand};
use libafl_bolts::tuples::RefIndexable;
use libafl_bolts::{Named, rands::Rand};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

use std::hash::Hash;
use std::rc::Rc;
use std::time::{Duration, Instant};

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(super) struct Entry<T>(pub(super) T);

impl<T: Stored + Hash> Input for Entry<T> {}

pub(super) type Features = StdMapObserver<'static, u8, false>;
/// The feedback notes which features each new entry added.
pub(super) type Tracked = ExplicitTracking<Features, false, true>;

pub(super) fn rng(state: &mut impl HasRand) -> Rng {
    Rng::with_seed(state.rand_mut().next())
}

pub(super) struct LaneExecutor<L> {
    pub(super) lane: L,
    pub(super) observers: (Tracked, ()),
    pub(super) board: Rc<Board>,
    /// The last input, kept for its capacity.
    pub(super) encoded: Vec<u8>,
    /// Whether the input comes from a stored corpus.
    pub(super) recalling: bool,
    /// How long the last run took.
    pub(super) took: Duration,
    /// LibAFL's own error type would lose the causes.
    pub(super) error: Option<anyhow::Error>,
}

impl<L: Lane, Manager, State, Fuzzer> Executor<Manager, Entry<L::Input>, State, Fuzzer>
    for LaneExecutor<L>
{
    /// A crash or a hang is a finding for the lane or the supervisor to report, and not an exit kind.
    fn run_target(
        &mut self,
        _: &mut Fuzzer,
        _: &mut State,
        _: &mut Manager,
        input: &Entry<L::Input>,
    ) -> Result<ExitKind, Error> {
        let started = Instant::now();
        self.encoded.clear();
        self.encoded = postcard::to_io(&input.0, std::mem::take(&mut self.encoded))?;
        self.board.note_input(&self.encoded);
        let features = self.observers.0.as_mut().map_mut();
        let run = if self.recalling { L::recall } else { L::run };
        self.error = run(&mut self.lane, &input.0, features).err();
        self.took = started.elapsed();
        Ok(ExitKind::Ok)
    }
}

impl<L> HasObservers for LaneExecutor<L> {
    type Observers = (Tracked, ());

    fn observers(&self) -> RefIndexable<&Self::Observers, Self::Observers> {
        RefIndexable::from(&self.observers)
    }

    fn observers_mut(&mut self) -> RefIndexable<&mut Self::Observers, Self::Observers> {
        RefIndexable::from(&mut self.observers)
    }
}

/// Applies a few of a lane's mutators, picked by weight.
pub(super) struct Stacked<T: 'static>(pub(super) &'static [LaneMutator<T>]);

impl<T> Named for Stacked<T> {
    fn name(&self) -> &Cow<'static, str> {
        &Cow::Borrowed("stacked")
    }
}

impl<T: Stored + Hash, State: HasRand + HasCorpus<Entry<T>>> Mutator<Entry<T>, State>
    for Stacked<T>
{
    fn mutate(&mut self, state: &mut State, input: &mut Entry<T>) -> Result<MutationResult, Error> {
        const ATTEMPTS: usize = 32;
        let mut rng = rng(state);
        let donor: &Testcase<_> =
            &state.corpus().get(CorpusId(rng.usize(..state.corpus().count())))?.borrow();
        let donor =
            donor.input().as_ref().ok_or_else(|| Error::empty("a corpus entry has no input"))?;
        let total: u32 = self.0.iter().map(|mutator| mutator.weight).sum();
        let wanted = 1 << rng.usize(..4);
        let mut attempt = |_| {
            let mut ticket = rng.u32(..total);
            let wins = |mutator: &&LaneMutator<T>| {
                ticket.checked_sub(mutator.weight).map(|rest| ticket = rest).is_none()
            };
            (self.0.iter().find(wins)?.apply)(&mut input.0, &donor.0, &mut rng)
        };
        let applied = (0..ATTEMPTS).filter_map(&mut attempt).take(wanted).count();
        Ok(if applied > 0 { MutationResult::Mutated } else { MutationResult::Skipped })
    }

    fn post_exec(&mut self, _: &mut State, _: Option<CorpusId>) -> Result<(), Error> {
        Ok(())
    }
}

/// Picks cheap entries far more often than costly ones. Coverage favours large
/// inputs, and without this they would take the campaign over.
#[derive(Default)]
pub(super) struct ByCost {
    /// The running sum of the entries' weights. Entries are never removed, so an index is an id.
    sums: Vec<f64>,
}

impl ByCost {
    /// Must follow each addition to the corpus.
    pub(super) fn weigh_newest(&mut self, Cost(cost): Cost) {
        self.sums.push(self.sums.last().unwrap_or(&0.0) + (cost.max(1) as f64).powi(-3));
    }
}

impl<I, State: HasRand + HasCorpus<I>> Scheduler<I, State> for ByCost {
    fn on_add(&mut self, _: &mut State, _: CorpusId) -> Result<(), Error> {
        Ok(())
    }

    fn next(&mut self, state: &mut State) -> Result<CorpusId, Error> {
        let ticket = state.rand_mut().next_float()
            * self.sums.last().ok_or_else(|| Error::empty("the corpus is empty"))?;
        let id = CorpusId(self.sums.partition_point(|&sum| sum < ticket));
        self.set_current_scheduled(state, Some(id)).map(|()| id)
    }

    fn set_current_scheduled(
        &mut self,
        state: &mut State,
        id: Option<CorpusId>,
    ) -> Result<(), Error> {
        *state.corpus_mut().current_mut() = id;
        Ok(())
    }
}
