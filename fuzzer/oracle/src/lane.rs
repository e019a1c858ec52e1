//! What the engine needs of a lane.

use crate::{Candidate, Results, Stored};
use anyhow::Result;
use dissent_util::{Counters, Mutator};
use fastrand::Rng;
use std::fmt::Debug;
use std::hash::Hash;

/// How much work an input is, in units that do not depend on the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost(pub u64);

/// The half of a lane that runs in a worker, as fast as it can.
pub trait Lane {
    type Reproducer: crate::Reproducer<Input = Self::Input>;
    type Input: Stored + Hash;

    /// How many runs in a hundred get a new input, once there is a corpus to mutate.
    const FRESH_PERCENT: u32;

    /// The size of the map that `run` fills.
    fn features(&self) -> usize;
    fn generate(&self, rng: &mut Rng) -> Self::Input;
    fn mutators(&self) -> &'static [Mutator<Self::Input>];
    /// An input that the lane has a reason to run next.
    fn suggested(&mut self) -> Option<Self::Input> {
        None
    }
    /// Makes an input fit this campaign's fork and limits. Every input goes through it.
    fn fit(&self, input: &mut Self::Input);
    /// Runs an input, and marks what it reached in a zeroed map. A higher value is more.
    fn run(&mut self, input: &Self::Input, features: &mut [u8]) -> Result<()>;
    /// Marks what an input from a stored corpus reaches.
    fn reload(&mut self, input: &Self::Input, features: &mut [u8]) -> Result<()> {
        self.run(input, features)
    }
    /// The input that was just reloaded is from an earlier campaign, whose clients may have changed
    /// since, and reached `novelty` new features.
    fn on_resumed_entry(&mut self, _novelty: u32) -> Result<()> {
        Ok(())
    }
    /// The cost of the input that just ran.
    fn cost(&self, input: &Self::Input) -> Cost;
    /// The input that just ran, with any choice that the run made written into it.
    fn as_run(&self, input: &Self::Input) -> Self::Input {
        input.clone()
    }

    /// The input that just ran reached `novelty` new features, and has joined the corpus.
    fn on_added_to_corpus(&mut self, _input: &Self::Input, _novelty: u32) -> Result<()> {
        Ok(())
    }
    /// Takes one step of the work that is left after the last input, and says whether there is more.
    /// Candidates are collected between steps, and a campaign in a hurry leaves the rest out.
    fn wind_down(&mut self) -> Result<bool> {
        Ok(false)
    }
    /// Gives queued work a little time, unless in a `hurry`. Nothing runs after this.
    fn finish(&mut self, hurry: bool) -> Result<()>;
    /// Hands over the candidates met since the last call.
    fn candidates(&mut self) -> Vec<Candidate<Self::Reproducer>>;
    /// Of every input so far.
    fn results(&mut self) -> Results;
    /// Everything else that it has counted, which is only shown.
    fn counters(&mut self) -> Counters;
    /// Sizes that outlast a worker, and so are not added up over its restarts.
    fn gauges(&self) -> Counters {
        Counters::default()
    }
}

/// Tells the supervisor what a worker is doing, so that it can lay the blame if the worker dies.
pub trait CallTracker: Send + Sync {
    /// A client in the worker's own process is about to run.
    fn enter(&self, client: &str);
    fn leave(&self);
    /// The campaign is ending at once, so a long wait should be given up.
    fn is_cancelled(&self) -> bool;
}
