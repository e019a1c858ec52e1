//! The lane as the command line sees it: its workers, its seeds and its part of a summary.

use crate::EvmSetup;
use crate::lane::EvmLane;
use anyhow::Result;
use dissent_chain::Case;
use dissent_clients::Client;
use dissent_diff::{CaseReproducer, LANE, properties};
use dissent_registration::{LaneInfo, LaneRegistration, LaneRequest, LaneSetup, WorkerContext};
use dissent_util::Counters;
use serde_json::Value;

impl LaneRegistration for EvmSetup {
    type Lane = EvmLane;

    const INFO: LaneInfo = LaneInfo {
        about: "Cases go straight to the clients' libraries",
        is_cpu_bound: true,
        needs_scenario: false,
        cases_per_input: 1,
        counters: &["cases", "transactions", "valid_transactions", "corpus"],
        client_counters: &[
            ("imports", "imports"),
            ("backlog", "still queued"),
            ("dropped", "dropped from its queue"),
        ],
        properties,
        needs: |fork, sealer| {
            format!(
                "there is no client to compare {sealer} with at {fork}; name one, as in --clients {sealer},geth"
            )
        },
    };

    fn new(request: &LaneRequest) -> Result<Self, String> {
        let comparison = request.comparison();
        Ok(Self { comparison, transactions: None, feedback: true, measured: false, record: None })
    }

    fn for_workers(&self, cores: usize, _: bool) -> Vec<Self> {
        vec![self.clone(); cores]
    }

    fn start(self, worker: WorkerContext) -> Result<EvmLane> {
        Ok(EvmLane::new(self, &worker))
    }

    fn reproducer(&self) -> CaseReproducer {
        CaseReproducer::new(self.comparison.clone())
    }

    fn seeds(&self, cases: Vec<Case>, _: Vec<Case>) -> Vec<Case> {
        cases
    }
}

impl LaneSetup for EvmSetup {
    fn has_work(&self) -> bool {
        self.comparison.clients.len() > 1
    }

    fn compared_clients(&self) -> Vec<&Client> {
        self.comparison.clients.iter().collect()
    }

    fn summary(&self, counters: &Counters, seconds: f64) -> Vec<String> {
        let [cases, imported, corpus, transactions] =
            ["cases", "imported", "corpus", "transactions"]
                .map(|name| counters.get(&["lanes", LANE, name]));
        let (rate, valid) = (cases as f64 / seconds, 100.0 * valid_share(counters));
        vec![
            format!(
                "  {cases} cases ({rate:.0}/s), {imported} of them also imported; corpus of {corpus}"
            ),
            format!("  {transactions} transactions, {valid:.1}% valid"),
        ]
    }

    fn add_to_json(&self, counters: &Counters, report: &mut Value) {
        report["lanes"][LANE]["valid_share"] = valid_share(counters).into();
    }
}

fn valid_share(counters: &Counters) -> f64 {
    let count = |name| counters.get(&["lanes", LANE, name]) as f64;
    count("valid_transactions") / count("transactions").max(1.0)
}
