//! How a campaign ended, for people and as JSON.

use super::plan::Plan;
use super::triage_summary;
use crate::lanes;
use crate::selection::{unmatched, unmatched_line};
use crate::unchecked::{self, Unchecked};
use dissent_engine::supervisor::{Found, Summary};
use dissent_oracle::{Check, Counts};
use dissent_registration::list_counts;
use dissent_util::Counters;
use itertools::Itertools;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fmt::Display;

/// With the counters that are always in the JSON.
fn complete(plan: &Plan, summary: &Summary) -> Counters {
    let mut counters = summary.counters.clone();
    for (lane, _) in &plan.setups {
        lane.info.counters.iter().for_each(|name| counters.add(&["lanes", lane.name, name], 0));
    }
    for client in plan.selection.everyone() {
        counters.add(&["clients", &client.name, "cases"], 0);
    }
    counters
}

pub(super) fn json(plan: &Plan, summary: &Summary, unchecked: &[Unchecked]) -> Value {
    let counters = complete(plan, summary);
    let group = |name| counters.children(&[name]).collect::<BTreeMap<_, _>>();
    let listed =
        |flaky| summary.findings.iter().filter(|it| it.flaky == flaky).map(finding).collect_vec();
    let mut report = json!({
        "seed": plan.seed,
        "fork": plan.fork,
        "experimental": plan.fork.is_experimental(),
        "sealer": plan.selection.sealer.name,
        "elapsed_s": summary.elapsed.as_secs_f64(),
        "instrumented": dissent_adapter::coverage::len() > 0,
        "lanes": group("lanes"),
        "clients": group("clients"),
        "machines": group("machines"),
        "forgeries": group("forgeries"),
        "known_deviations": summary.results.known_deviations(),
    "unmatched_baseline_ids": unmatched(&plan.selection, &summary.results),
    "unchecked": unchecked,
        "findings": listed(false),
        "flaky": listed(true),
        "error": summary.error.as_ref().map(|error| format!("{error:#}")),
        "interrupted": summary.interrupted.is_some(),
    });
    triage_summary::add_to_json(&mut report, &summary.triage);
    for client in plan.selection.everyone() {
        let entry = &mut report["clients"][&client.name];
        let own = summary.results.clients.get(&client.name).cloned().unwrap_or_default();
        entry["version"] = json!(client.version);
        entry["results"] = json!(own.inputs);
        entry["checks"] = json!(own.checks);
        if let Some(why) = plan.why_left_out(client) {
            entry["skipped"] = json!(why);
        }
    }
    plan.setups.iter().for_each(|(_, setup)| setup.add_to_json(&counters, &mut report));
    report
}

fn finding(found: &Found) -> Value {
    let mismatch = &found.finding.mismatch;
    json!({
        "id": found.finding.id,
        "kind": mismatch.kind,
        "lane": mismatch.lane,
        "dissenters": found.finding.dissenters,
        "cause": mismatch.cause.text,
    "code": mismatch.cause.key(),
        "frequency": found.frequency,
        "first_seen_s": found.first_seen_s,
        "path": found.path.display().to_string(),
    })
}

pub(super) fn text(plan: &Plan, summary: &Summary, unchecked: &[Unchecked]) -> String {
    let (counters, seconds) = (complete(plan, summary), summary.elapsed.as_secs_f64());
    let mut lines = vec![format!("Ran {} for {seconds:.1}s with seed {}", plan.fork, plan.seed)];
    for (lane, setup) in &plan.setups {
        lines.push(format!("{} lane", lane.name));
        lines.extend(setup.summary(&counters, seconds));
    }
    lines.push("clients".into());
    for client in plan.selection.everyone() {
        let skipped = plan.why_left_out(client).map(|why| format!("skipped: {why}"));
        let work = skipped.unwrap_or_else(|| client_line(&counters, &client.name));
        lines.push(format!("  {} {}: {work}", client.name, client.version));
        let own = summary.results.clients.get(&client.name);
        lines.extend(own.iter().flat_map(|own| &own.checks).map(check_line));
    }
    lines.extend(section("other machines", counters.children(&["machines"]).map(machine_line)));
    let known = summary.results.known_deviations().into_iter();
    let known = known.map(|(name, count)| format!("{name}, seen {count} times"));
    lines.extend(section("known deviations", known));
    lines.extend(triage_summary::lines(&summary.triage));
    for (flaky, title) in [(true, "flaky: timeouts that did not repeat"), (false, "findings")] {
        let listed = summary.findings.iter().filter(|found| found.flaky == flaky).map(|it| {
            format!("{}{}\n    {}", it.finding, triage_summary::frequency(it), it.path.display())
        });
        lines.extend(section(title, listed));
    }
    lines.extend(unmatched_line(&unmatched(&plan.selection, &summary.results)));
    lines.extend(section("not checked", unchecked.iter()));
    let is_complete =
        unchecked.is_empty() && summary.error.is_none() && summary.interrupted.is_none();
    if is_complete && summary.findings.iter().all(|found| found.flaky) {
        lines.push("No findings.".into());
    }
    lines.extend(summary.interrupted.map(|signal| format!("It was {signal}.")));
    lines.join("\n")
}

/// Nothing, if it has no items.
fn section(title: &str, items: impl Iterator<Item = impl Display>) -> Option<String> {
    let items = items.map(|item| format!("\n  {item}")).join("");
    (!items.is_empty()).then(|| format!("{title}{items}"))
}

fn check_line((check, counts): (&Check, &Counts)) -> String {
    let mut parts = vec![format!("{} passed", counts.passed)];
    parts.extend((counts.failed > 0).then(|| format!("{} failed", counts.failed)));
    parts.extend((counts.known > 0).then(|| format!("{} known deviations", counts.known)));
    parts.extend((!counts.inconclusive.is_empty()).then(|| unchecked::inconclusive(counts)));
    format!("    {check}: {}", parts.join("; "))
}

fn machine_line((name, machine): (&str, &Counters)) -> String {
    let [entries, findings, unusable, lost] =
        ["entries", "findings", "unusable", "lost"].map(|name| machine.get(&[name]));
    let end = if lost > 0 { "; it fell silent" } else { "" };
    format!(
        "{name} sent {entries} corpus entries, {findings} findings and {unusable} that are of no use here{end}"
    )
}

fn client_line(counters: &Counters, client: &str) -> String {
    let count = |name| counters.get(&["clients", client, name]);
    let mut line = format!("{} cases", count("cases"));
    let extras =
        lanes::all().flat_map(|lane| lane.info.client_counters).filter(|it| count(it.0) > 0);
    line.extend(extras.map(|(name, label)| format!(", {} {label}", count(name))));
    let groups = counters.children(&["clients", client]).filter_map(|(name, group)| match name {
        "verdicts" => Some(format!("\n    verdicts on chains: {}", list_counts(group))),
        "answers" => Some(format!("\n    answers compared: {}", list_counts(group))),
        _ => None,
    });
    line + &groups.collect::<String>()
}
