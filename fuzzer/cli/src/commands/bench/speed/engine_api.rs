//! The transactions that a node gets in the engine-api lane, against the devp2p lane and a bare loop.

use super::campaign::BenchCampaign;
use super::options::Options;
use super::report::SpeedReport;
use anyhow::Result;
use dissent_clients::Catalog;
use dissent_devp2p::{Devp2pSetup, PeerRole};
use dissent_engine::supervisor::Summary;
use dissent_engine_api::{EngineApiSetup, LANE, bench};
use dissent_process::cores;
use serde_json::json;

const PART: &str = "engine_api";
const NODE: &str = "geth";
/// It is shown as skipped where it is absent.
const USUAL_OTHER: &str = "reth";

/// A node uses several cores, so each side gets two.
pub(super) fn measure(
    options: &Options,
    allowed: &[usize],
    report: &mut SpeedReport,
) -> Result<()> {
    let (catalog, time) = (Catalog::open()?, options.time.0);
    if let Err(error) = catalog.resolve(NODE) {
        return report.skip(PART, &format!("{error:#}"));
    }
    cores::confine(&allowed[..allowed.len().min(2)])?;
    eprintln!("Feeding {NODE} one long chain");
    let (folder, mut logged) = (tempfile::tempdir()?, None);
    let campaign = BenchCampaign::new(&[NODE], time, |setup: &mut EngineApiSetup| {
        setup.call_log = Some(folder.path().join("calls"));
        setup.is_benchmark = true;
        logged = Some(setup.clone());
    })?;
    let summary = campaign.run()?;
    let (rate, blocks) =
        (per_second(&summary, LANE, "transactions"), per_second(&summary, LANE, "blocks"));
    eprintln!("Feeding it the same blocks in a bare loop");
    let bare_time = bench::bare_loop(&logged.expect("the setup was changed"))?;
    let bare = rate * summary.elapsed.div_duration_f64(bare_time);
    eprintln!("Serving it valid chains over devp2p");
    let honest = |setup: &mut Devp2pSetup| setup.role = PeerRole::Honest;
    let served = BenchCampaign::new(&[NODE], time / 2, honest)?.run()?;
    let devp2p = per_second(&served, dissent_devp2p::LANE, "transactions");

    let mut figures = json!({ "node": NODE, "transactions_per_s": rate, "blocks_per_s": blocks, "bare_transactions_per_s": bare, "devp2p_transactions_per_s": devp2p });
    let mut text = format!(
        "engine-api: {NODE} gets {rate:.0} transactions/s in {blocks:.0} blocks, against {bare:.0} in a bare loop and {devp2p:.0} over devp2p"
    );
    let others =
        if options.beside.is_empty() { &[USUAL_OTHER.into()][..] } else { &options.beside };
    for node in others {
        if let Err(error) = catalog.resolve(node) {
            figures["beside"][node] = json!({ "skipped": format!("{error:#}") });
            text += &format!("\nengine-api: {node} is skipped: {error:#}");
            continue;
        }
        eprintln!("Feeding {node} one long chain");
        let campaign = BenchCampaign::new(&[node], time, |setup: &mut EngineApiSetup| {
            setup.is_benchmark = true
        })?;
        let rate = per_second(&campaign.run()?, LANE, "transactions");
        figures["beside"][node] = json!({ "transactions_per_s": rate });
        text += &format!("\nengine-api: {node} gets {rate:.0} transactions/s");
    }
    report.add(PART, figures, text)?;
    report.ratio("vs_devp2p", rate / devp2p)?;
    report.ratio("of_bare_feed", rate / bare)
}

fn per_second(summary: &Summary, lane: &str, name: &str) -> f64 {
    summary.counters.get(&["lanes", lane, name]) as f64 / summary.elapsed.as_secs_f64()
}
