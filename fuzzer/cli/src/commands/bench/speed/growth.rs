//! Whether time and memory stay in proportion, over a long campaign and with large inputs.

use super::campaign::{BenchCampaign, count, per_case, per_second};
use super::options::Options;
use super::report::SpeedReport;
use anyhow::Result;
use dissent_engine::supervisor::Summary;
use dissent_util::files;
use serde_json::json;
use std::fs;
use std::num::NonZeroU64;

const USUAL_TRANSACTIONS: usize = 10;
const FACTOR: usize = 10;

pub(super) fn over_time(options: &Options, report: &mut SpeedReport) -> Result<()> {
    eprintln!("Running one campaign on revm and ethrex");
    let (summary, rates) = BenchCampaign::evm(options.time.0, |_| {})?.run_in_parts::<6>()?;
    let [peak, corpus, restarts] =
        ["peak_mib", "corpus", "restarts"].map(|name| count(&summary, name));
    let kept = rates[5] / rates[1];
    report.add(
        "endurance",
        json!({ "cases_per_s": rates, "last_of_second": kept, "peak_mib": peak, "corpus": corpus, "restarts": restarts }),
        format!(
            "cases/s in each sixth: {rates:.0?}; the last is {:.0}% of the second\n\
             the worker peaked at {peak} MiB with {corpus} corpus entries, after {restarts} restarts",
            100.0 * kept
        ),
    )
}

pub(super) fn with_size(options: &Options, report: &mut SpeedReport) -> Result<()> {
    let time = options.time.0 / 4;
    eprintln!("Running cases of the usual size, and {FACTOR} times as large");
    let with = |transactions| {
        let campaign = BenchCampaign::evm(time, |setup| {
            (setup.transactions, setup.feedback) = (Some(transactions), false);
        });
        campaign?.run()
    };
    let cases = [with(USUAL_TRANSACTIONS)?, with(FACTOR * USUAL_TRANSACTIONS)?];
    let work = per_case(&cases[1], "gas") / per_case(&cases[0], "gas");
    compare(report, "case", &cases, work, |summary| per_second(summary, "cases").recip())?;

    eprintln!("Resuming from a corpus, and from {FACTOR} copies of it");
    let mut campaign = BenchCampaign::evm(time, |_| {})?;
    campaign.run()?;
    (campaign.plan.options.time, campaign.plan.options.cases) = (None, NonZeroU64::new(1));
    let usual = campaign.run()?;
    for entry in files::visible_entries(&campaign.plan.out.corpus(dissent_diff::LANE))? {
        for copy in 1..FACTOR {
            fs::hard_link(&entry, entry.with_extension(format!("{copy}.json")))?;
        }
    }
    let corpora = [usual, campaign.run()?];
    let work = count(&corpora[1], "gas") / count(&corpora[0], "gas");
    compare(report, "corpus", &corpora, work, |summary| summary.elapsed.as_secs_f64())
}

fn compare(
    report: &mut SpeedReport,
    what: &str,
    [usual, large]: &[Summary; 2],
    gas: f64,
    seconds: fn(&Summary) -> f64,
) -> Result<()> {
    let (time, peaks) =
        (seconds(large) / seconds(usual), [usual, large].map(|summary| count(summary, "peak_mib")));
    report.add(
        &format!("large_{what}"),
        json!({ "times_the_gas": gas, "times_the_time": time, "peak_mib": peaks }),
        format!("a {what} {FACTOR} times as large uses {gas:.1} times the gas and {time:.1} times the time, and {} MiB against {}", peaks[1], peaks[0]),
    )
}
