//! The beacon lane, on the executable specification and on Lodestar.

use crate::support::{Sandbox, count, eventually, local_addresses, repository, skip};
use dissent_beacon::{BeaconReproducer, BeaconScript};
use dissent_chain::Fork;
use dissent_clients::Catalog;
use serde_json::{Value, json};
use std::process::{Command, Stdio};

const NODE: &str = "lodestar@1.5.1";

fn with_cause<'a>(report: &'a Value, wanted: &str) -> &'a Value {
    let findings = report["findings"].as_array().unwrap();
    findings.iter().find(|it| it["cause"].as_str().unwrap().contains(wanted)).unwrap()
}

#[test]
fn lodestars_state_transition_agrees_with_the_specification() {
    for fork in ["capella", "fulu", "gloas"] {
        let sandbox = Sandbox::new();
        let report = sandbox
            .run(&format!("fuzz --clients lodestar --fork {fork} --cases 12 --seed 1 --json"))
            .json(0);
        let lane = &report["lanes"]["beacon"];
        assert_eq!(count(&report["clients"]["lodestar"]["cases"]), 12);
        assert!(
            (1..count(&lane["chain_blocks"])).contains(&count(&lane["invalid_chain_blocks"])),
            "{lane}"
        );
        let entries = sandbox.list("dissent-out/corpus/beacon").len() as u64;
        let replayed =
            sandbox.run("replay dissent-out/corpus/beacon --clients lodestar --json").json(0);
        // Only at Gloas does Lodestar follow another draft.
        let results = replayed["results"].as_array().unwrap().iter();
        let of_another_draft =
            results.filter(|it| it.to_string().contains("has another rule on")).count() as u64;
        assert!(fork == "gloas" || of_another_draft == 0, "{replayed}");
        assert!(of_another_draft * 2 < entries, "{replayed}");
        assert_eq!(replayed["passed"], entries - of_another_draft);
    }
}

#[test]
fn a_changed_rule_of_the_state_transition_is_found_shrunk_and_replayed() {
    let sandbox = Sandbox::with_only("consensus-specs");
    let catalog = Catalog::open().unwrap();
    let spec = catalog
        .home()
        .join("clients/consensus-specs")
        .join(catalog.resolve("consensus-specs").unwrap().version);
    let canary = repository("fuzzer/cli/tests/canaries/flawed_transition.py");
    let manifest = format!(
        "version = '1.0.0'\nlayer = 'consensus'\n[[build]]\nversions = '*'\nforks = ['Fulu', 'Fulu']\nslowness = 12\nadapter = [{:?}, {canary:?}, {spec:?}, 'lenient-slashing']",
        spec.join("venv/bin/python")
    );
    sandbox.write("home/manifests/lenient.toml", &manifest);
    let wanted = "its state differs in balances";
    let report = sandbox.fuzz_until("--clients lenient --seed 1", wanted);
    let finding = with_cause(&report, wanted);
    assert_eq!(finding["dissenters"][0], "lenient");
    let path = finding["path"].as_str().unwrap();
    let blocks = &sandbox.read_json(&format!("{path}/case.json"))["input"]["chain"]["blocks"];
    assert!(blocks.as_array().unwrap().len() <= 2, "{blocks}");
    sandbox.run(&format!("replay {path}")).exits(1);
    sandbox.run(&format!("replay {path} --clients revm")).fails(3, &["consensus client"]);
}

#[test]
fn a_transition_tool_that_takes_any_block_or_writes_no_state_fails_its_check() {
    let sandbox = Sandbox::with_only("consensus-specs");
    for (command, why) in [("['true']", "misses the rule"), ("['true', '{post}']", "{post}")] {
        let manifest = format!(
            "version = '1.0.0'\nlayer = 'consensus'\n[[build]]\nversions = '*'\nforks = ['Fulu', 'Fulu']\ntransition.command = {command}"
        );
        sandbox.write("home/manifests/idle.toml", &manifest);
        let checked = sandbox.run("clients check idle");
        checked.exits(3);
        assert!(checked.stdout.contains(why), "{}", checked.stdout);
    }
}

#[test]
fn an_honest_run_brings_a_node_to_finality_with_every_socket_on_loopback() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("clients install {NODE}")).exits(0);
    let mut check = sandbox.command(&format!("clients check {NODE}"));
    // The nodes' folders then lie in the sandbox, by which their processes are known.
    let mut check = check
        .env("TMPDIR", sandbox.path(""))
        .stdout(Stdio::inherit())
        .stderr(Stdio::inherit())
        .spawn()
        .unwrap();
    let mut most = 0;
    eventually("the check ends", || {
        for (process, command) in sandbox.processes() {
            let addresses = local_addresses(&process);
            // The kernel lists an IPv4 address backwards.
            assert!(
                addresses.iter().all(|address| address.get(6..9) == Some("7F:")),
                "{command}: {addresses:?}"
            );
            most = most.max(if command.contains("beacon") { addresses.len() } else { 0 });
        }
        std::thread::sleep(std::time::Duration::from_millis(500));
        check.try_wait().unwrap().is_some()
    });
    assert!(most >= 4, "the node was not seen to listen");
    assert!(check.wait().unwrap().success());
}

#[test]
fn an_execution_node_that_is_named_is_the_engine() {
    let sandbox = Sandbox::new();
    let mut script = json!(BeaconScript::varied(Fork::Shanghai));
    script["live"]["devnet"]["has_cases"] = true.into();
    sandbox
        .write_input::<BeaconReproducer>("varied.json", &serde_json::from_value(script).unwrap());
    let report = sandbox.run(&format!("replay varied.json --clients {NODE},geth --json")).json(0);
    for client in [NODE, "geth"] {
        assert_eq!(report["clients"][client]["passed"], 1, "{report}");
    }
}

#[test]
fn a_node_that_cannot_turn_discovery_off_runs_where_there_is_only_loopback() {
    if Command::new("unshare")
        .args(["--net", "--map-current-user", "true"])
        .status()
        .is_ok_and(|it| !it.success())
    {
        return skip("this machine allows no network namespace");
    }
    let sandbox = Sandbox::with_only("consensus-specs");
    let routes = sandbox.path("routes");
    let command = format!("cat /proc/net/route /proc/net/fib_trie > {routes:?}");
    let manifest = format!(
        "version = '1.0.0'\nlayer = 'consensus'\n[[build]]\nversions = '*'\nforks = ['Fulu', 'Fulu']\n\
         node = {{ binary = 'sh', command = ['sh', '-c', {command:?}, '{{http_port}}'], quirks.needs_network_namespace = true }}"
    );
    sandbox.write("home/manifests/discovering.toml", &manifest);
    sandbox.run("clients check discovering").exits(3);
    let routes = sandbox.read("routes");
    assert!(
        routes.contains("127.0.0.1") && routes.lines().nth(1).unwrap().ends_with(':'),
        "{routes}"
    );
    sandbox.run("fuzz --clients discovering --listen 127.0.0.1:1").fails(2, &["network namespace"]);
}

#[test]
#[ignore = "your own binaries; run scripts/test --full"]
fn current_nodes_follow_an_honest_chain_at_each_of_their_forks() {
    for (node, forks) in [("prysm", 3), ("grandine", 4)] {
        if Command::new(node).arg("--version").output().is_err() {
            skip(&format!("{node} is not on PATH"));
            continue;
        }
        let report = Sandbox::new().run(&format!("clients check {node} --json")).json(0);
        assert_eq!(report["passed"], forks, "{report}");
    }
}

#[test]
#[ignore = "old releases; run scripts/test --full"]
fn the_fake_peer_finds_a_gossip_block_that_an_old_node_must_reject() {
    let sandbox = Sandbox::new();
    let wanted = "accepts a gossip block that it must reject";
    let report = sandbox.fuzz_until(&format!("--clients {NODE} --seed 1"), wanted);
    let finding = with_cause(&report, wanted);
    let path = finding["path"].as_str().unwrap();
    let dialogue = &sandbox.read_json(&format!("{path}/case.json"))["input"]["live"]["dialogue"];
    assert_eq!(dialogue.as_array().unwrap().len(), 1, "{dialogue}");
    assert!(sandbox.run(&format!("explain {path}")).exits(1).stdout.contains(wanted));
}
