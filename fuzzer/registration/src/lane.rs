//! What a lane says of itself: how it is set up, started, seeded and summed up.

use crate::{ClientSelection, LaneRequest};
use anyhow::Result;
use dissent_chain::{Case, Fork};
use dissent_clients::{Builtin, Client};
use dissent_model::Paths;
use dissent_oracle::{CallTracker, Lane, Property};
use dissent_util::Counters;
use fastrand::Rng;
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::any::Any;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub type InputOfLane<S> = <<S as LaneRegistration>::Lane as Lane>::Input;
pub type ReproducerOf<S> = <<S as LaneRegistration>::Lane as Lane>::Reproducer;
pub type MakeInput<S> = fn(Case, &mut Rng) -> InputOfLane<S>;

pub struct LaneInfo {
    /// One line for `--help`.
    pub about: &'static str,
    /// Its workers keep their cores busy, where those of other lanes mostly wait for nodes.
    pub is_cpu_bound: bool,
    /// A bare `dissent fuzz` runs it only around scenarios.
    pub needs_scenario: bool,
    /// About how many evm cases run in the time of one of its inputs.
    pub cases_per_input: u64,
    /// Those that are always in the JSON, also when they are zero.
    pub counters: &'static [&'static str],
    /// What it counts of each client, with the words for the summary.
    pub client_counters: &'static [(&'static str, &'static str)],
    /// All that it can find wrong. Each has a canary in the tests.
    pub properties: fn() -> Vec<Property>,
    /// What to tell a user whose clients leave it nothing to do at a fork, with this sealer.
    pub needs: fn(Fork, &str) -> String,
}

pub trait LaneRegistration: LaneSetup + Clone + Serialize + DeserializeOwned {
    type Lane: Lane<Reproducer: 'static>;

    const INFO: LaneInfo;
    /// Makes new inputs around the cases that the evm lane finds worth keeping.
    const AROUND_CASE: Option<MakeInput<Self>> = None;

    /// The error says which client it lacks even to replay an input.
    fn new(request: &LaneRequest) -> Result<Self, String>;

    /// One for each worker. `cores` is the user's `--cores`.
    fn for_workers(&self, cores: usize, has_spare_core: bool) -> Vec<Self>;

    fn start(self, worker: WorkerContext) -> Result<Self::Lane>;

    fn reproducer(&self) -> ReproducerOf<Self>;

    /// What a worker starts from, given the cases among the seeds and the inputs of its own kind.
    fn seeds(&self, cases: Vec<Case>, own: Vec<InputOfLane<Self>>) -> Vec<InputOfLane<Self>>;

    /// The case in an input, as a seed for other lanes.
    fn case_of(_input: &InputOfLane<Self>) -> Option<Case> {
        None
    }

    /// For `dissent replay --lane`.
    fn plain_input(_case: Case) -> Option<InputOfLane<Self>> {
        None
    }

    /// Whether `dissent replay` can run an input. If not, it is out of scope for every client.
    fn can_replay(_input: &InputOfLane<Self>) -> bool {
        true
    }

    fn details(_reproducer: &ReproducerOf<Self>) -> RunDetails {
        RunDetails::default()
    }
}

/// The part of a lane's setup that does not depend on the type of its inputs.
pub trait LaneSetup: Any + Send {
    /// Whether a campaign would compare anything.
    fn has_work(&self) -> bool;

    /// The first is what the others are held against.
    fn compared_clients(&self) -> Vec<&Client>;

    /// The clients that its findings name for a replay, each with its version.
    fn versions(&self, selection: &ClientSelection) -> BTreeMap<String, String> {
        selection.versions(dissent_clients::Layer::Execution)
    }

    /// Its lines of a campaign's summary.
    fn summary(&self, counters: &Counters, seconds: f64) -> Vec<String>;

    /// What the JSON summary holds of it, beyond its counters.
    fn add_to_json(&self, counters: &Counters, report: &mut Value);
}

pub struct WorkerContext<'a> {
    /// The folder that keeps what is learned of nodes.
    pub models: PathBuf,
    /// The corpus has to repeat, and so may depend on no timing.
    pub is_reproducible: bool,
    pub builtins: &'a [Builtin],
    pub tracker: Arc<dyn CallTracker>,
}

/// What a replay shows of its last run, beside the results.
#[derive(Clone, Default)]
pub struct RunDetails {
    pub paths: Paths,
    /// What happened to each node, and when.
    pub timeline: Option<Value>,
}

/// As in "3 invalid, 1 took twin".
pub fn list_counts(group: &Counters) -> String {
    let counts = group.children(&[]);
    counts.map(|(name, count)| format!("{} {}", count.get(&[]), name.replace('_', " "))).join(", ")
}

/// The sealer, and then the others.
pub fn sealer_and<'a>(
    sealer: &'a Client,
    others: impl IntoIterator<Item = &'a Client>,
) -> Vec<&'a Client> {
    [sealer].into_iter().chain(others.into_iter().filter(|it| it.name != sealer.name)).collect()
}
