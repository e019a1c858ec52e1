//! `dissent bench speed`. Each part measures both sides of its comparison in the same run.

mod adapter;
mod bare;
mod baseline;
mod campaign;
mod engine_api;
mod growth;
mod lanes;
pub(crate) mod options;
mod report;
mod sample;
mod tool;
mod workers;

use crate::output::print;
use anyhow::Result;
use dissent_process::cores;
use options::{Options, SpeedPart};
use report::SpeedReport;
use serde_json::json;

pub(super) fn run(options: &Options) -> Result<()> {
    let ratios = json!({ "of_bare_execution": null, "vs_baseline": null, "two_cores": null, "vs_devp2p": null, "of_bare_feed": null });
    let mut report = SpeedReport { json: json!({ "ratios": ratios }), prints_text: !options.json };
    let allowed = cores::allowed()?;
    for part in &options.only {
        cores::confine(&allowed[..1])?;
        match part {
            SpeedPart::Lanes => lanes::measure(options, &mut report),
            SpeedPart::EngineApi => engine_api::measure(options, &allowed, &mut report),
            SpeedPart::Bare => bare::measure(options, &mut report),
            SpeedPart::Baseline => baseline::measure(options, &mut report),
            SpeedPart::Adapter => adapter::measure(options, &mut report),
            SpeedPart::Workers => workers::measure(options, &allowed, &mut report),
            SpeedPart::Endurance => growth::over_time(options, &mut report),
            SpeedPart::Size => growth::with_size(options, &mut report),
        }?;
    }
    if options.json {
        print(report.json.to_string())?;
    }
    Ok(())
}
