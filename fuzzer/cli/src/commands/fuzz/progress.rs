//! A campaign's progress, on standard error: one line that is redrawn on a terminal, and a line now
//! and then elsewhere.

use super::Plan;
use crate::printable;
use dissent_devnet::Client;
use dissent_engine::supervisor::Summary;
use std::collections::BTreeSet;
use std::io::{IsTerminal, stderr};
use std::time::Duration;

/// Back to the start of the line, and clear it.
const REDRAW: &str = "\r\x1b[K";

pub(super) struct Progress {
    terminal: bool,
    shown: Duration,
    announced: BTreeSet<String>,
}

impl Progress {
    pub(super) fn begin(plan: &Plan) -> Self {
        let names = |clients: &[Client]| {
            clients.iter().map(|client| client.name.as_str()).collect::<Vec<_>>().join(", ")
        };
        let length = plan
            .time()
            .map(|time| format!(" for {}", humantime::format_duration(time)))
            .unwrap_or_default();
        eprintln!(
            "Fuzzing {}{length} with seed {}, into {}",
            plan.fork,
            plan.seed,
            plan.out.0.display()
        );
        plan.evm.iter().for_each(|setup| eprintln!("  evm lane: {}", names(&setup.clients)));
        plan.devp2p.iter().for_each(|setup| eprintln!("  devp2p lane: {}", names(&setup.nodes)));
        if let Some(setup) = &plan.beacon {
            eprintln!("  beacon lane: {}", names(&setup.subjects().cloned().collect::<Vec<_>>()));
        }
        plan.faults
            .iter()
            .for_each(|setup| eprintln!("  faults lane: {}", names(&setup.lane.nodes)));
        plan.left_out().iter().for_each(|(client, why)| eprintln!("  skipping {client}: {why}"));
        if plan.fork.is_experimental() {
            eprintln!(
                "  {} is experimental: clients that follow different drafts of it will differ.",
                plan.fork
            );
        }
        if dissent_adapter::coverage::len() == 0 {
            eprintln!(
                "  This build has no edge counters, so only semantic feedback guides the evm lane. Build from a checkout to get them."
            );
        }
        Self { terminal: stderr().is_terminal(), shown: Duration::ZERO, announced: BTreeSet::new() }
    }

    pub(super) fn show(&mut self, summary: &Summary) {
        for found in summary.findings.iter().filter(|found| found.settled && !found.flaky) {
            if self.announced.insert(found.finding.id.clone()) {
                self.end();
                eprintln!("Found {}", printable(&found.finding.to_string()));
            }
        }
        let interval = Duration::from_millis(if self.terminal { 250 } else { 10_000 });
        if summary.elapsed < self.shown + interval {
            return;
        }
        self.shown = summary.elapsed;
        let seconds = summary.elapsed.as_secs_f64();
        let lanes = summary.tally.children(&["lanes"]).map(|(name, lane)| {
            let cases = lane.get(&["cases"]);
            format!(
                " | {name} {cases} ({:.0}/s) corpus {}",
                cases as f64 / seconds,
                lane.get(&["corpus"])
            )
        });
        let line = format!(
            "{seconds:.0}s{} | findings {}",
            lanes.collect::<String>(),
            self.announced.len()
        );
        if self.terminal { eprint!("{REDRAW}{line}") } else { eprintln!("{line}") }
    }

    pub(super) fn end(&self) {
        if self.terminal {
            eprint!("{REDRAW}");
        }
    }
}
