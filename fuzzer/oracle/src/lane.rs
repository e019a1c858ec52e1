//! What the engine needs of a lane.

use crate::{Finding, Results, RunReport, Suspect, Tally};
use anyhow::Result;
use dissent_chain::format::Format;
use fastrand::Rng;
use serde::{Serialize, de::DeserializeOwned};
use std::{fmt::Debug, hash::Hash};

/// A value that can be kept in a corpus or a finding, and sent between processes.
pub trait Stored: Clone + Debug + Serialize + DeserializeOwned + Send + 'static {}
impl<T: Clone + Debug + Serialize + DeserializeOwned + Send + 'static> Stored for T {}

/// A small named change to an input.
pub struct Mutator<Input> {
    pub name: &'static str,
    /// How often it is picked, against the others.
    pub weight: u32,
    /// Takes the input, and another from the corpus. Gives nothing where it does not apply.
    pub apply: fn(&mut Input, &Input, &mut Rng) -> Option<()>,
}

/// How much work an input is, in units that do not depend on the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost(pub u64);

/// The half of a lane that runs in a worker, as fast as it can.
pub trait Lane {
    type Judge: Judge<Input = Self::Input>;
    type Input: Stored + Hash;

    /// How many runs in a hundred get a new input, once there is a corpus to mutate.
    const FRESH_PERCENT: u32;

    /// The size of the map that `run` fills.
    fn features(&self) -> usize;
    fn generate(&self, rng: &mut Rng) -> Self::Input;
    fn mutators(&self) -> &'static [Mutator<Self::Input>];
    /// Makes an input fit this campaign's fork and limits. Every input goes through it.
    fn fit(&self, input: &mut Self::Input);
    /// Runs an input, and marks what it reached in a zeroed map. A higher value is more.
    fn run(&mut self, input: &Self::Input, features: &mut [u8]) -> Result<()>;
    /// Marks what an input from a stored corpus reaches.
    fn recall(&mut self, input: &Self::Input, features: &mut [u8]) -> Result<()> {
        self.run(input, features)
    }
    /// The input that was just recalled is from an earlier campaign, whose clients may have changed
    /// since, and reached `novelty` new features.
    fn inherited(&mut self, _novelty: u32) -> Result<()> {
        Ok(())
    }
    /// The cost of the input that just ran.
    fn cost(&self, input: &Self::Input) -> Cost;
    /// The input that just ran, with any choice that the run made written into it.
    fn as_run(&self, input: &Self::Input) -> Self::Input {
        input.clone()
    }

    /// The input that just ran reached `novelty` new features, and has joined the corpus.
    fn admitted(&mut self, input: &Self::Input, novelty: u32) -> Result<()>;
    /// Takes one step of the work that is left after the last input, and says whether there is more.
    /// Suspects are collected between steps, and a campaign in a hurry leaves the rest out.
    fn wind_down(&mut self) -> Result<bool> {
        Ok(false)
    }
    /// Gives queued work a little time, unless in a `hurry`. Nothing runs after this.
    fn finish(&mut self, hurry: bool) -> Result<()>;
    /// Hands over the suspects met since the last call.
    fn suspects(&mut self) -> Vec<Suspect<Self::Judge>>;
    /// Of every input so far.
    fn results(&mut self) -> Results;
    /// Everything else that it has counted, which is only shown.
    fn tally(&mut self) -> Tally;
    /// Sizes that outlast a worker, and so are not added up over its restarts.
    fn gauges(&self) -> Tally {
        Tally::default()
    }
}

/// The half of a lane that repeats an input, with every client in a process of its own.
pub trait Judge {
    /// Intent, which can be mutated and shrunk.
    type Input: Stored;
    /// Bytes, which replay the same in every release.
    type Sealed: Stored;

    const LANE: &'static str;
    /// The format of a corpus entry.
    const INPUT: Format;

    /// Replaces every client with a fresh instance.
    fn refresh(&mut self);
    /// Until the next refresh, it may leave out the work that this finding does not need.
    fn focus(&mut self, _finding: &Finding) {}
    /// Whether this lane knows a repeat's finding for a better account of a suspect with the same
    /// dissenter. Otherwise a finding with another cause is kept beside it.
    fn explains(_suspect: &Finding, _found: &Finding) -> bool {
        false
    }
    /// Seals and runs one input.
    fn try_input(&mut self, input: &Self::Input) -> Result<(Self::Sealed, RunReport)>;
    /// Runs sealed inputs in order on the same instances, up to the first finding.
    fn replay(&mut self, sequence: &[Self::Sealed]) -> Result<RunReport>;
    /// As [`Self::replay`]. A lane whose sequences take minutes gives up once `goes_on` is false.
    fn replay_while(
        &mut self,
        sequence: &[Self::Sealed],
        _goes_on: &dyn Fn() -> bool,
    ) -> Result<RunReport> {
        self.replay(sequence)
    }
    /// As [`Self::replay`]. A lane may go on to ways that are fair only to the finding that it looks for.
    fn replay_finding(&mut self, _: &Finding, sequence: &[Self::Sealed]) -> Result<RunReport> {
        self.replay(sequence)
    }
    /// Makes the `nth` of the ways to simplify an input, or nothing once there are no more.
    fn simplify(&self, input: &Self::Input, nth: usize) -> Option<Self::Input>;
    /// Inputs that run as this one does, and stop sooner.
    fn beginnings(&self, _input: &Self::Input) -> Vec<Self::Input> {
        Vec::new()
    }
    /// More files for a finding's folder, by name.
    fn exports(&mut self, input: &Self::Input, finding: &Finding) -> Result<Vec<Export>>;
}

/// A file that shows a finding without dissent.
pub struct Export {
    pub name: String,
    pub content: String,
    /// Whose results it expects, and who fails it.
    pub about: String,
    /// How a client's own tool runs it.
    pub command: String,
}

/// Tells the supervisor what a worker is doing, so that it can lay the blame if the worker dies.
pub trait Probe {
    /// A client in the worker's own process is about to run.
    fn enter(&self, client: &str);
    fn leave(&self);
    /// The campaign is ending at once, so a long wait should be given up.
    fn is_hurried(&self) -> bool;
}
