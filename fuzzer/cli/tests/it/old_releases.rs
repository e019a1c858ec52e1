//! Releases with public bugs, installed beside the current ones.

use crate::support::{Sandbox, count};

#[test]
fn the_benchmark_refuses_an_unknown_bug_and_a_damaged_record() {
    let sandbox = Sandbox::bare();
    sandbox.run("bench bugs --only nothing").fails(2, &["nothing", "geth-cve-2020-26241"]);
    sandbox.write("dissent-bench/runs.json", "{");
    sandbox.run("bench bugs").fails(2, &["runs.json"]);
}

#[test]
#[ignore = "old releases; run scripts/test --full"]
fn the_oldest_release_of_each_client_passes_its_checks() {
    for client in ["geth@1.9.7", "ethereumjs@7.1.0", "eels@1.17.0", "ethrex@20"] {
        let report = Sandbox::new().run(&format!("clients check {client} --json")).json(0);
        assert!(count(&report["passed"]) >= 5 && count(&report["skipped"]) > 0, "{client}");
    }
}

#[test]
#[ignore = "old releases; run scripts/test --full"]
fn the_benchmark_finds_fluffys_bugs_and_resumes_without_running_again() {
    let sandbox = Sandbox::new();
    let bench = "bench bugs --only geth-cve-2020-26241,geth-cve-2020-26265 --runs 1 --json";
    let report = sandbox.run(bench).json(0);
    let found: Vec<_> =
        report["bugs"].as_array().unwrap().iter().map(|bug| count(&bug["found"])).collect();
    assert_eq!(found, [1, 1], "{report}");
    let again = sandbox.run(bench);
    assert_eq!(again.json(0), report);
    assert!(!again.stderr.contains("Looking for"));
}
