//! `dissent fuzz`.

mod accounts;
mod beacon_summary;
mod checks;
mod faults_summary;
mod options;
mod plan;
mod progress;
mod recorder;
mod summary;

pub(crate) use options::{CONFIGURATION, LaneName, Options, Time};
pub(crate) use plan::{Plan, WorkerSetup};

use crate::ci::{self, Checks};
use crate::{Conclusion, print, unchecked, unless_interrupted};
use anyhow::Result;
use dissent_engine::supervisor::{self, Summary};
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

fn fuzz(plan: &Plan, checks: &mut Checks) -> Result<Conclusion> {
    let (mut progress, mut recorder) = (Progress::begin(plan), Recorder::new(plan));
    let mut unrecorded = None;
    let mut summary = supervisor::run(plan.campaign()?, |summary| {
        progress.show(summary);
        unrecorded = unrecorded.take().or_else(|| recorder.note(summary).err());
        let has_failed = summary.findings.iter().any(|found| found.settled && !found.flaky);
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
    let (run, saved) = recorder.end(&summary, plan.unchecked(&summary));
    summary.error = summary.error.or(saved.err());
    *checks = checks::of_campaign(&run, &summary.findings);
    checks.all.extend(accounts::checks(&summary.accounts));
    print(if plan.options.json {
        summary::json(plan, &summary).to_string()
    } else {
        summary::text(plan, &summary)
    })?;
    conclude(plan, summary)
}

fn conclude(plan: &Plan, mut summary: Summary) -> Result<Conclusion> {
    let has_finding = summary.findings.iter().any(|found| !found.flaky);
    match (summary.interrupted, summary.error.take()) {
        (Some(_), _) | (None, None) if has_finding => return Ok(Conclusion::Differed),
        (_, Some(error)) => return Err(error),
        (Some(signal), None) => return Err(signal.into()),
        (None, None) => {}
    }
    unchecked::ensure_none(&plan.unchecked(&summary)).map(|()| Conclusion::Agreed)
}
