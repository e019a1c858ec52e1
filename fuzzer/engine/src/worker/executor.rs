//! A lane as LibAFL's input and executor.

use crate::WorkerShmem;
use alloy_primitives::{B256, keccak256};
use anyhow::Result;
use dissent_oracle::{Lane, Stored};
use libafl::Error;
use libafl::executors::{Executor, ExitKind, HasObservers};
use libafl::inputs::Input;
use libafl::observers::{ExplicitTracking, StdMapObserver};
use libafl_bolts::tuples::RefIndexable;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(crate) struct LaneInput<T>(pub(super) T);

impl<T: Stored + Hash> Input for LaneInput<T> {}

pub(crate) type Features = StdMapObserver<'static, u8, false>;
/// The feedback notes which features each new entry added.
pub(crate) type TrackedFeatures = ExplicitTracking<Features, false, true>;

/// The stages borrow it between runs.
pub(super) type SharedLane<L> = Rc<RefCell<L>>;

pub(crate) struct LaneExecutor<L> {
    pub(crate) lane: SharedLane<L>,
    /// The hashes of the inputs that an earlier worker died of. They are not run again.
    pub(crate) crashing_inputs: Vec<B256>,
    pub(crate) observers: (TrackedFeatures, ()),
    pub(crate) shmem: Arc<WorkerShmem>,
    /// The last input, kept for its capacity.
    pub(crate) encoded: Vec<u8>,
    /// Whether the input comes from a stored corpus.
    pub(crate) is_reloading: bool,
    /// How many new inputs it has run.
    pub(crate) runs: u64,
    /// When the last run began, and how long it took.
    pub(crate) began: Instant,
    pub(crate) took: Duration,
    /// LibAFL's own error type would lose the causes.
    pub(crate) error: Option<anyhow::Error>,
}

impl<L: Lane> LaneExecutor<L> {
    /// It leaves the input in `encoded`.
    pub(super) fn has_crashed_before(
        &mut self,
        input: &LaneInput<L::Input>,
    ) -> Result<bool, Error> {
        self.encoded.clear();
        self.encoded = postcard::to_io(&input.0, std::mem::take(&mut self.encoded))?;
        Ok(!self.crashing_inputs.is_empty()
            && self.crashing_inputs.contains(&keccak256(&self.encoded)))
    }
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
        (self.began, self.took) = (Instant::now(), Duration::ZERO);
        if self.has_crashed_before(input)? {
            return Ok(ExitKind::Ok);
        }
        if !self.is_reloading {
            self.shmem.count_case();
            self.runs += 1;
        }
        self.shmem.set_input(&self.encoded);
        let features = self.observers.0.as_mut().map_mut();
        let run = if self.is_reloading { L::reload } else { L::run };
        self.error = run(&mut self.lane.borrow_mut(), &input.0, features).err();
        self.took = self.began.elapsed();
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
