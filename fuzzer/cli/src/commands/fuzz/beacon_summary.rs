//! The beacon lane's part of a campaign's summary.

use super::summary::counts;
use dissent_beacon::{LANE, MESSAGES, Setup, kind};
use dissent_oracle::Tally;

/// Besides the devp2p lane's.
pub(super) const COUNTERS: [&str; 4] = ["chains", "chain_blocks", "verdicts", "no_verdict"];

/// The execution client beside the beacon nodes, if there are any.
pub(super) fn engine(Setup { engine, nodes, .. }: &Setup) -> Option<String> {
    (!nodes.is_empty()).then(|| format!("{} {}", engine.name, engine.version))
}

pub(super) fn lines(setup: &Setup, tally: &Tally, seconds: f64) -> Vec<String> {
    let count = |name| tally.get(&["lanes", LANE, name]);
    let mut lines = vec![
        "beacon lane".into(),
        format!("  {} scripts; corpus of {}", count("cases"), count("corpus")),
    ];
    if !setup.transitions.is_empty() {
        lines.push(format!(
            "  {} chains through the state transition, with {} blocks, {} of them invalid",
            count("chains"),
            count("chain_blocks"),
            count("invalid_chain_blocks")
        ));
    }
    let Some(engine) = engine(setup) else { return lines };
    lines.extend([
        format!(
            "  {} gossip verdicts ({:.1}/s), and {} messages without one",
            count("verdicts"),
            count("verdicts") as f64 / seconds,
            count("no_verdict")
        ),
        format!("  {} blocks served, whose payloads ran on {engine}", count("blocks_served")),
        format!(
            "  {} messages sent, {} of them forged; models of {} states and {} transitions",
            count("messages"),
            count("forged"),
            count("states"),
            count("transitions")
        ),
        "beacon messages by kind, how often each was sent, and the answers".into(),
    ]);
    let mut kinds = std::collections::BTreeMap::<_, Tally>::new();
    for (message, answers) in tally.children(&[MESSAGES]) {
        kinds.entry(kind(message)).or_default().merge(answers);
    }
    lines.extend(kinds.iter().map(|(kind, nodes)| {
        let answers: String = nodes
            .children(&[])
            .map(|(node, answers)| format!("  {node}: {}", counts(answers)))
            .collect();
        format!("  {kind:<24}{:>6}{answers}", nodes.get(&[]))
    }));
    lines
}
