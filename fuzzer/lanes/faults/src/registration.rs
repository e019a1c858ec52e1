//! The lane as the command line sees it: its workers, its seeds and its part of a summary.

use crate::cluster::execution::node::{answers, follow, watch};
use crate::cluster::execution::{heal, history};
use crate::strategy::FaultsStrategy;
use crate::target::FaultsTarget;
use crate::{FaultCase, FaultsReproducer, FaultsSetup, LANE, nemesis};
use anyhow::{Context, Result};
use dissent_beacon_node::BeaconDevnetSetup;
use dissent_chain::Case;
use dissent_clients::{Client, Layer};
use dissent_eth_node::properties::{
    CHAIN_NOT_TAKEN, LOST_FINALITY, NO_RESTART, RESTART_TIMEOUT, STOP_TIMEOUT, UNCLEAN_STOP,
};
use dissent_live::{LiveLane, LiveReproducer, LiveTarget, RecoveryPolicy, Steering};
use dissent_oracle::{CRASH, FORGED_BLOCK, HANG, Property};
use dissent_registration::{
    ClientSelection, LaneInfo, LaneRegistration, LaneRequest, LaneSetup, RunDetails, WorkerContext,
    list_counts, sealer_and,
};
use dissent_util::Counters;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// A beacon node is also held to those of the beacon lane.
fn properties() -> Vec<Property> {
    [
        &[CRASH, HANG, FORGED_BLOCK],
        dissent_eth_node::PROPERTIES,
        &[LOST_FINALITY, NO_RESTART, RESTART_TIMEOUT, UNCLEAN_STOP, STOP_TIMEOUT, CHAIN_NOT_TAKEN],
        answers::PROPERTIES,
        watch::PROPERTIES,
        follow::PROPERTIES,
        heal::PROPERTIES,
        history::PROPERTIES,
        nemesis::PROPERTIES,
    ]
    .concat()
}

impl LaneRegistration for FaultsSetup {
    type Lane = LiveLane<FaultsStrategy>;

    const INFO: LaneInfo = LaneInfo {
        about: "Crashes, partitions and bad clocks, on live nodes of either layer",
        is_cpu_bound: false,
        needs_scenario: true,
        cases_per_input: 10_000,
        counters: &["cases", "transactions", "healed", "summaries", "reads", "corpus"],
        client_counters: &[
            ("restarts", "restarts"),
            ("undecided_drills", "ways to the head, left undecided"),
            ("unclean_stops", "stops that were not clean"),
            ("clocks_not_moved", "skews that its clock did not follow"),
        ],
        properties,
        needs: |fork, _| {
            format!(
                "the faults lane needs a fork from Paris on, and a node that dissent starts and that knows {fork}"
            )
        },
    };

    /// dissent disturbs only nodes that it starts.
    fn new(request: &LaneRequest) -> Result<Self, String> {
        let beacon_nodes = request.beacon_nodes();
        let beacon = BeaconDevnetSetup::new(LANE, request).filter(|_| !beacon_nodes.is_empty());
        let mut nodes = request.execution_nodes();
        nodes.extend(beacon_nodes.into_iter().filter(|_| beacon.is_some()));
        nodes.retain(|node| !node.is_attached());
        let (comparison, scratch) = (request.comparison(), request.scratch.into());
        Ok(Self { comparison, nodes, beacon, scratch, steered: true })
    }

    /// One for each layer that has a node.
    fn for_workers(&self, _: usize, _: bool) -> Vec<Self> {
        let of = |layer| Self { nodes: self.nodes_of(layer).cloned().collect(), ..self.clone() };
        [Layer::Execution, Layer::Consensus].map(of).into_iter().filter(Self::has_work).collect()
    }

    fn start(self, worker: WorkerContext) -> Result<Self::Lane> {
        let layer = self.nodes.first().context("the faults lane has no node")?.layer;
        let file = worker.models.join(LANE).join(format!("{layer:?}.json").to_lowercase());
        let steering = Steering::with_learner(file)?;
        let (strategy, target) =
            (FaultsStrategy { layer, fork: self.comparison.fork }, FaultsTarget::new(&self));
        Ok(LiveLane::new(strategy, target, steering, RecoveryPolicy::Background, worker.tracker))
    }

    fn reproducer(&self) -> FaultsReproducer {
        LiveReproducer::new(self.clone())
    }

    fn seeds(&self, _: Vec<Case>, mut inputs: Vec<FaultCase>) -> Vec<FaultCase> {
        inputs.retain(|input| self.nodes_of(input.layer).next().is_some());
        inputs
    }

    fn case_of(input: &FaultCase) -> Option<Case> {
        (!input.case.blocks.is_empty()).then(|| input.case.clone())
    }

    fn details(reproducer: &FaultsReproducer) -> RunDetails {
        let timeline = reproducer.last_played().map(|input| json!(input.schedule.record));
        RunDetails { timeline, ..RunDetails::default() }
    }
}

impl LaneSetup for FaultsSetup {
    fn has_work(&self) -> bool {
        !self.nodes.is_empty()
    }

    /// The specification is among them if it judges a node.
    fn compared_clients(&self) -> Vec<&Client> {
        let spec = self.beacon.iter().map(|it| &it.spec);
        sealer_and(self.comparison.sealer(), self.nodes.iter().chain(spec))
    }

    fn versions(&self, _: &ClientSelection) -> BTreeMap<String, String> {
        let clients = self
            .compared_clients()
            .into_iter()
            .chain(self.beacon.iter().flat_map(|it| it.engines.values()));
        clients.map(|client| (client.name.clone(), client.version.clone())).collect()
    }

    fn summary(&self, counters: &Counters, _: f64) -> Vec<String> {
        let count = |name| counters.get(&["lanes", LANE, name]);
        let [cases, healed, settled, unchecked, summaries, corpus] =
            ["cases", "healed", "settled_without_nodes", "unchecked", "summaries", "corpus"]
                .map(count);
        let [steps, messages, reads, waypoints] =
            ["steps", "messages", "reads", "waypoints"].map(count);
        let listed = |name| {
            counters.children(&["lanes", LANE]).find(|it| it.0 == name).map(|it| list_counts(it.1))
        };
        let mut lines = vec![
            format!(
                "  {cases} fault cases, {healed} of them healed, {settled} settled without nodes and {unchecked} unchecked at the end; {summaries} summaries; corpus of {corpus}"
            ),
            format!("  {steps} steps: {}", listed("steps").unwrap_or_default()),
            format!("  checks: {}", listed("checks").unwrap_or("none".into())),
            format!(
                "  {messages} messages relayed, {reads} reads of the list, {waypoints} waypoints reached"
            ),
        ];
        for node in self.nodes_of(Layer::Execution).filter(|node| !node.for_faults().is_durable()) {
            lines.push(format!(
                "  {} is not durable, so it may lose anything in a restart",
                node.name
            ));
        }
        lines
    }

    fn add_to_json(&self, _: &Counters, report: &mut Value) {
        for node in &self.nodes {
            report["clients"][&node.name]["durable"] = node.for_faults().is_durable().into();
        }
    }
}
