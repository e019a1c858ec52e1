//! The bundled scenarios, on the pinned clients and on the releases that they are about.

use crate::support::{Sandbox, repository};
use dissent_chain::Fork;
use dissent_clients::Layer;
use dissent_faults::scenario::{self, Scenario, Triggers};
use serde_json::Value;
use std::fs;

fn bundled() -> Vec<(String, Scenario)> {
    let paths =
        fs::read_dir(repository("seeds/scenarios")).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: std::path::PathBuf| {
        let name = path.file_name().unwrap().display().to_string();
        (name, scenario::parse(&fs::read_to_string(&path).unwrap()).unwrap())
    };
    paths.map(read).collect()
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(repository("seeds/scenarios"), sandbox.path("scenarios")).unwrap();
    sandbox
}

fn passing(report: &Value, client: &str) -> usize {
    report["clients"][client]["passed"].as_u64().unwrap() as usize
}

#[test]
fn each_names_its_source_and_says_whether_it_triggers_the_bug() {
    for (name, Scenario { about, .. }) in bundled() {
        assert!(about.source.is_some_and(|link| link.starts_with("https://")), "{name}");
        let names_releases = about.affected.is_some() && about.fixed.is_some();
        assert_eq!(about.triggers.unwrap() == Triggers::Bug, names_releases, "{name}");
    }
}

#[test]
fn those_of_the_execution_layer_pass_on_the_pinned_clients() {
    let ran = sandbox().run("replay scenarios --clients ethrex,geth --json");
    let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
    let results = report["results"].as_array().unwrap();
    for (name, Scenario { input, .. }) in bundled() {
        let result =
            results.iter().find(|it| it["path"].as_str().unwrap().ends_with(&name)).unwrap();
        let fork = input.case.schedule.last();
        for (client, first_fork) in [("geth", Fork::Istanbul), ("ethrex", Fork::Paris)] {
            let can_run = input.layer == Layer::Execution && fork >= first_fork;
            let wanted = if can_run { "passed" } else { "skipped" };
            assert_eq!(result["clients"][client]["status"], wanted, "{client}: {result}");
        }
    }
    ran.exits(0);
}

#[test]
#[ignore = "it keeps real time, for minutes"]
fn those_of_the_consensus_layer_pass_on_a_beacon_node() {
    let report = sandbox().run("replay scenarios --clients lodestar@1.5.1 --json").json(0);
    let on_this_layer = bundled().into_iter().filter(|(_, it)| it.input.case.blocks.is_empty());
    assert_eq!(passing(&report, "lodestar@1.5.1"), on_this_layer.count(), "{report}");
}

#[test]
#[ignore = "it installs old releases"]
fn one_that_triggers_a_bug_fails_on_the_affected_release_and_passes_on_the_fixed_one() {
    let sandbox = sandbox();
    for (name, Scenario { about, .. }) in bundled() {
        for (client, status, outcome) in [(about.affected, 1, "failed"), (about.fixed, 0, "passed")]
        {
            let Some(client) = client else { continue };
            let report = sandbox
                .run(&format!("replay scenarios/{name} --clients {client} --json"))
                .json(status);
            assert_eq!(report["clients"][&client][outcome], 1, "{report}");
        }
    }
}

#[test]
fn a_twin_follows_a_chain_that_is_longer_than_the_states_that_it_keeps() {
    let sandbox = Sandbox::new();
    let text = "version = 1\ntitle = ''\nfork = 'Osaka'\nsteps = [{ sync = 'far' }]\n[[block]]\nname = 'far'\ngap = 150";
    sandbox.write("long.toml", text);
    assert_eq!(passing(&sandbox.run("replay long.toml --clients geth --json").json(0), "geth"), 1);
}

#[test]
fn a_forged_body_stays_forged_while_the_nodes_heal() {
    let sandbox = Sandbox::new();
    let text = r#"
        version = 1
        title = ""
        fork = "Osaka"
        steps = [{ sync = "tip" }, { wait = "3s" }]
        accounts.alice = {}
        block = [
            { name = "sound", gap = 2 },
            { forge = "other-transactions", transactions = [{ from = "alice", to = "alice" }] },
            { name = "tip", gap = 3 },
        ]"#;
    sandbox.write("forged.toml", text);
    let report = sandbox.run("replay forged.toml --clients ethrex,geth --json").json(0);
    assert_eq!((passing(&report, "ethrex"), passing(&report, "geth")), (1, 1));
}

#[test]
fn an_unmet_expectation_and_an_impossible_step_each_name_their_line() {
    let sandbox = Sandbox::bare();
    let split =
        fs::read_to_string(repository("seeds/scenarios/transient-storage-leaks.toml")).unwrap();
    sandbox.write("wrong.toml", &split.replace("{ 0 = 0 }", "{ 0 = 7 }"));
    let said = sandbox.run("replay wrong.toml").exits(1).stdout.clone();
    assert!(
        said.contains(&format!("line {}: slot 0 is 0x0, and not 0x7", split.lines().count())),
        "{said}"
    );

    sandbox.write("poor.toml", &split.replace("[accounts.alice]", "[accounts.alice]\nbalance = 1"));
    sandbox
        .run("replay poor.toml")
        .fails(2, &["poor.toml", "line 19", "a transaction of this block is invalid"]);

    sandbox.write(
        "impossible.toml",
        "version = 1\ntitle = ''\nfork = 'Osaka'\nsteps = [\n{ start = 'node' },\n]",
    );
    sandbox
        .run("replay impossible.toml")
        .fails(2, &["impossible.toml", "line 5", "kill or stop it first"]);
}
