//! A lane as LibAFL's input and executor.

use crate::WorkerShmem;
use anyhow::Result;
use dissent_oracle::{Lane, Stored};
use libafl::Error;
use libafl::executors::{Executor, ExitKind, HasObservers};
use libafl::inputs::Input;
use libafl::observers::{ExplicitTracking, StdMapObserver};
use libafl_bolts::tuples::RefIndexable;
use serde::{Deserialize, Serialize};
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(crate) struct LaneInput<T>(pub(super) T);

impl<T: Stored + Hash> Input for LaneInput<T> {}

pub(crate) type Features = StdMapObserver<'static, u8, false>;
/// The feedback notes which features each new entry added.
pub(crate) type TrackedFeatures = ExplicitTracking<Features, false, true>;

pub(crate) struct LaneExecutor<L> {
    pub(crate) lane: L,
    pub(crate) observers: (TrackedFeatures, ()),
    pub(crate) shmem: Arc<WorkerShmem>,
    /// The last input, kept for its capacity.
    pub(crate) encoded: Vec<u8>,
    /// Whether the input comes from a stored corpus.
    pub(crate) is_reloading: bool,
    /// How long the last run took.
    pub(crate) took: Duration,
    /// LibAFL's own error type would lose the causes.
    pub(crate) error: Option<anyhow::Error>,
}

impl<L: Lane, Manager, State, Fuzzer> Executor<Manager, LaneInput<L::Input>, State, Fuzzer>
    for LaneExecutor<L>
{
    /// A crash or a hang is a finding for the lane or the supervisor to report, and not an exit kind.
    fn run_target(
        &mut self,
        _: &mut Fuzzer,
        _: &mut State,
        _: &mut Manager,
        input: &LaneInput<L::Input>,
    ) -> Result<ExitKind, Error> {
        let started = Instant::now();
        self.encoded.clear();
        self.encoded = postcard::to_io(&input.0, std::mem::take(&mut self.encoded))?;
        self.shmem.set_input(&self.encoded);
        let features = self.observers.0.as_mut().map_mut();
        let run = if self.is_reloading { L::reload } else { L::run };
        self.error = run(&mut self.lane, &input.0, features).err();
        self.took = started.elapsed();
        Ok(ExitKind::Ok)
    }
}

impl<L> HasObservers for LaneExecutor<L> {
    type Observers = (TrackedFeatures, ());

    fn observers(&self) -> RefIndexable<&Self::Observers, Self::Observers> {
        RefIndexable::from(&self.observers)
    }

    fn observers_mut(&mut self) -> RefIndexable<&mut Self::Observers, Self::Observers> {
        RefIndexable::from(&mut self.observers)
    }
}
