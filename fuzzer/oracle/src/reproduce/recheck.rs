//! Replays a stored finding, to learn what has become of it.

use super::confirm::{REPEAT_TIME, REPEATS};
use super::same;
use crate::{
    Candidate, ClientResult, Finding, InconclusiveReason, Known, Reproducer, Rules, RunReport,
    TriagedFinding,
};
use anyhow::Result;
use std::time::Instant;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rechecked {
    /// As the replay describes it, which may be under another id.
    Repeats(Box<Finding>),
    /// Every dissenter passed each replay of a finding that used to show every time.
    NoLongerRepeats,
    Known(Vec<(String, Known)>),
    Unchecked(NotChecked),
}

/// Why nothing new can be said of a stored finding or candidate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum NotChecked {
    #[error("its lane is not running")]
    LaneNotRunning,
    #[error("{0} is not here to run it")]
    DissenterAbsent(String),
    #[error("the run was interrupted")]
    Interrupted,
    #[error("the campaign ended first")]
    OutOfTime,
    /// The dissenters passed, as they often did before.
    #[error("it showed too rarely for passing runs to prove a fix")]
    TooRare,
    /// The id of a finding, or the name of a deviation, that the replay met in its place.
    #[error("its replay met {0}, which may hide it")]
    #[strum(serialize = "hidden")]
    HiddenBy(String),
    #[error("{0} is inconclusive: {1}")]
    Inconclusive(String, InconclusiveReason),
    #[error("its replay failed: {0}")]
    Error(String),
}

impl NotChecked {
    /// Its name in JSON.
    pub fn code(&self) -> &'static str {
        self.into()
    }

    /// The campaign had the clients to check it, and failed to.
    pub fn leaves_a_gap(&self) -> bool {
        matches!(self, Self::OutOfTime | Self::Inconclusive(..) | Self::Error(_))
    }
}

pub struct Recheck<R: Reproducer> {
    pub outcome: Rechecked,
    pub runs: u32,
    /// The other differences that the replays met.
    pub others: Vec<Candidate<R>>,
}

/// One pass proves little, so it goes on until the finding shows. Past `has_time`, one run must do.
pub fn recheck<R: Reproducer>(
    reproducer: &mut R,
    stored: &TriagedFinding<R>,
    rules: &Rules,
    has_time: &dyn Fn() -> bool,
) -> Result<Recheck<R>> {
    let TriagedFinding { finding, sequence, input, .. } = stored;
    let (started, mut others) = (Instant::now(), Vec::<Candidate<R>>::new());
    let (mut outcome, mut runs) = (Rechecked::NoLongerRepeats, 0);
    while runs == 0 || runs < REPEATS && has_time() && started.elapsed() < REPEAT_TIME {
        reproducer.refresh();
        if matches!(outcome, Rechecked::Unchecked(NotChecked::HiddenBy(_))) {
            reproducer.focus(finding);
        }
        let report = reproducer.replay_finding(finding, sequence)?;
        let exact = report.findings.iter().find(|it| it.ids().any(|id| id == finding.id));
        let shown = exact.or_else(|| report.findings.iter().find(|it| finding.is_shown_by(it)));
        for other in report.findings.iter().filter(|&found| Some(found) != shown) {
            if others.iter().all(|known| known.finding.id != other.id) {
                let (finding, input, history) = (other.clone(), input.clone(), sequence.clone());
                others.push(Candidate { finding, input, history });
            }
        }
        runs += 1;
        let repeats = shown.map(|it| Rechecked::Repeats(it.clone().into()));
        match repeats.unwrap_or_else(|| without_it(finding, &report, rules)) {
            Rechecked::NoLongerRepeats => {}
            unchecked @ Rechecked::Unchecked(_) => outcome = unchecked,
            settled => return Ok(Recheck { outcome: settled, runs, others }),
        }
    }
    // Whatever else its runs met, a rare finding is no likelier to be gone.
    if !stored.is_steady()
        && !matches!(outcome, Rechecked::Unchecked(NotChecked::DissenterAbsent(_)))
    {
        outcome = Rechecked::Unchecked(NotChecked::TooRare);
    }
    Ok(Recheck { outcome, runs, others })
}

impl RunReport {
    /// For the replay of a stored finding: a baseline that holds its id accepts it under any other.
    pub fn accepting(mut self, stored: &Finding, rules: &Rules) -> Self {
        let shown = self.findings.iter().position(|found| stored.is_shown_by(found));
        let Some(shown) = shown.filter(|_| rules.accepted.contains(&stored.id)) else {
            return self;
        };
        let known = Known::Accepted(stored.id.clone());
        for client in self.findings.remove(shown).dissenters {
            if self.findings.iter().all(|other| !other.dissenters.contains(&client)) {
                let results =
                    self.results.get_mut(&client).into_iter().flat_map(|it| it.values_mut());
                for failed in results.filter(|result| matches!(result, ClientResult::Failed(_))) {
                    *failed = ClientResult::Known(known.clone());
                }
            }
            self.known.insert((client, known.clone()));
        }
        self
    }
}

/// What a replay that does not show a finding says of it.
fn without_it(finding: &Finding, report: &RunReport, rules: &Rules) -> Rechecked {
    let is_about_it = |(client, known): &&(String, Known)| {
        let is_its_id = *known == Known::Accepted(finding.id.clone());
        is_its_id
            || finding.dissenters.contains(client)
                && same::may_explain(finding, client, known, report, rules)
    };
    let known: Vec<_> = report.known().filter(is_about_it).cloned().collect();
    if !known.is_empty() {
        return Rechecked::Known(known);
    }
    let other_finding = || report.finding().map(|other| NotChecked::HiddenBy(other.id.clone()));
    let doubt = |client: &String| match report.result_on(finding, client) {
        Some(ClientResult::Passed) => None,
        Some(ClientResult::Known(known)) => Some(NotChecked::HiddenBy(known.to_string())),
        Some(ClientResult::Failed(why)) => {
            other_finding().or(Some(NotChecked::HiddenBy(why.clone())))
        }
        Some(result @ ClientResult::Inconclusive(reason, _)) if !result.is_out_of_scope() => {
            other_finding().or(Some(NotChecked::Inconclusive(client.clone(), *reason)))
        }
        _ => Some(NotChecked::DissenterAbsent(client.clone())),
    };
    // A replay ends at its first finding, so a dissenter may have passed only the inputs before it.
    let doubt = finding.dissenters.iter().find_map(doubt).or_else(other_finding);
    doubt.map_or(Rechecked::NoLongerRepeats, Rechecked::Unchecked)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reproduce::scripted::{Scripted, crash, differs, known, rules};
    use crate::{Check, Frequency};

    fn outcome(finding: &Finding, shown: u32, reproducer: &mut Scripted) -> Rechecked {
        let stored = TriagedFinding {
            finding: finding.clone(),
            flaky: false,
            frequency: Some(Frequency { shown, runs: 5 }),
            is_shrunk: true,
            sequence: vec![1],
            input: 1,
        };
        recheck(reproducer, &stored, &rules(), &|| true).unwrap().outcome
    }

    #[test]
    fn one_pass_is_no_fix() {
        let (crash, mut reproducer) = (crash("a", "overflow"), Scripted::default());
        assert!(matches!(
            outcome(&crash, 5, reproducer.passes().finds(&crash)),
            Rechecked::Repeats(_)
        ));
        assert_eq!(outcome(&crash, 5, &mut reproducer), Rechecked::NoLongerRepeats);
        assert_eq!(outcome(&crash, 2, &mut reproducer), Rechecked::Unchecked(NotChecked::TooRare));
    }

    #[test]
    fn what_else_a_replay_meets_neither_clears_a_rare_finding_nor_keeps_a_fixed_one() {
        let (crash, mut report) = (crash("b", "overflow"), known("b", "sloppy-sub"));
        let rare = outcome(&crash, 1, Scripted::default().gives(report.clone()));
        assert_eq!(rare, Rechecked::Unchecked(NotChecked::TooRare));
        report.note("b", Check::Building, InconclusiveReason::BuildRefused);
        report.note("b", Check::Liveness, Ok(()));
        let fixed = Finding { check: Some(Check::Liveness), ..crash };
        assert_eq!(
            outcome(&fixed, 5, Scripted::default().gives(report)),
            Rechecked::NoLongerRepeats
        );
    }

    #[test]
    fn only_a_pass_by_every_dissenter_is_a_fix() {
        let unchecked = |finding, reproducer: &mut Scripted| match outcome(&finding, 5, reproducer)
        {
            Rechecked::Unchecked(why) => why.code(),
            other => panic!("{other:?}"),
        };
        assert_eq!(unchecked(crash("z", "overflow"), &mut Scripted::default()), "dissenter_absent");
        let mut silent = RunReport::default();
        silent.note("a", Check::Execution, InconclusiveReason::NoVerdict);
        assert_eq!(
            unchecked(crash("a", "overflow"), Scripted::default().gives(silent)),
            "inconclusive"
        );
        let unrelated = known("b", "sloppy-sub");
        assert_eq!(
            unchecked(crash("b", "overflow"), Scripted::default().gives(unrelated)),
            "hidden"
        );
    }

    #[test]
    fn only_other_clients_or_another_release_explain_another_id() {
        let stored = differs("ADD", &[&["a", "c"], &["b"]]);
        let renamed = differs("MUL", &[&["a", "c"], &["b"]]);
        assert!(!stored.is_shown_by(&renamed));
        assert!(Finding { id: "divergence-old".into(), ..stored.clone() }.is_shown_by(&renamed));
        assert!(stored.is_shown_by(&differs("MUL", &[&["a", "c", "d"], &["b"]])));
        assert!(stored.is_shown_by(&differs("ADD", &[&["a"], &["b@2"]])));
        assert!(!stored.is_shown_by(&differs("ADD", &[&["a", "c", "d"], &["b", "e"]])));
        assert!(!stored.is_shown_by(&crash("b", "overflow")));
    }

    #[test]
    fn a_deviation_that_fits_it_makes_it_known() {
        let stored = differs("SUB", &[&["a", "c"], &["b"]]);
        let now = outcome(&stored, 5, Scripted::default().gives(known("b", "sloppy-sub")));
        assert!(matches!(now, Rechecked::Known(_)), "{now:?}");
    }
}
