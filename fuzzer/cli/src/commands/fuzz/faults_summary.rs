//! The faults lane's part of a summary.

use super::summary::counts;
use crate::faults::FaultsSetup;
use dissent_devnet::Layer;
use dissent_faults::LANE;
use dissent_oracle::Tally;

pub(super) const COUNTERS: [&str; 6] =
    ["cases", "transactions", "healed", "summaries", "reads", "corpus"];

pub(super) fn lines(setup: &FaultsSetup, tally: &Tally) -> Vec<String> {
    let count = |name| tally.get(&["lanes", LANE, name]);
    let listed = |name| {
        tally
            .children(&["lanes", LANE])
            .find(|(key, _)| *key == name)
            .map(|(_, group)| counts(group))
    };
    let mut lines = vec![
        "faults lane".into(),
        format!(
            "  {} drills, {} of them healed, {} settled without nodes and {} unchecked at the end; {} summaries; corpus of {}",
            count("cases"),
            count("healed"),
            count("settled_without_nodes"),
            count("unchecked"),
            count("summaries"),
            count("corpus")
        ),
        format!("  {} steps: {}", count("steps"), listed("steps").unwrap_or_default()),
        format!("  checks: {}", listed("checks").unwrap_or("none".into())),
        format!(
            "  {} messages relayed, {} reads of the list, {} waypoints reached",
            count("messages"),
            count("reads"),
            count("waypoints")
        ),
    ];
    let forgetful = setup
        .lane
        .nodes
        .iter()
        .filter(|node| node.layer == Layer::Execution && !node.for_faults().is_durable());
    lines.extend(forgetful.map(|node| {
        format!("  {} is not durable, so it may lose anything in a restart", node.name)
    }));
    lines
}
