//! The verdicts of all suites side by side. The first suite is dissent's campaign.

use super::build::{CodeBlock, MutantBuild};
use super::results::{SuiteResults, Verdict};
use dissent_chain::Fork;
use dissent_util::{printable, table};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

const ALL: &str = "all";

pub(super) struct MutantsReport<'a> {
    build: &'a MutantBuild,
    fork: Fork,
    suites: Vec<SuiteResults>,
}

/// One suite's mutants in one package.
#[derive(Serialize)]
struct PackageRow<'a> {
    package: &'a str,
    mutants: usize,
    found: usize,
    reached: usize,
    never_reached: usize,
    /// Against dissent's campaign.
    found_only_here: usize,
    found_only_by_dissent: usize,
    /// Of the mutants that either finds.
    dissent_share: Option<f64>,
    statements: usize,
    /// Of those statements, the share that dissent's corpus reaches too.
    dissent_statement_share: Option<f64>,
}

fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.1}%", 100.0 * share))
}

impl<'a> MutantsReport<'a> {
    pub(super) fn new(build: &'a MutantBuild, fork: Fork, suites: Vec<SuiteResults>) -> Self {
        Self { build, fork, suites }
    }

    fn rows(&self, suite: &SuiteResults) -> Vec<PackageRow<'a>> {
        let packages =
            self.build.mutants.iter().map(|mutant| mutant.package.as_str()).sorted().dedup();
        packages.chain([ALL]).map(|package| self.row(suite, package)).collect()
    }

    fn row(&self, suite: &SuiteResults, package: &'a str) -> PackageRow<'a> {
        let dissent = &self.suites[0];
        let mutants =
            self.build.mutants.iter().positions(|it| package == ALL || it.package == package);
        let pairs = mutants
            .map(|mutant| (suite.verdicts[mutant], dissent.verdicts[mutant].is_found()))
            .collect_vec();
        let count = |wanted: &dyn Fn(Verdict, bool) -> bool| {
            pairs.iter().filter(|&&(own, other)| wanted(own, other)).count()
        };
        let is_in = |block: &CodeBlock| {
            let folder = block.file.rsplit_once('/').map_or("", |(folder, _)| folder);
            package == ALL
                || folder == package
                || folder.starts_with("consensus/") && package == "consensus"
        };
        let covered = self
            .build
            .blocks
            .iter()
            .enumerate()
            .filter(|&(nth, block)| suite.covered[nth] && is_in(block));
        let statements = covered.clone().map(|(_, block)| block.statements).sum();
        let in_corpus = covered
            .filter(|&(nth, _)| dissent.covered[nth])
            .map(|(_, block)| block.statements)
            .sum();
        PackageRow {
            package,
            mutants: pairs.len(),
            found: count(&|own, _| own.is_found()),
            reached: count(&|own, _| own == Verdict::Reached),
            never_reached: count(&|own, _| own == Verdict::NeverReached),
            found_only_here: count(&|own, other| own.is_found() && !other),
            found_only_by_dissent: count(&|own, other| !own.is_found() && other),
            dissent_share: share(
                count(&|_, other| other),
                count(&|own, other| own.is_found() || other),
            ),
            statements,
            dissent_statement_share: share(in_corpus, statements),
        }
    }

    /// How many a campaign had found after 1, 2, 4 seconds and so on.
    fn over_time(suite: &SuiteResults) -> Vec<(f64, usize)> {
        let Some((_, limit)) = suite.campaign else { return Vec::new() };
        let found_by = |time: f64| {
            let is_in_time = |it: &&Verdict| matches!(it, Verdict::Found { seconds: Some(at), .. } if *at <= time);
            (time, suite.verdicts.iter().filter(is_in_time).count())
        };
        (0..)
            .map(|power| 2_f64.powi(power))
            .take_while(|&time| time < limit)
            .chain([limit])
            .map(found_by)
            .collect()
    }

    pub(super) fn json(&self) -> Value {
        let suite = |suite: &SuiteResults| {
            let missed = self
                .build
                .blocks
                .iter()
                .enumerate()
                .filter(|&(nth, _)| suite.covered[nth] && !self.suites[0].covered[nth]);
            json!({
                "name": suite.name,
                "cases": suite.cases,
                "skipped": suite.skipped,
                "failing": suite.failing,
                "found": suite.found(),
                "found_after_seconds": Self::over_time(suite),
                "packages": self.rows(suite),
                "lines_not_in_corpus": missed.map(|(_, block)| format!("{}:{}", block.file, block.line)).collect_vec(),
            })
        };
        let mutant = |(nth, mutant)| {
            let mut listed = json!(mutant);
            listed["verdicts"] = json!(
                self.suites.iter().map(|suite| suite.verdicts[nth]).collect::<Vec<Verdict>>()
            );
            listed
        };
        json!({
            "client": self.build.client.name,
            "version": self.build.client.version,
            "fork": self.fork,
            "suites": self.suites.iter().map(suite).collect_vec(),
            "mutants": self.build.mutants.iter().enumerate().map(mutant).collect_vec(),
        })
    }

    pub(super) fn text(&self) -> String {
        let (client, mut lines) = (&self.build.client, self.survivors());
        lines.push(format!(
            "\n{} mutants in {} {}, at {}",
            self.build.mutants.len(),
            client.name,
            client.version,
            self.fork
        ));
        for (nth, suite) in self.suites.iter().enumerate() {
            let SuiteResults { name, cases, skipped, failing, .. } = suite;
            lines.push(format!("\n{name}: {cases} cases; {skipped} skipped, and {failing} left out that fail with no mutant on"));
            lines.extend(self.table(suite, nth > 0));
            let times = Self::over_time(suite)
                .iter()
                .map(|(time, found)| format!("{found} in {time} s"))
                .join(", ");
            lines.extend((!times.is_empty()).then(|| format!("  found {times}")));
        }
        printable(&lines.join("\n"))
    }

    fn table(&self, suite: &SuiteResults, is_compared: bool) -> Vec<String> {
        let mut head = "  package\tmutants\tfound\treached, not noticed\tnever reached".to_owned();
        head.extend(
            is_compared
                .then_some("\tonly here\tonly dissent\tdissent's share of both\tof its statements"),
        );
        let row = |it: &PackageRow| {
            let own = format!(
                "  {}\t{}\t{}\t{}\t{}",
                it.package, it.mutants, it.found, it.reached, it.never_reached
            );
            let shares = [it.dissent_share, it.dissent_statement_share].map(percent).join("\t");
            if is_compared {
                format!("{own}\t{}\t{}\t{shares}", it.found_only_here, it.found_only_by_dissent)
            } else {
                own
            }
        };
        table([head].into_iter().chain(self.rows(suite).iter().map(row)))
    }

    fn survivors(&self) -> Vec<String> {
        let mutants = self
            .build
            .mutants
            .iter()
            .enumerate()
            .filter(|&(nth, _)| !self.suites[0].verdicts[nth].is_found());
        let rows = mutants.sorted_by_key(|(_, it)| (&it.file, it.line)).map(|(nth, mutant)| {
            let verdict = if self.suites[0].verdicts[nth] == Verdict::Reached {
                "reached"
            } else {
                "never reached"
            };
            let finders = self.suites.iter().filter(|suite| suite.verdicts[nth].is_found());
            let finders = finders.map(|suite| format!("; found by {}", suite.name)).join("");
            format!("  {}:{}\t{verdict}\t{}{finders}", mutant.file, mutant.line, mutant.change)
        });
        ["Not found by dissent:".into()].into_iter().chain(table(rows)).collect()
    }
}
