//! `dissent bench mutants`.

use crate::support::{Sandbox, count};
use serde_json::Value;

#[test]
fn it_refuses_a_folder_without_fixtures_and_a_client_that_it_cannot_mutate() {
    let sandbox = Sandbox::bare();
    sandbox.write("empty/notes.txt", "");
    sandbox.run("bench mutants --fixtures empty").fails(2, &["empty", "no fixtures"]);
    sandbox.run("bench mutants --client revm").fails(2, &["revm"]);
    sandbox.run("bench mutants --node --client ethrex").fails(2, &["ethrex"]);
}

#[test]
#[ignore = "builds Geth again; run scripts/test --full"]
fn a_campaign_finds_more_than_one_fixture_does_and_a_second_run_resumes() {
    let sandbox = Sandbox::new();
    sandbox.write("one/test.json", include_str!("../../data/bpo-state.json"));
    let bench = "bench mutants --count 120 --seed 1 --time 10s --fixtures one --json";
    let report = sandbox.run(bench).json(0);
    let mutants = report["mutants"].as_array().unwrap();
    let with = |suite: usize, verdict: &str| {
        mutants.iter().filter(|it| it["verdicts"][suite]["verdict"] == verdict).count() as u64
    };
    let found = |suite: &Value| count(&suite["found"]);
    let [campaign, fixture] = [0, 1].map(|suite| found(&report["suites"][suite]));
    assert_eq!((mutants.len(), with(0, "found"), with(1, "found")), (120, campaign, fixture));
    assert!(campaign > fixture && fixture > 0, "{campaign} and {fixture}");
    assert!(with(0, "reached") > 0 && with(1, "never-reached") > with(0, "never-reached"));

    let again = sandbox.run(bench);
    assert_eq!(again.json(0), report);
    assert!(!again.stderr.contains("Running a campaign"), "{}", again.stderr);
}

#[test]
#[ignore = "builds Geth again; run scripts/test --full"]
fn campaigns_find_mutants_in_a_running_node_and_a_second_run_resumes() {
    let (sandbox, bench) = (Sandbox::new(), "bench mutants --node --count 20 --time 20s --json");
    let report = sandbox.run(bench).json(0);
    let all = report["packages"].as_array().unwrap().last().unwrap();
    assert_eq!((all["package"].as_str(), count(&all["mutants"])), (Some("all"), 20));
    assert!(count(&all["found"]) > 0 && count(&all["never_run"]) > 0, "{all}");

    let again = sandbox.run(bench);
    assert_eq!(again.json(0), report);
    assert!(!again.stderr.contains("Trying"), "{}", again.stderr);
}
