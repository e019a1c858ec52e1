//! `dissent fuzz`.

mod beacon_summary;
mod faults_summary;
mod options;
mod plan;
mod progress;
mod summary;

pub(crate) use options::{LaneName, Options, Time};
pub(crate) use plan::{Plan, WorkerSetup};

use crate::{Conclusion, print};
use anyhow::{Result, bail};
use dissent_engine::supervisor;
use progress::Progress;
use std::ops::ControlFlow;

pub(crate) fn run(options: Options) -> Result<Conclusion> {
    let plan = Plan::new(options)?;
    let mut progress = Progress::begin(&plan);
    let mut summary = supervisor::run(plan.campaign()?, |summary| {
        progress.show(summary);
        ControlFlow::Continue(())
    })?;
    progress.end();
    print(if plan.options.json {
        summary::json(&plan, &summary).to_string()
    } else {
        summary::text(&plan, &summary)
    });
    if let Some(error) = summary.error.take() {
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
