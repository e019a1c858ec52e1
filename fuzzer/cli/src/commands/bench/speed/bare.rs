//! `of_bare_execution`, and where a case's time goes.

use super::campaign::{BenchCampaign, EMBEDDED, count, per_case};
use super::options::Options;
use super::report::SpeedReport;
use super::sample;
use anyhow::Result;
use dissent_engine::supervisor::Summary;
use serde_json::{Map, Value, json};
use std::path::Path;
use std::time::Duration;

/// About what the warm-up takes of the campaign.
const WARM_UP: Duration = Duration::from_secs(10);

/// A campaign that took turns with a bare loop. Every time is in microseconds for each of its cases.
struct Measured(Summary);

pub(super) fn measure(options: &Options, report: &mut SpeedReport) -> Result<()> {
    eprintln!("Running a campaign on revm and ethrex, by turns with a bare loop over its cases");
    let campaign = BenchCampaign::evm(options.time.0 + WARM_UP, |setup| setup.measured = true)?;
    let measured = Measured(campaign.run()?);
    let (whole, bare) = (measured.whole(), measured.all("execute") + measured.all("import"));
    let [transactions, gas, imported] =
        ["transactions", "gas", "imported"].map(|name| per_case(&measured.0, name));
    let slowdown =
        options.uninstrumented.as_deref().map(|other| edge_counter_slowdown(options, other));
    let slowdown = slowdown.transpose()?;

    let mut lines = vec![format!(
        "campaign: {:.0} cases/s against {:.0} in a bare loop, of {transactions:.1} transactions and {gas:.0} gas each; {:.1}% are also imported",
        1e6 / whole,
        1e6 / bare,
        100.0 * imported
    )];
    let (phases, mut clients) = (measured.phases(), Map::new());
    for (phase, time) in &phases {
        lines.push(format!("  {phase:<20}{time:>6.0} µs{:>6.1}%", 100.0 * time / whole));
    }
    for client in EMBEDDED {
        let [cases, imports] = ["execute", "import"].map(|depth| measured.rate(client, depth));
        clients.insert(client.into(), json!({ "cases_per_s": cases, "imports_per_s": imports }));
        let imports = imports.map(|rate| format!(", or imports {rate:.0}")).unwrap_or_default();
        lines.push(format!("{client} alone runs {:.0} cases/s{imports}", cases.unwrap_or(0.0)));
    }
    let observing = measured.observing();
    lines.push(format!(
        "instrumentation: observing semantics takes {observing:.0} µs a case; edge counters {}",
        slowdown.map_or("need --uninstrumented to be measured".into(), |share| {
            format!("make the clients {:.0}% slower", 100.0 * share)
        })
    ));
    let figures = json!({
        "cases_per_s": 1e6 / whole,
        "bare_cases_per_s": 1e6 / bare,
        "transactions_per_case": transactions,
        "gas_per_case": gas,
        "imported_share": imported,
        "microseconds_per_case": phases.into_iter().map(|(phase, time)| (phase.into(), time.into())).collect::<Map<String, Value>>(),
        "clients": clients,
        "instrumentation": { "observing_microseconds": observing, "counters_slowdown": slowdown },
    });
    report.add("campaign", figures, lines.join("\n"))?;
    report.ratio("of_bare_execution", bare / whole)
}

impl Measured {
    fn phase(&self, name: &str) -> f64 {
        let path = ["lanes", dissent_diff::LANE, "microseconds", name];
        self.0.counters.get(&path) as f64 / count(&self.0, "cases")
    }

    fn bare(&self, client: &str, what: &str) -> f64 {
        let nanoseconds = self.0.counters.get(&["bare", client, what, "nanoseconds"]);
        nanoseconds as f64 / 1e3 / count(&self.0, "cases")
    }

    fn all(&self, what: &str) -> f64 {
        EMBEDDED.iter().map(|client| self.bare(client, what)).sum()
    }

    fn rate(&self, client: &str, depth: &str) -> Option<f64> {
        let [cases, nanoseconds] = ["cases", "nanoseconds"]
            .map(|name| self.0.counters.get(&["bare", client, depth, name]));
        (cases > 0).then(|| 1e9 * cases as f64 / nanoseconds as f64)
    }

    /// By the clock on the wall, so the supervisor and the start count too.
    fn whole(&self) -> f64 {
        1e6 * self.0.elapsed.as_secs_f64() / count(&self.0, "cases") - self.phase("measuring")
    }

    /// Only the sealer is observed.
    fn observing(&self) -> f64 {
        self.bare(EMBEDDED[0], "observed") - self.bare(EMBEDDED[0], "again")
    }

    /// The clients' times come from the bare loop, and are taken out of the phases that call them.
    fn phases(&self) -> Vec<(&'static str, f64)> {
        let running = |client| (client, self.bare(client, "execute") - self.bare(client, "roots"));
        let mut phases = vec![
            ("generating", self.phase("generating")),
            ("sealing", self.phase("sealing") - self.bare(EMBEDDED[0], "observed")),
            running(EMBEDDED[0]),
            running(EMBEDDED[1]),
            ("roots", self.all("roots")),
            ("sealing for import", self.phase("importing") - self.all("import")),
            ("importing", self.all("import")),
            ("feedback", self.phase("feedback") + self.observing()),
            ("corpus", self.phase("corpus")),
            ("explaining", self.phase("explaining")),
        ];
        phases.push(("the rest", self.whole() - phases.iter().map(|(_, time)| time).sum::<f64>()));
        phases
    }
}

/// The share by which the clients are slower in this build than in the other, each behind a pipe.
fn edge_counter_slowdown(options: &Options, other: &Path) -> Result<f64> {
    let (cases, mut seconds) = (sample::sealed(options)?, [0.0; 2]);
    for name in EMBEDDED {
        let client = sample::client(name)?;
        for (client, seconds) in [client.clone(), client.hosted_by(other)].iter().zip(&mut seconds)
        {
            *seconds += sample::seconds(client, &cases)?;
        }
    }
    Ok(seconds[0] / seconds[1] - 1.0)
}
