//! Each run of the campaign, and what each client did in the last.

use super::markup::{note, table};
use crate::runs::RunRecord;
use indicatif::HumanCount;
use maud::{Markup, html};
use std::time::Duration;

/// A folder that CI keeps can have thousands.
const LISTED: usize = 10;

pub(super) fn section(runs: &[RunRecord]) -> Markup {
    let Some(last) = runs.last() else { return note("This folder has no record of a run.") };
    let listed = html! { @for run in runs.iter().rev().take(LISTED) { (row(run)) } };
    let clients = html! {
        @for (name, client) in &last.clients {
            tr {
                th scope="row" { (name) }
                td { (client.version) }
                td { (HumanCount(last.cases(name))) }
                @if let Some(why) = &client.skipped {
                    td.unsure { "Skipped: " (why) }
                } @else {
                    td { (client.lanes.iter().cloned().collect::<Vec<_>>().join(", ")) }
                }
            }
        }
    };
    html! {
        (table(["Started", "Length", "Fork", "Seed", "Cases", "Result"], listed))
        @if runs.len() > LISTED { (note(&format!("{} earlier runs are not listed.", runs.len() - LISTED))) }
        h3 { "Clients of the last run" }
        (table(["Client", "Version", "Cases", "Lanes"], clients))
    }
}

fn row(run: &RunRecord) -> Markup {
    let lane = |(name, lane): (&str, &dissent_util::Counters)| {
        format!("{} {name}", HumanCount(lane.get(&["cases"])))
    };
    html! {
        tr {
            td { (run.started) }
            td { (humantime::format_duration(Duration::from_secs(run.elapsed_s as u64))) }
            td { (run.fork) }
            td { (run.seed) }
            td { (run.counters.children(&["lanes"]).map(lane).collect::<Vec<_>>().join(", ")) }
            @match (&run.error, run.findings.len()) {
                (Some(error), _) => td.bad { "Stopped by an error" pre { (error) } },
                (None, count) if !run.ended => td.unsure { "Killed, or still running. Findings so far: " (count) },
                (None, 0) if run.interrupted => td.unsure { "Interrupted, with no finding so far" },
                (None, 0) if !run.unchecked.is_empty() => td.unsure { "Not every client was checked" @for client in &run.unchecked { br; small { (client) } } },
                (None, 0) => td.good { "No findings" },
                (None, count) => td.bad { "Findings: " (count) },
            }
        }
    }
}
