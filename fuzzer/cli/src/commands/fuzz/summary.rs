//! How a campaign ended, for people and as JSON.

use super::{Plan, accounts, beacon_summary, faults_summary};
use crate::roster::unmatched_line;
use crate::unchecked;
use dissent_engine::supervisor::{Found, Summary};
use dissent_oracle::{Counts, Results, Tally};
use serde_json::{Value, json};

/// The counters that are always in the JSON, also when they are zero.
const EVM_COUNTERS: [&str; 4] = ["cases", "transactions", "valid_transactions", "corpus"];
const DEVP2P_COUNTERS: [&str; 7] =
    ["cases", "transactions", "blocks_served", "forged", "states", "transitions", "corpus"];

fn complete(plan: &Plan, summary: &Summary) -> Tally {
    let mut tally = summary.tally.clone();
    plan.evm
        .iter()
        .flat_map(|_| EVM_COUNTERS)
        .for_each(|name| tally.add(&["lanes", dissent_evm::LANE, name], 0));
    plan.devp2p
        .iter()
        .flat_map(|_| DEVP2P_COUNTERS)
        .for_each(|name| tally.add(&["lanes", dissent_devp2p::LANE, name], 0));
    for name in
        plan.beacon.iter().flat_map(|_| DEVP2P_COUNTERS.into_iter().chain(beacon_summary::COUNTERS))
    {
        tally.add(&["lanes", dissent_beacon::LANE, name], 0);
    }
    for name in plan.faults.iter().flat_map(|_| faults_summary::COUNTERS) {
        tally.add(&["lanes", dissent_faults::LANE, name], 0);
    }
    for (name, _) in plan.devp2p.iter().flat_map(|_| dissent_devp2p::forgeries::all(plan.fork)) {
        tally.add(&["forgeries", name, "sent"], 0);
    }
    plan.roster.everyone().for_each(|client| tally.add(&["clients", &client.name, "cases"], 0));
    tally
}

fn valid_share(tally: &Tally) -> f64 {
    let count = |name| tally.get(&["lanes", dissent_evm::LANE, name]) as f64;
    count("valid_transactions") / count("transactions").max(1.0)
}

pub(super) fn json(plan: &Plan, summary: &Summary) -> Value {
    let tally = complete(plan, summary);
    let group = |name| {
        Value::Object(
            tally.children(&[name]).map(|(key, child)| (key.into(), json!(child))).collect(),
        )
    };
    let listed = |flaky| {
        summary
            .findings
            .iter()
            .filter(|found| found.flaky == flaky)
            .map(finding)
            .collect::<Vec<_>>()
    };
    let mut report = json!({
        "seed": plan.seed,
        "fork": plan.fork,
        "experimental": plan.fork.is_experimental(),
        "sealer": plan.roster.sealer.name,
        "elapsed_s": summary.elapsed.as_secs_f64(),
        "instrumented": dissent_adapter::coverage::len() > 0,
        "lanes": group("lanes"),
        "clients": group("clients"),
        "machines": group("machines"),
        "forgeries": group("forgeries"),
        "known_deviations": summary.results.known_deviations(),
    "unmatched_baseline_ids": plan.roster.unmatched(&summary.results),
    "unchecked": plan.unchecked(summary),
        "findings": listed(false),
        "flaky": listed(true),
        "error": summary.error.as_ref().map(|error| format!("{error:#}")),
        "interrupted": summary.interrupted.is_some(),
    });
    accounts::add_to_json(&mut report, &summary.accounts);
    for client in plan.roster.everyone() {
        report["clients"][&client.name]["version"] = json!(client.version);
        let own = summary.results.clients.get(&client.name).cloned().unwrap_or_default();
        report["clients"][&client.name]["results"] = json!(own.inputs);
        report["clients"][&client.name]["checks"] = json!(own.checks);
    }
    if let Some(setup) = &plan.beacon {
        report[dissent_beacon::MESSAGES] = group(dissent_beacon::MESSAGES);
        report["lanes"][dissent_beacon::LANE]["engine"] = json!(beacon_summary::engine(setup));
    }
    for node in plan.faults.iter().flat_map(|setup| &setup.lane.nodes) {
        report["clients"][&node.name]["durable"] = json!(node.for_faults().is_durable());
    }
    for (name, why) in plan.left_out() {
        report["clients"][name]["skipped"] = json!(why);
    }
    for (name, duty) in plan.devp2p.iter().flat_map(|_| dissent_devp2p::forgeries::all(plan.fork)) {
        report["forgeries"][name]["correct_node"] = json!(duty);
    }
    if plan.evm.is_some() {
        report["lanes"][dissent_evm::LANE]["valid_share"] = json!(valid_share(&tally));
    }
    report
}

fn finding(found: &Found) -> Value {
    let dispute = &found.finding.dispute;
    json!({
        "id": found.finding.id,
        "kind": dispute.kind,
        "lane": dispute.lane,
        "dissenters": found.finding.dissenters,
        "cause": dispute.cause.text,
    "code": dispute.cause.key(),
        "frequency": found.frequency,
        "first_seen_s": found.first_seen_s,
        "path": found.path.display().to_string(),
    })
}

pub(super) fn text(plan: &Plan, summary: &Summary) -> String {
    let (tally, seconds) = (complete(plan, summary), summary.elapsed.as_secs_f64());
    let mut lines = vec![format!("Ran {} for {seconds:.1}s with seed {}", plan.fork, plan.seed)];
    lines.extend(plan.evm.iter().flat_map(|_| evm_lines(&tally, seconds)));
    lines.extend(plan.devp2p.iter().flat_map(|_| devp2p_lines(&tally, seconds)));
    lines.extend(plan.devp2p.iter().flat_map(|_| forgery_lines(&tally, plan.fork)));
    lines
        .extend(plan.beacon.iter().flat_map(|setup| beacon_summary::lines(setup, &tally, seconds)));
    lines.extend(plan.faults.iter().flat_map(|setup| faults_summary::lines(setup, &tally)));
    lines.push("clients".into());
    let left_out = plan.left_out();
    for client in plan.roster.everyone() {
        let skipped = left_out
            .iter()
            .find(|(name, _)| *name == client.name)
            .map(|(_, why)| format!("skipped: {why}"));
        lines.push(format!(
            "  {} {}: {}",
            client.name,
            client.version,
            skipped.unwrap_or_else(|| client_line(&tally, &client.name))
        ));
        lines.extend(check_lines(&summary.results, &client.name));
    }
    lines.extend(machine_lines(&tally));
    let known: Vec<_> = summary
        .results
        .known_deviations()
        .iter()
        .map(|(name, count)| format!("  {name}, seen {count} times"))
        .collect();
    lines.extend((!known.is_empty()).then(|| "known deviations".into()).into_iter().chain(known));
    lines.extend(accounts::lines(&summary.accounts));
    for (flaky, title) in [(true, "flaky: timeouts that did not repeat"), (false, "findings")] {
        let listed = summary.findings.iter().filter(|found| found.flaky == flaky);
        let listed: Vec<_> = listed
            .map(|found| {
                format!(
                    "  {}{}\n    {}",
                    found.finding,
                    accounts::frequency(found),
                    found.path.display()
                )
            })
            .collect();
        lines.extend((!listed.is_empty()).then(|| title.into()).into_iter().chain(listed));
    }
    lines.extend(unmatched_line(&plan.roster.unmatched(&summary.results)));
    let unchecked: Vec<_> = plan.unchecked(summary).iter().map(|it| format!("  {it}")).collect();
    let is_complete =
        unchecked.is_empty() && summary.error.is_none() && summary.interrupted.is_none();
    lines
        .extend((!unchecked.is_empty()).then(|| "not checked".into()).into_iter().chain(unchecked));
    if is_complete && summary.findings.iter().all(|found| found.flaky) {
        lines.push("No findings.".into());
    }
    lines.extend(summary.interrupted.map(|signal| format!("It was {signal}.")));
    lines.join("\n")
}

fn check_lines(results: &Results, client: &str) -> Vec<String> {
    let line = |(check, counts): (_, &Counts)| {
        let others = [(counts.failed, "failed"), (counts.known, "known deviations")];
        let others = others
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, word)| format!("{count} {word}"));
        let left = (!counts.inconclusive.is_empty()).then(|| unchecked::inconclusive(counts));
        let parts: Vec<_> =
            [format!("{} passed", counts.passed)].into_iter().chain(others).chain(left).collect();
        format!("    {check}: {}", parts.join("; "))
    };
    results.clients.get(client).iter().flat_map(|own| &own.checks).map(line).collect()
}

fn machine_lines(tally: &Tally) -> Vec<String> {
    let line = |(name, machine): (&str, &Tally)| {
        let [entries, findings, unusable, lost] =
            ["entries", "findings", "unusable", "lost"].map(|name| machine.get(&[name]));
        let end = if lost > 0 { "; it fell silent" } else { "" };
        format!(
            "  {name} sent {entries} corpus entries, {findings} findings and {unusable} that are of no use here{end}"
        )
    };
    let machines: Vec<_> = tally.children(&["machines"]).map(line).collect();
    let lost = tally.get(&["lanes", dissent_evm::LANE, "lost_workers"]);
    let lost = (lost > 0).then(|| format!("workers lost on the way: {lost}"));
    let title = (!machines.is_empty()).then(|| "other machines".into());
    title.into_iter().chain(machines).chain(lost).collect()
}

fn evm_lines(tally: &Tally, seconds: f64) -> [String; 3] {
    let count = |name| tally.get(&["lanes", dissent_evm::LANE, name]);
    let (rate, valid) = (count("cases") as f64 / seconds, 100.0 * valid_share(tally));
    [
        "evm lane".into(),
        format!(
            "  {} cases ({rate:.0}/s), {} of them also imported; corpus of {}",
            count("cases"),
            count("imported"),
            count("corpus")
        ),
        format!("  {} transactions, {valid:.1}% valid", count("transactions")),
    ]
}

fn devp2p_lines(tally: &Tally, seconds: f64) -> [String; 5] {
    let count = |name| tally.get(&["lanes", dissent_devp2p::LANE, name]);
    let (rate, valid) = (count("cases") as f64 / seconds, count("blocks_served") - count("forged"));
    [
        "devp2p lane".into(),
        format!(
            "  {} scripts ({rate:.1}/s), {} of them of valid chains ({:.1}/s), with {} transactions; corpus of {}",
            count("cases"),
            count("valid_scripts"),
            count("valid_scripts") as f64 / seconds,
            count("transactions"),
            count("corpus")
        ),
        format!(
            "  {} blocks served: {valid} valid and {} forged",
            count("blocks_served"),
            count("forged")
        ),
        format!(
            "  {} transactions gossiped; {} blocks built from {} of them",
            count("gossiped"),
            count("blocks_built"),
            count("built_transactions")
        ),
        format!(
            "  {} messages sent; models of {} states, {} transitions and {} sequences",
            count("messages"),
            count("states"),
            count("transitions"),
            count("sequences")
        ),
    ]
}

fn forgery_lines(tally: &Tally, fork: dissent_chain::Fork) -> impl Iterator<Item = String> {
    let line = |(name, _)| {
        let of_node = |(node, answers)| format!("  {node}: {}", counts(answers));
        let answers: String =
            tally.children(&["forgeries", name, "answers"]).map(of_node).collect();
        format!("  {name:<24}{:>6}{answers}", tally.get(&["forgeries", name, "sent"]))
    };
    ["forgeries, how often each was sent, and the answers".into()]
        .into_iter()
        .chain(dissent_devp2p::forgeries::all(fork).map(line))
}

/// As in "3 invalid, 1 took twin".
pub(super) fn counts(group: &Tally) -> String {
    let counts = group
        .children(&[])
        .map(|(name, count)| format!("{} {}", count.get(&[]), name.replace('_', " ")));
    counts.collect::<Vec<_>>().join(", ")
}

fn client_line(tally: &Tally, client: &str) -> String {
    let count = |name| tally.get(&["clients", client, name]);
    let mut line = format!("{} cases", count("cases"));
    let extras = [
        ("imports", "imports"),
        ("backlog", "still queued"),
        ("dropped", "dropped from its queue"),
        ("chains_synced", "chains synced"),
        ("stalls", "stalled syncs"),
        ("recoveries", "recoveries from them"),
        ("snap_syncs", "that turned to snap sync instead, left unchecked"),
        ("deep_reorgs", "that needed too deep a reorg, left unchecked"),
        ("undecided_scripts", "scripts left undecided"),
        ("builds_refused", "builds refused"),
        ("restarts", "restarts"),
        ("undecided_drills", "turns to snap sync, left undecided"),
        ("unclean_stops", "stops that were not clean"),
        ("clocks_not_moved", "skews that its clock did not follow"),
        ("second_looks", "heads that had to be set again"),
    ];
    line.extend(
        extras
            .iter()
            .filter(|(name, _)| count(name) > 0)
            .map(|(name, label)| format!(", {} {label}", count(name))),
    );
    let groups = tally.children(&["clients", client]).filter_map(|(name, group)| match name {
        "verdicts" => Some(format!("\n    verdicts on chains: {}", counts(group))),
        "answers" => Some(format!("\n    answers compared: {}", counts(group))),
        _ => None,
    });
    line + &groups.collect::<String>()
}
