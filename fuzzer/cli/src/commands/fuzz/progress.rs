//! A campaign's progress, on standard error: tables that are redrawn on a terminal, and a line now
//! and then elsewhere.

use super::Plan;
use crate::runs::Standing;
use dissent_engine::supervisor::{Hearing, Summary};
use dissent_oracle::Status;
use indicatif::HumanCount;
use std::collections::BTreeSet;

pub(super) struct Progress<'a> {
    plan: &'a Plan,
    status: Status,
    announced: BTreeSet<String>,
}

impl<'a> Progress<'a> {
    pub(super) fn begin(plan: &'a Plan) -> Self {
        let status = Status::default();
        let length = plan.time().map(|time| format!(" for {}", humantime::format_duration(time)));
        let (Plan { fork, seed, .. }, out) = (plan, plan.out.0.display());
        status.say(&format!(
            "Fuzzing {fork}{} with seed {seed}, into {out}",
            length.unwrap_or_default()
        ));
        for (lane, clients) in plan.lanes() {
            status.say(&format!("  {lane} lane: {}", clients.join(", ")));
        }
        for (client, why) in plan.left_out() {
            status.say(&format!("  skipping {client}: {why}"));
        }
        if fork.is_experimental() {
            status.say(&format!(
                "  {fork} is experimental: clients that follow different drafts of it will differ."
            ));
        }
        if dissent_adapter::coverage::len() == 0 {
            status.say(
                "  This build has no edge counters, so only semantic feedback guides the evm lane. Build from a checkout to get them.",
            );
        }
        Self { plan, status, announced: BTreeSet::new() }
    }

    pub(super) fn show(&mut self, summary: &Summary) {
        for found in summary.findings.iter().filter(|found| found.settled && !found.flaky) {
            if self.announced.insert(found.finding.id.clone()) {
                self.status.say(&format!("Found {}", found.finding));
            }
        }
        let text = if self.status.is_live() { self.tables(summary) } else { self.line(summary) };
        self.status.show(&text);
    }

    fn line(&self, summary: &Summary) -> String {
        let seconds = summary.elapsed.as_secs_f64();
        let lane = |(name, Standing { cases, corpus, .. })| {
            format!(" | {name} {cases} ({:.0}/s) corpus {corpus}", cases as f64 / seconds)
        };
        let lanes: String = Standing::of_each_lane(&summary.tally).into_iter().map(lane).collect();
        format!("{seconds:.0}s{lanes} | findings {}{}", self.announced.len(), hearing(summary))
    }

    fn tables(&self, summary: &Summary) -> String {
        let (tally, seconds) = (&summary.tally, summary.elapsed.as_secs_f64());
        let count = |count| HumanCount(count).to_string();
        let stage = match self.plan.time() {
            Some(time) if summary.elapsed >= time => "finishing".into(),
            Some(time) => format!("{:.0}% done", 100.0 * summary.elapsed.div_duration_f64(time)),
            None => "running".into(),
        };
        let mut lines = vec![format!("{stage}; Ctrl-C stops with a summary")];
        lines.push(row("LANE", ["CASES", "A SECOND", "CORPUS", "FEATURES"].map(String::from)));
        for (lane, Standing { cases, features, corpus }) in Standing::of_each_lane(tally) {
            let rate = format!("{:.1}", cases as f64 / seconds);
            lines.push(row(&lane, [count(cases), rate, count(corpus), count(features)]));
        }
        lines.push(row("CLIENT", ["CASES", "IMPORTS", "QUEUED", "SCRIPTS"].map(String::from)));
        for client in self.plan.roster.everyone() {
            let of_client = |counter| count(tally.get(&["clients", &client.name, counter]));
            lines
                .push(row(&client.name, ["cases", "imports", "backlog", "scripts"].map(of_client)));
        }
        let flaky = summary.findings.iter().filter(|found| found.flaky).count();
        lines.push(format!(
            "  findings {} | flaky {flaky}{}",
            self.announced.len(),
            hearing(summary)
        ));
        lines.join("\n")
    }
}

fn row(name: &str, cells: [String; 4]) -> String {
    format!("  {name:<26.26}{}", cells.map(|cell| format!("{cell:>12}")).concat())
}

fn hearing(summary: &Summary) -> String {
    match &summary.hearing {
        None => String::new(),
        Some(Hearing::Confirming(id)) => format!(" | confirming {id}"),
        Some(Hearing::Shrinking { id, tries }) => format!(" | shrinking {id}, try {tries}"),
    }
}
