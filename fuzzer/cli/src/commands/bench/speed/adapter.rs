//! What the protocol costs Geth: its adapter, against the same Go code looping over the cases.

use super::options::Options;
use super::report::SpeedReport;
use super::sample;
use anyhow::{Context, Result};
use dissent_adapter::wire;
use dissent_process::child::{self, Spawn};
use serde_json::json;
use std::io::Seek;

const NAME: &str = "geth_adapter";

pub(super) fn measure(options: &Options, report: &mut SpeedReport) -> Result<()> {
    let geth = match sample::client("geth") {
        Ok(geth) => geth,
        Err(error) => return report.skip(NAME, &format!("{error:#}")),
    };
    eprintln!("Running Geth through its adapter, and in a plain Go loop");
    let cases = sample::sealed(options)?;
    let piped = sample::seconds(&geth, &cases)?;

    let mut frames = tempfile::tempfile()?;
    for case in &cases {
        wire::write_frame(&mut frames, &wire::encode_requests(&dissent_adapter::requests(case)))?;
    }
    frames.rewind()?;
    let (command, log) = ([geth.command(), vec!["loop".into()]].concat(), tempfile::tempfile()?);
    let printed =
        child::output(Spawn::new(&command)?.with_stdio(frames, log.try_clone()?).logging_to(log))?;
    let looped: f64 =
        printed.parse().with_context(|| format!("Geth's loop printed {printed:?}"))?;

    let ([rate, plain], share) =
        ([piped, looped].map(|seconds| cases.len() as f64 / seconds), looped / piped);
    report.add(
        NAME,
        json!({ "cases_per_s": rate, "plain_loop_cases_per_s": plain, "of_plain_loop": share }),
        format!(
            "geth: {rate:.0} cases/s through its adapter, which is {:.0}% of a plain Go loop",
            100.0 * share
        ),
    )
}
