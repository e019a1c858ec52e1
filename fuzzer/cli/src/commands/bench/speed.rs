//! `dissent bench speed`.

use crate::commands::fuzz::{self, LaneName, Plan, Time};
use crate::print;
use anyhow::{Result, ensure};
use dissent_engine::supervisor::{self, Summary};
use serde_json::json;
use std::{io, ops::ControlFlow, time::Duration};

const CASES: &[&str] = &["lanes", dissent_evm::LANE, "cases"];
const TRANSACTIONS_PER_CASE: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How long the evm campaign runs. The node is served for a quarter of that
    #[arg(long, default_value = "2m")]
    time: Time,
    /// The node to serve chains to
    #[arg(long, default_value = "ethrex")]
    node: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(Options { time, node, json }: &Options) -> Result<()> {
    pin_to_one_core()?;
    eprintln!("Running the evm lane on revm and ethrex, from an empty corpus");
    let mut halfway = (0, Duration::ZERO);
    let evm = campaign(LaneName::Evm, &["revm", "ethrex"], *time, |summary| {
        if summary.elapsed <= time.0 / 2 {
            halfway = (summary.tally.get(CASES), summary.elapsed);
        }
    })?;
    let sustained =
        (evm.tally.get(CASES) - halfway.0) as f64 / (evm.elapsed - halfway.1).as_secs_f64();
    eprintln!("Serving valid chains to {node}");
    let devp2p = campaign(LaneName::Devp2p, &[node], Time(time.0 / 4), |_| {})?;

    let rate = |summary: &Summary, path: &[&str]| {
        summary.tally.get(path) as f64 / summary.elapsed.as_secs_f64()
    };
    let [cases, transactions, gas, imported] = ["cases", "transactions", "gas", "imported"]
        .map(|name| rate(&evm, &["lanes", dissent_evm::LANE, name]));
    let (chains, blocks) = (
        rate(&devp2p, &["clients", node, "chains_synced"]),
        rate(&devp2p, &["lanes", dissent_devp2p::LANE, "blocks_served"]),
    );
    let (transactions, gas) = (transactions / cases, gas / cases);
    print(if *json {
        json!({
            "evm": { "cases_per_s": cases, "second_half_cases_per_s": sustained, "imports_per_s": imported, "transactions_per_case": transactions, "gas_per_case": gas },
            "devp2p": { "node": node, "chains_per_s": chains, "blocks_per_s": blocks },
        })
        .to_string()
    } else {
        format!(
            "evm: {cases:.0} cases/s ({sustained:.0} in the second half), {imported:.0} of them also imported, of {transactions:.1} transactions and {gas:.0} gas each\n\
             devp2p: {node} syncs {chains:.1} chains/s, or {blocks:.0} blocks/s"
        )
    });
    Ok(())
}

fn campaign(
    lane: LaneName,
    clients: &[&str],
    time: Time,
    mut watch: impl FnMut(&Summary),
) -> Result<Summary> {
    let out = tempfile::tempdir()?;
    let mut plan = Plan::new(fuzz::Options {
        lane: vec![lane],
        clients: clients.iter().map(ToString::to_string).collect(),
        time: Some(time),
        seed: Some(1),
        seeds: Some("none".into()),
        out: Some(out.path().into()),
        ..fuzz::Options::default()
    })?;
    plan.evm.iter_mut().for_each(|setup| setup.transactions = Some(TRANSACTIONS_PER_CASE));
    plan.devp2p.iter_mut().for_each(|setup| setup.role = dissent_devp2p::Role::Honest);
    let mut summary = supervisor::run(plan.campaign()?, |summary| {
        watch(summary);
        ControlFlow::Continue(())
    })?;
    ensure!(!summary.interrupted, "the benchmark was interrupted");
    summary.error.take().map_or(Ok(summary), Err)
}

/// Threads and processes that start later inherit it.
fn pin_to_one_core() -> Result<()> {
    // SAFETY: a zeroed set is empty, and the calls use it only while it lives.
    let status = unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu().try_into()?, &mut cores);
        libc::sched_setaffinity(0, size_of_val(&cores), &cores)
    };
    ensure!(status == 0, "cannot pin to one core: {}", io::Error::last_os_error());
    Ok(())
}
