//! The speed-up from a second core, given to a second worker or to a slow client.

use super::campaign::{BenchCampaign, EMBEDDED, count, per_case, per_second};
use super::options::Options;
use super::report::SpeedReport;
use anyhow::Result;
use dissent_clients::Catalog;
use dissent_evm::EvmSetup;
use dissent_process::cores;
use serde_json::json;
use std::num::NonZeroU64;

const SLOW_CLIENT: &str = "eels";

/// It starts out confined to the first of the `allowed` cores.
pub(super) fn measure(
    options: &Options,
    allowed: &[usize],
    report: &mut SpeedReport,
) -> Result<()> {
    let Some(two_cores) = allowed.get(..2) else {
        return report.skip("workers", "there is only one core");
    };
    let campaign_on =
        |clients: &[&str]| BenchCampaign::new::<EvmSetup>(clients, options.time.0 / 2, |_| {});
    eprintln!("Running one worker on one core, and two on two");
    let one = campaign_on(&EMBEDDED)?.run()?;
    cores::confine(two_cores)?;
    let mut two = campaign_on(&EMBEDDED)?;
    two.plan.options.cores = NonZeroU64::new(2);
    let two = two.run()?;
    let [rates, gas] = [(per_second as fn(_, _) -> f64, "cases"), (per_case, "gas")]
        .map(|(figure, name)| [figure(&one, name), figure(&two, name)]);
    report.add(
        "workers",
        json!({ "cases_per_s": rates, "gas_per_case": gas }),
        format!(
            "one worker runs {:.0} cases/s of {:.0} gas, and two run {:.0} of {:.0}",
            rates[0], gas[0], rates[1], gas[1]
        ),
    )?;
    report.ratio("two_cores", rates[1] / rates[0])?;

    if !Catalog::open()?.installed()?.iter().any(|name| name == SLOW_CLIENT) {
        return report.skip("slow_client", &format!("{SLOW_CLIENT} is not installed"));
    }
    eprintln!("Running one worker with {SLOW_CLIENT} on the other core");
    let (beside, [rate]) =
        campaign_on(&[&EMBEDDED[..], &[SLOW_CLIENT]].concat())?.run_in_parts()?;
    let ran = beside.counters.get(&["clients", SLOW_CLIENT, "cases"]);
    let cost = 1.0 - rate / rates[0];
    report.add(
        "slow_client",
        json!({ "client": SLOW_CLIENT, "cases": ran, "fast_cases_per_s": rate, "cost": cost }),
        format!("beside {SLOW_CLIENT}, which ran {ran} of {} cases, the fast clients run {rate:.0} a second: a cost of {:.0}%", count(&beside, "cases"), 100.0 * cost),
    )
}
