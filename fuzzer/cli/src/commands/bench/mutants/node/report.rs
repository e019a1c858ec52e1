//! The verdicts on a node's mutants, one by one and by package.

use super::super::build::MutantBuild;
use super::results::{NodeResults, Verdict};
use dissent_chain::Fork;
use dissent_util::{printable, table};
use itertools::Itertools;
use serde_json::{Value, json};

/// In the order of [`column`].
const COLUMNS: [&str; 4] = ["found", "reached", "never reached", "never run"];

fn column(verdict: &Verdict) -> usize {
    match verdict {
        Verdict::Found { .. } => 0,
        Verdict::Reached => 1,
        Verdict::NeverReached => 2,
        Verdict::NeverRun => 3,
    }
}

fn rows<'a>(build: &'a MutantBuild, results: &NodeResults) -> Vec<(&'a str, [usize; 4])> {
    let packages = build.mutants.iter().map(|mutant| mutant.package.as_str()).sorted().dedup();
    let row = |package: Option<&'a str>| {
        let mut counts = [0; COLUMNS.len()];
        let all = build.mutants.iter().zip(&results.verdicts);
        all.filter(|(mutant, _)| package.is_none_or(|it| it == mutant.package))
            .for_each(|(_, verdict)| counts[column(verdict)] += 1);
        (package.unwrap_or("all"), counts)
    };
    packages.map(Some).chain([None]).map(row).collect()
}

pub(super) fn json(build: &MutantBuild, fork: Fork, results: &NodeResults) -> Value {
    let mutants = build.mutants.iter().zip(&results.verdicts).map(|(mutant, verdict)| {
        let mut listed = json!(mutant);
        listed["verdicts"] = json!([verdict]);
        listed
    });
    let packages = rows(build, results).into_iter().map(|(package, counts)| {
        let mut row = json!({ "package": package, "mutants": counts.iter().sum::<usize>() });
        COLUMNS.iter().zip(counts).for_each(|(name, it)| row[name.replace(' ', "_")] = it.into());
        row
    });
    json!({
        "client": build.client.name,
        "version": build.client.version,
        "fork": fork,
        "packages": packages.collect_vec(),
        "mutants": mutants.collect_vec(),
    })
}

pub(super) fn text(build: &MutantBuild, fork: Fork, results: &NodeResults) -> String {
    let all = build.mutants.iter().zip(&results.verdicts);
    let survivors = all.filter(|(_, verdict)| !matches!(verdict, Verdict::Found { .. }));
    let survivors = survivors.sorted_by_key(|(it, _)| (&it.file, it.line)).map(|(it, verdict)| {
        format!("  {}:{}\t{}\t{}", it.file, it.line, COLUMNS[column(verdict)], it.change)
    });
    let counts = rows(build, results).into_iter().map(|(package, counts)| {
        format!("  {package}\t{}\t{}", counts.iter().sum::<usize>(), counts.iter().join("\t"))
    });
    let (client, head) = (&build.client, format!("  package\tmutants\t{}", COLUMNS.join("\t")));
    let title = format!(
        "\n{} mutants in the node of {} {}, at {fork}",
        build.mutants.len(),
        client.name,
        client.version
    );
    let lines = [
        vec!["Not found by dissent:".into()],
        table(survivors),
        vec![title],
        table([head].into_iter().chain(counts)),
    ];
    printable(&lines.concat().join("\n"))
}
