//! The plain rates of the evm and devp2p lanes.

use super::campaign::{BenchCampaign, per_case, per_second};
use super::options::Options;
use super::report::SpeedReport;
use anyhow::Result;
use dissent_devp2p::Devp2pSetup;
use serde_json::json;

const TRANSACTIONS_PER_CASE: usize = 10;

pub(super) fn measure(
    Options { time, node, .. }: &Options,
    report: &mut SpeedReport,
) -> Result<()> {
    eprintln!("Running ten-transaction cases on revm and ethrex");
    let campaign =
        BenchCampaign::evm(time.0, |setup| setup.transactions = Some(TRANSACTIONS_PER_CASE))?;
    let (evm, [_, sustained]) = campaign.run_in_parts()?;
    let [cases, imported] = ["cases", "imported"].map(|name| per_second(&evm, name));
    let [transactions, gas] = ["transactions", "gas"].map(|name| per_case(&evm, name));
    report.add(
        "evm",
        json!({ "cases_per_s": cases, "second_half_cases_per_s": sustained, "imports_per_s": imported, "transactions_per_case": transactions, "gas_per_case": gas }),
        format!("evm: {cases:.0} cases/s ({sustained:.0} in the second half), {imported:.0} of them also imported, of {transactions:.1} transactions and {gas:.0} gas each"),
    )?;

    eprintln!("Serving valid chains to {node}");
    let honest = |setup: &mut Devp2pSetup| setup.role = dissent_devp2p::PeerRole::Honest;
    let devp2p = BenchCampaign::new(&[node], time.0 / 4, honest)?.run()?;
    let [chains, blocks] =
        [["clients", node, "chains_synced"], ["lanes", dissent_devp2p::LANE, "blocks_served"]]
            .map(|path| devp2p.counters.get(&path) as f64 / devp2p.elapsed.as_secs_f64());
    report.add(
        "devp2p",
        json!({ "node": node, "chains_per_s": chains, "blocks_per_s": blocks }),
        format!("devp2p: {node} syncs {chains:.1} chains/s, or {blocks:.0} blocks/s"),
    )
}
