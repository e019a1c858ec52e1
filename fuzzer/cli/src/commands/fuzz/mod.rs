//! `dissent fuzz`.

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
use crate::{Conclusion, print};
use anyhow::{Result, bail};
use dissent_engine::supervisor::{self, Summary};
use progress::Progress;
use recorder::Recorder;
use std::ops::ControlFlow;

pub(crate) fn run(options: Options) -> Result<Conclusion> {
    let configured = options.clone().with_config();
    let Options { junit, markdown, .. } = configured.as_ref().cloned().unwrap_or(options);
    ci::Outputs { junit, markdown }.around("fuzz", |checks| fuzz(&Plan::new(configured?)?, checks))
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
    let (run, saved) = recorder.end(&summary);
    summary.error = summary.error.or(saved.err());
    print(if plan.options.json {
        summary::json(plan, &summary).to_string()
    } else {
        summary::text(plan, &summary)
    });
    *checks = checks::of_campaign(&run, &summary.findings);
    conclude(plan, summary)
}

fn conclude(plan: &Plan, summary: Summary) -> Result<Conclusion> {
    if let Some(error) = summary.error {
        return Err(error);
    }
    if summary.findings.iter().any(|found| !found.flaky) {
        return Ok(Conclusion::Differed);
    }
    let beacon_nodes = plan.beacon.iter().flat_map(|setup| &setup.nodes);
    for node in plan.devp2p.iter().flat_map(|setup| &setup.nodes).chain(beacon_nodes) {
        let count = |counter| summary.tally.get(&["clients", &node.name, counter]);
        if count("scripts") > 0 && count("undecided_scripts") == count("scripts") {
            bail!("the {} node left every script undecided; check its manifest", node.name);
        }
    }
    let ran_nothing = |name: &&String| summary.tally.get(&["clients", name, "cases"]) == 0;
    let asked_for =
        plan.roster.chosen.iter().filter(|client| plan.roster.named || client.is_attached());
    if let Some(name) = asked_for.map(|client| &client.name).find(ran_nothing) {
        bail!("{name} ran no case; give the campaign more time");
    }
    Ok(Conclusion::Agreed)
}
