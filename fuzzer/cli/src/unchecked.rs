//! The clients with too few conclusive results for a run to pass.

use anyhow::{Result, ensure};
use dissent_oracle::{Counts, Results};
use itertools::Itertools;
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
pub(crate) fn mostly_inconclusive(results: &Results) -> Vec<Unchecked> {
    let mut unchecked = Vec::new();
    for (client, own) in &results.clients {
        for (check, counts) in own.checks.iter().filter(|(_, it)| it.is_mostly_inconclusive()) {
            let counts = inconclusive(counts);
            let reason = format!(
                "mostly escaped the check of {check}: {counts}; see whether `dissent clients check` passes on it, or give it more time"
            );
            unchecked.push(Unchecked { client: client.clone(), reason });
        }
    }
    unchecked
}

/// As in "3 of 40 inconclusive (7.5%), 2 because it gave no verdict, 1 because the run ended first".
pub(crate) fn inconclusive(counts: &Counts) -> String {
    let (left, total) = (counts.total() - counts.decided(), counts.total());
    let mut reasons =
        counts.inconclusive.iter().map(|(why, count)| format!("{count} because {why}"));
    let share = 100.0 * left as f64 / total as f64;
    format!("{left} of {total} inconclusive ({share:.1}%), {}", reasons.join(", "))
}

pub(crate) fn ensure_none(unchecked: &[Unchecked]) -> Result<()> {
    ensure!(unchecked.is_empty(), "{}", unchecked.iter().join("\n"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use dissent_oracle::{Check, ClientResult, InconclusiveReason};

    #[test]
    fn timeouts_that_are_set_aside_are_no_answers() {
        let mut results = Results::default();
        for result in [Ok(()), Err("late".into()), Err("late".into())] {
            ["flaky", "blamed"]
                .iter()
                .for_each(|it| results.count_one(it, Check::Sync, &result.clone().into()));
        }
        results.set_failures_aside(|client| client == "blamed");
        let unchecked: Vec<_> =
            mostly_inconclusive(&results).into_iter().map(|it| it.client).collect();
        assert_eq!(unchecked, ["flaky"]);
    }

    #[test]
    fn one_check_that_is_mostly_inconclusive_is_not_outweighed_by_another() {
        let mut results = Results::default();
        (0..100).for_each(|_| results.count_one("a", Check::Execution, &ClientResult::Passed));
        results.count_one("a", Check::Import, &ClientResult::Passed);
        results.count_one("a", Check::Import, &InconclusiveReason::NoVerdict.into());
        results.count_one("a", Check::Import, &InconclusiveReason::OutOfScope.into());
        assert!(mostly_inconclusive(&results).is_empty());
        results.count_one("a", Check::Import, &InconclusiveReason::NoVerdict.into());
        let error = ensure_none(&mostly_inconclusive(&results)).unwrap_err().to_string();
        assert!(error.starts_with("a mostly escaped the check of import: 3 of 4"), "{error}");
    }
}
