//! The clients of which a run says too little for it to pass.

use anyhow::{Result, ensure};
use dissent_oracle::{Check, Counts, Results};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unchecked {
    pub(crate) client: String,
    /// With the remedy.
    pub(crate) reason: String,
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.client, self.reason)
    }
}

/// One for each check of a client that was inconclusive more often than not.
pub(crate) fn mostly_escaped(results: &Results) -> Vec<Unchecked> {
    let all = results
        .clients
        .iter()
        .flat_map(|(client, own)| own.checks.iter().map(move |it| (client, it)));
    let unchecked = |(client, (check, counts)): (&String, (&Check, &Counts))| Unchecked {
        client: client.clone(),
        reason: format!(
            "mostly escaped the check of {check}: {}; see whether `dissent clients check` passes on it, or give it more time",
            inconclusive(counts)
        ),
    };
    all.filter(|(_, (_, counts))| counts.is_mostly_inconclusive()).map(unchecked).collect()
}

/// As in "3 of 40 inconclusive (7.5%): 2 because it gave no verdict, 1 because the run ended first".
pub(crate) fn inconclusive(counts: &Counts) -> String {
    let (left, total) = (counts.total() - counts.decided(), counts.total());
    let reasons: Vec<_> = counts
        .inconclusive
        .iter()
        .map(|(reason, count)| format!("{count} because {reason}"))
        .collect();
    let share = 100.0 * left as f64 / total as f64;
    format!("{left} of {total} inconclusive ({share:.1}%), {}", reasons.join(", "))
}

pub(crate) fn ensure_none(unchecked: &[Unchecked]) -> Result<()> {
    let lines: Vec<_> = unchecked.iter().map(Unchecked::to_string).collect();
    ensure!(lines.is_empty(), "{}", lines.join("\n"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use dissent_oracle::{ClientResult, Reason};

    #[test]
    fn timeouts_that_are_set_aside_are_no_answers() {
        let mut results = Results::default();
        for result in [Ok(()), Err("late".into()), Err("late".into())] {
            ["flaky", "blamed"]
                .iter()
                .for_each(|it| results.count_one(it, Check::Sync, &result.clone().into()));
        }
        results.set_failures_aside(|client| client == "blamed");
        let unchecked: Vec<_> = mostly_escaped(&results).into_iter().map(|it| it.client).collect();
        assert_eq!(unchecked, ["flaky"]);
    }

    #[test]
    fn one_check_that_is_mostly_escaped_is_not_outweighed_by_another() {
        let mut results = Results::default();
        (0..100).for_each(|_| results.count_one("a", Check::Execution, &ClientResult::Passed));
        results.count_one("a", Check::Import, &ClientResult::Passed);
        results.count_one("a", Check::Import, &Reason::NoVerdict.into());
        results.count_one("a", Check::Import, &Reason::OutOfScope.into());
        assert!(mostly_escaped(&results).is_empty());
        results.count_one("a", Check::Import, &Reason::NoVerdict.into());
        let error = ensure_none(&mostly_escaped(&results)).unwrap_err().to_string();
        assert!(error.starts_with("a mostly escaped the check of import: 3 of 4"), "{error}");
    }
}
