//! What a lane supplies for its inputs to be played on live nodes.

use crate::{Cancel, Recovery, RecoveryPolicy, Steering};
use anyhow::Result;
use dissent_oracle::{Export, Finding, RunReport, Stored};
use dissent_util::{Counters, Format};
use std::hash::Hash;

pub trait LiveTarget: Sized + 'static {
    type Setup: Clone + Sync;
    /// Intent, which can be mutated and shrunk.
    type Input: Stored + Hash;
    /// Bytes, which replay the same in every release.
    type Sealed: Stored + Sync;
    /// Running nodes. Dropping it kills them.
    type Cluster;
    /// What a cluster is started from.
    type Config;

    const LANE: &'static str;
    /// The format of a corpus entry.
    const INPUT: Format;
    const LIFETIME: ClusterLifetime;
    /// How many recovery checks may run at once. Each holds its nodes' memory.
    const MAX_PENDING: usize = 6;
    /// How often a stored finding is replayed before a pass counts.
    const STORED_TRIES: usize = 1;

    /// With every client in a process of its own.
    fn new(setup: &Self::Setup) -> Self;

    /// Seals an input for the running cluster, or for a new one, and checks what takes no node.
    fn seal(
        &mut self,
        input: &mut Self::Input,
        cluster: Option<&Self::Cluster>,
        session: &mut LiveSession,
    ) -> Result<(Self::Sealed, Prepared<Self::Config>)>;

    /// The same for an input that was sealed before.
    fn prepare(
        &mut self,
        sealed: &mut Self::Sealed,
        cluster: Option<&Self::Cluster>,
        session: &mut LiveSession,
    ) -> Result<Prepared<Self::Config>>;

    /// The inner error is the report on a client that failed on the way.
    fn start(
        &mut self,
        config: Self::Config,
        session: &mut LiveSession,
    ) -> Result<Result<Self::Cluster, RunReport>>;

    /// Fixes each steered step of `sealed` to what was done.
    fn play(
        &mut self,
        cluster: &mut Self::Cluster,
        sealed: &mut Self::Sealed,
        session: &mut LiveSession,
    ) -> Result<Played>;

    /// Writes what the last run did into its input, so that it replays without steering.
    fn write_back(&self, sealed: &mut Self::Sealed, input: Option<&mut Self::Input>);

    /// The checks that nodes have to pass before they are stopped.
    fn final_checks(&mut self, cluster: Self::Cluster) -> Vec<Recovery>;

    /// It may leave out the work that this finding does not need.
    fn focus(&mut self, _finding: &Finding, _session: &mut LiveSession) {}

    /// Whether a finding on this input may show only on a busy machine.
    fn may_need_load(_sealed: &Self::Sealed) -> bool {
        false
    }

    /// Makes the `nth` of the ways to simplify an input, or nothing once there are no more.
    fn simplify(input: &Self::Input, nth: usize) -> Option<Self::Input>;

    /// More files for a finding's folder.
    fn exports(&self, _input: &Self::Input, _finding: &Finding) -> Result<Vec<Export>> {
        Ok(Vec::new())
    }
}

/// How long nodes are used for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClusterLifetime {
    /// So a finding has no history.
    OneInput,
    /// A campaign plays many inputs on them. Each repeat of a finding gets new ones.
    ManyInputs,
    /// They take so long to start that they also last through the shrinking of a finding.
    ManyRepeats,
}

/// What outlasts any cluster.
pub struct LiveSession {
    pub purpose: Purpose,
    pub recoveries: RecoveryPolicy,
    pub steering: Steering,
    pub counters: Counters,
    pub cancel: Cancel,
}

/// Why an input is played.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Fuzzing,
    /// It is sealed anew, to confirm or shrink a finding.
    Repeating,
    /// It is part of a history, whose last input is the one that matters.
    Replaying {
        is_last: bool,
    },
}

impl LiveSession {
    pub fn new(purpose: Purpose, recoveries: RecoveryPolicy) -> Self {
        let (steering, counters) = (Steering::default(), Counters::default());
        Self { purpose, recoveries, steering, counters, cancel: Cancel::default() }
    }
}

/// An input before any node has seen it.
pub struct Prepared<Config> {
    pub report: RunReport,
    pub needs: Needs<Config>,
}

pub enum Needs<Config> {
    NoNodes,
    RunningNodes,
    NewNodes(Config),
}

impl<Config> Prepared<Config> {
    pub fn without_nodes(report: RunReport) -> Self {
        Self { report, needs: Needs::NoNodes }
    }

    pub fn on(needs: Needs<Config>) -> Self {
        Self { report: RunReport::default(), needs }
    }
}

#[derive(Default)]
pub struct Played {
    pub report: RunReport,
    /// Of the nodes that were replaced on the way.
    pub recoveries: Vec<Recovery>,
    /// Whether the next input can go on with this cluster.
    pub is_reusable: bool,
}
