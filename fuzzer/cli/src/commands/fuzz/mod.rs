//! `dissent fuzz`.

mod checks;
pub(crate) mod options;
pub(crate) mod plan;
mod progress;
mod recorder;
mod summary;
mod triage_summary;

pub(crate) use options::{CONFIGURATION, Options};

use crate::ci::checks::CiChecks;
use crate::output::{Conclusion, print, unless_interrupted};
use crate::{ci, unchecked};
use anyhow::Result;
use dissent_engine::supervisor;
use plan::Plan;
use progress::Progress;
use recorder::Recorder;
use serde_json::json;
use std::ops::ControlFlow;

pub(crate) fn run(options: Options) -> Result<Conclusion> {
    let configured = options.clone().with_config();
    let Options { junit, markdown, .. } = configured.as_ref().cloned().unwrap_or(options);
    ci::Outputs { junit, markdown }.around("fuzz", |checks| {
        let options = configured?;
        let empty = options.json.then(|| json!({ "findings": [], "flaky": [], "error": null }));
        fuzz(&unless_interrupted(empty, || Plan::new(options))?, checks)
    })
}

fn fuzz(plan: &Plan, checks: &mut CiChecks) -> Result<Conclusion> {
    let (mut progress, mut recorder) = (Progress::begin(plan), Recorder::new(plan));
    let mut unrecorded = None;
    let mut summary = supervisor::run(plan.campaign()?, |summary| {
        progress.show(summary);
        unrecorded = unrecorded.take().or_else(|| recorder.note(summary).err());
        let has_failed = summary.findings.iter().any(|found| found.is_final && !found.flaky);
        if unrecorded.is_some() || plan.options.fail_fast && has_failed {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    drop(progress);
    summary.error = unrecorded.or(summary.error);
    let standing = || summary.findings.iter().filter(|found| !found.flaky);
    let is_blamed = |client: &str| {
        standing().any(|found| found.finding.dissenters.iter().any(|it| it == client))
    };
    summary.results.set_failures_aside(is_blamed);
    let unchecked = plan.unchecked(&summary);
    let (run, saved) = recorder.end(&summary, unchecked.clone());
    summary.error = summary.error.or(saved.err());
    *checks = checks::of_campaign(&run, &summary.findings);
    checks.all.extend(triage_summary::checks(&summary.triage));
    print(if plan.options.json {
        summary::json(plan, &summary, &unchecked).to_string()
    } else {
        summary::text(plan, &summary, &unchecked)
    })?;
    match (summary.interrupted, summary.error) {
        (Some(_), _) | (None, None) if !run.findings.is_empty() => Ok(Conclusion::Differed),
        (_, Some(error)) => Err(error),
        (Some(signal), None) => Err(signal.into()),
        (None, None) => unchecked::ensure_none(&unchecked).map(|()| Conclusion::Agreed),
    }
}
