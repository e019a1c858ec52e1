//! The benchmark's results, for people and as JSON.

use super::super::median;
use super::catalog::Bug;
use super::results::{Run, Variant};
use serde::Serialize;

/// One bug, under one variant.
#[derive(Serialize)]
pub(super) struct Row {
    id: String,
    release: String,
    fixed: String,
    fault: String,
    link: String,
    pub(super) variant: Variant,
    runs: usize,
    found: usize,
    /// Over the runs that found it, as are the sizes.
    median_s: Option<f64>,
    median_transactions: Option<f64>,
    median_code_bytes: Option<f64>,
    /// The most findings that one run gave for it.
    most_findings: usize,
    /// Why it has no runs.
    skipped: Option<String>,
}

impl Row {
    pub(super) fn new(
        release: &str,
        bug: &Bug,
        variant: Variant,
        runs: &[&Run],
        skipped: Option<String>,
    ) -> Self {
        let times: Vec<_> = runs.iter().filter_map(|run| run.bugs[&bug.id]).collect();
        let findings: Vec<Vec<_>> = runs
            .iter()
            .map(|run| {
                run.findings.iter().filter(|noted| noted.bug.as_ref() == Some(&bug.id)).collect()
            })
            .collect();
        Self {
            id: bug.id.clone(),
            release: release.into(),
            fixed: bug.fixed.clone(),
            fault: bug.fault.clone(),
            link: bug.link.clone(),
            variant,
            runs: runs.len(),
            found: times.len(),
            median_s: median(times),
            median_transactions: median(
                findings.iter().flatten().map(|noted| noted.transactions as f64),
            ),
            median_code_bytes: median(
                findings.iter().flatten().map(|noted| noted.code_bytes as f64),
            ),
            most_findings: findings.iter().map(Vec::len).max().unwrap_or(0),
            skipped,
        }
    }

    fn text(&self) -> String {
        if let Some(why) = &self.skipped {
            return format!("{:<38} skipped: {why}", self.id);
        }
        let shown = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.0}"));
        let [seconds, transactions, code] =
            [self.median_s, self.median_transactions, self.median_code_bytes].map(shown);
        line([
            &self.id,
            &format!("{} of {}", self.found, self.runs),
            &seconds,
            &transactions,
            &code,
            &self.most_findings.to_string(),
        ])
    }
}

fn line([id, found, seconds, transactions, code, findings]: [&str; 6]) -> String {
    format!("{id:<38} {found:>7} {seconds:>8} {transactions:>5} {code:>6} {findings:>9}")
}

pub(super) fn text(rows: &[Row]) -> String {
    let mut lines = vec![line(["BUG", "FOUND", "SECONDS", "TXS", "BYTES", "FINDINGS"])];
    for group in rows.chunk_by(|a, b| (&a.release, a.variant) == (&b.release, b.variant)) {
        let variant =
            (group[0].variant != Variant::Whole).then(|| format!(", {}", group[0].variant.name()));
        lines.push(format!("\n{}{}", group[0].release, variant.unwrap_or_default()));
        lines.extend(group.iter().map(Row::text));
    }
    let whole = || rows.iter().filter(|row| row.variant == Variant::Whole);
    let found = whole().filter(|row| 2 * row.found > row.runs).count();
    lines.push(format!("\n{found} of {} bugs were found in most of their runs.", whole().count()));
    lines.join("\n")
}
