//! `vs_baseline`: revm and Geth on single transactions, through dissent and through goevmlab.

use super::options::Options;
use super::report::SpeedReport;
use super::sample;
use super::tool::BaselineTool;
use anyhow::{Result, ensure};
use dissent_adapter::CaseOutcome;
use dissent_chain::Case;
use dissent_clients::Client;
use dissent_diff::ClientHandle;
use serde_json::json;
use std::time::Instant;

const NAME: &str = "baseline";

pub(super) fn measure(options: &Options, report: &mut SpeedReport) -> Result<()> {
    let clients =
        sample::client("geth").and_then(|geth| Ok([geth, sample::client("geth-statetest")?]));
    let [geth, runner] = match clients {
        Ok(clients) => clients,
        Err(error) => return report.skip(NAME, &format!("{error:#}")),
    };
    let tool = BaselineTool::choose(options, &runner)?;
    eprintln!("Running single transactions through dissent, and through {tool}");
    let (mut revm, mut geth) =
        (sample::revm()?, ClientHandle::in_own_process(&geth, Default::default()));
    let mut tests = state_tests(options, &mut revm, &runner)?;
    let traced = tool.seconds(&mut tests, true)?;
    let (count, untraced) = (tests.len(), tool.seconds(&mut tests.clone(), false)?);

    let mut pass = || -> Result<f64> {
        let started = Instant::now();
        for (case, _) in &tests {
            let sealed = sample::seal(&mut revm, case)?;
            let agreed = sample::run(&mut geth, &sealed.execute)? == sealed.outcome;
            ensure!(
                agreed,
                "revm and Geth differ on a case; run `dissent fuzz --clients revm,geth`"
            );
        }
        Ok(started.elapsed().as_secs_f64() / count as f64)
    };
    let [own, traced, untraced] = [pass().and_then(|_| pass())?, traced, untraced].map(f64::recip);
    report.add(
        NAME,
        json!({ "tool": tool.to_string(), "cases": count, "dissent_cases_per_s": own, "cases_per_s": traced, "untraced_cases_per_s": untraced, "vs_untraced": own / untraced }),
        format!(
            "single transactions, {count} of them: dissent on revm and Geth runs {own:.0} a second\n\
             the baseline, {tool}, runs {traced:.0}, or {untraced:.0} without traces, which dissent beats {:.1} times",
            own / untraced
        ),
    )?;
    report.ratio("vs_baseline", own / traced)
}

/// The cases whose transaction both revm and Geth's own runner include, each with its fixture.
fn state_tests(
    options: &Options,
    revm: &mut ClientHandle,
    runner: &Client,
) -> Result<Vec<(Case, String)>> {
    let (mut runner, mut tests) =
        (ClientHandle::in_own_process(runner, Default::default()), Vec::new());
    let root =
        |outcome: &CaseOutcome| Some(outcome.blocks.first()?.verdict.as_ref().ok()?.state_root);
    for case in sample::cases(options).filter_map(|case| case.state_test(0)) {
        let sealed = sample::seal(revm, &case)?;
        let mut transactions = sealed.outcome.blocks.iter().flat_map(|block| &block.transactions);
        if transactions.all(|tx| tx.gas_used().is_some())
            && runner.client.runs(&sealed.execute)
            && root(&sample::run(&mut runner, &sealed.execute)?) == root(&sealed.outcome)
        {
            let fixture = dissent_diff::state_test(revm, &case, "sample");
            tests.extend(fixture.map(|fixture| (case, fixture)));
        }
    }
    Ok(tests)
}
