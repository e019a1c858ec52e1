//! `dissent clients check`, on each current client.

use crate::support::{Sandbox, count, repository};
use serde_json::Value;

/// The statuses of one fork's checks, as `check: status`.
fn statuses(report: &Value, fork: &str) -> Vec<String> {
    let results =
        report["results"].as_array().unwrap().iter().filter(|result| result["fork"] == fork);
    results
        .map(|result| {
            format!("{}: {}", result["check"].as_str().unwrap(), result["status"].as_str().unwrap())
        })
        .collect()
}

#[track_caller]
fn assert_passes(client: &str, checks: &[&str]) {
    let report = Sandbox::new().run(&format!("clients check {client} --json")).json(0);
    let osaka = statuses(&report, "Osaka");
    assert!(
        checks.iter().all(|check| osaka.contains(&format!("{check}: passed"))),
        "{client}: {osaka:?}"
    );
}

#[test]
fn each_adapter_passes_its_checks() {
    for client in ["revm", "ethrex", "geth", "ethereumjs", "eels"] {
        assert_passes(client, &["execute", "dump", "trace", "seal", "state test"]);
    }
}

#[test]
fn each_stock_tool_passes_its_checks() {
    assert_passes("geth-t8n", &["execute", "dump", "trace"]);
    assert_passes("geth-blocktest", &["import"]);
    assert_passes("geth-statetest", &["state test"]);
    assert_passes("eels-t8n", &["execute", "dump", "trace"]);
    assert_passes("eels-statetest", &["state test"]);
}

#[test]
fn a_fork_that_a_client_lacks_is_a_visible_skip() {
    let ran = Sandbox::bare().run("clients check ethrex");
    assert!(
        ran.exits(0).stdout.contains("London     skipped: it does not know London"),
        "{}",
        ran.stdout
    );
    assert!(ran.stdout.contains("import, node"), "{}", ran.stdout);
}

#[test]
fn a_manifest_that_claims_too_much_fails() {
    let sandbox = Sandbox::bare();
    let manifest = std::fs::read_to_string(repository("clients/revm.toml")).unwrap();
    let manifest = manifest
        .replace(r#"["execute"]"#, r#"["execute", "import"]"#)
        .replace("embedded = true", "");
    sandbox.write("home/manifests/boaster.toml", &manifest);
    let report = sandbox.run("clients check boaster --json").json(3);
    assert!(
        statuses(&report, "Osaka").contains(&"import: failed".into())
            && count(&report["passed"]) > 0
    );
}

#[test]
fn an_upgrade_leaves_no_old_source_behind_and_a_rebuild_keeps_what_was_built() {
    let sandbox = Sandbox::bare();
    let install = |source: &str, built: &str| {
        let manifest = format!(
            "version = '1.0.0'\n[[build]]\nversions = '*'\nforks = ['Osaka', 'Osaka']\n\
             install = {{ needs = {{}}, sources = ['{source}'], steps = [['touch', '{built}']] }}"
        );
        sandbox.write("home/manifests/own.toml", &manifest);
        sandbox.run("clients install own").exits(0);
    };
    let has = |name| sandbox.path("home/clients/own/1.0.0").join(name).exists();

    install("python", "first");
    install("python", "second");
    assert!(has("install.py") && has("first") && has("second"));
    install("lint-javascript", "third");
    assert!(has("tsconfig.json") && has("third") && !has("install.py"));
}
