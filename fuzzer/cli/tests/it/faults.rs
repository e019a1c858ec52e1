//! Each oracle of the healed phase catches a real node with one flaw, and campaigns find such flaws.

use crate::support::{Sandbox, count, repository};
use serde_json::json;

const RESTART: &str = r#"version = 1
title = "A restart"
fork = "Osaka"
steps = [
    { wait = "500ms" },
    { give = "2" },
    { expect = { head = "2" } },
    { finalize = "1" },
    { wait = "500ms" },
    { stop = "node" },
    { start = "node" },
]
[[block]]
[[block]]
"#;

/// The built-in ethrex node as the client `canary`, behind these words and with these keys.
fn canary(wrapper: &[&str], keys: &str) -> Sandbox {
    let node = "{binary} ethrex-node --genesis {genesis} --node-key {node_key} --jwt-secret {jwt_secret} \
                --p2p-port {p2p_port} --http-port {http_port} --engine-port {engine_port}";
    let command = json!(wrapper.iter().copied().chain(node.split(' ')).collect::<Vec<_>>());
    let manifest = format!(
        "version = '24.0.0'\n[[build]]\nversions = '*'\nforks = ['Paris', 'Osaka']\n\
         [build.node]\nbinary = '{{dissent}}'\ncommand = {command}\n{keys}"
    );
    let sandbox = Sandbox::bare();
    sandbox.write("home/manifests/canary.toml", &manifest);
    sandbox.write("restart.toml", RESTART);
    sandbox
}

fn two_faced(flaw: &str) -> Sandbox {
    let script = repository("fuzzer/cli/tests/canaries/two_faced_node.py");
    canary(&["python3", script.to_str().unwrap(), flaw], "")
}

#[track_caller]
fn is_caught(sandbox: &Sandbox, cause: &str) {
    let report = sandbox.run("replay restart.toml --clients canary --json").json(1);
    let finding = &report["results"][0]["finding"];
    assert_eq!(
        (&finding["dissenters"], &finding["cause"]),
        (&json!(["canary"]), &json!(cause)),
        "{finding}"
    );
}

#[test]
fn a_node_with_no_flaw_passes_behind_the_same_proxy() {
    two_faced("none").run("replay restart.toml --clients canary").exits(0);
}

#[test]
fn a_node_that_does_not_start_again_is_caught() {
    is_caught(&two_faced("stays-down"), "does not start again: the database is locked");
}

#[test]
fn a_node_that_claims_to_be_durable_and_forgets_is_caught() {
    is_caught(&canary(&[], "durable = true"), "loses a final block in a clean stop");
}

#[test]
fn a_node_that_differs_from_its_twin_is_caught() {
    is_caught(
        &two_faced("forgets-state"),
        "the state differs from its undisturbed twin after faults",
    );
}

#[test]
fn a_node_that_minds_how_a_chain_arrives_is_caught() {
    is_caught(
        &two_faced("syncs-badly"),
        "the state differs from a node that was handed the chain that it synced",
    );
}

#[test]
fn a_node_that_minds_the_order_of_independent_transactions_is_caught() {
    is_caught(&two_faced("minds-order"), "the order of independent transactions changes its state");
}

#[test]
fn a_torn_read_is_caught() {
    is_caught(&two_faced("tears-reads"), "no block that it held explains a read");
}

#[test]
fn a_stale_read_is_caught() {
    is_caught(
        &two_faced("reads-stale"),
        "a read goes back on an earlier one, with no reorg between",
    );
}

#[test]
fn a_node_that_does_not_reach_the_head_is_caught() {
    is_caught(
        &two_faced("refuses-the-head"),
        "does not reach the head after faults: rejected no state",
    );
}

#[test]
fn a_node_that_leaves_its_final_block_is_caught() {
    is_caught(&two_faced("drops-finality"), "loses a final block while it runs");
}

#[test]
fn a_campaign_around_a_scenario_finds_a_flaw_that_replays_and_leaves_no_node() {
    let sandbox = two_faced("stays-down");
    let report = sandbox
        .run("fuzz --lane faults --clients canary --seeds restart.toml --seed 1 --cases 1 --json")
        .json(1);
    assert_eq!(count(&report["lanes"]["faults"]["steps"]["finalize"]), 1, "{report}");
    let finding = &report["findings"][0];
    assert_eq!((&finding["lane"], &finding["dissenters"]), (&json!("faults"), &json!(["canary"])));
    let folder = finding["path"].as_str().unwrap();
    let steps = &sandbox.read_json(&format!("{folder}/case.json"))["input"]["plot"]["steps"];
    assert!(steps.as_array().unwrap().len() <= 2, "{steps}");
    assert_eq!(
        sandbox.run(&format!("replay {folder} --json")).json(1)["results"][0]["finding"]["id"],
        finding["id"]
    );
    for clients in ["canary,ethrex", "ethrex,canary"] {
        let ran = sandbox.run(&format!("replay {folder} --clients {clients} --json"));
        assert_eq!(ran.json(1)["results"][0]["finding"]["id"], finding["id"], "{clients}");
    }
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn a_campaign_steers_its_steps_and_goes_on_from_what_it_learned() {
    let sandbox = Sandbox::with_only("geth");
    let fuzz = || {
        let ran = sandbox.run("fuzz --lane faults --clients geth --seed 1 --cases 1 --json");
        serde_json::from_str::<serde_json::Value>(&ran.stdout).unwrap()["lanes"]["faults"].clone()
    };
    let first = fuzz();
    assert!(
        count(&first["summaries"]) > 1
            && count(&first["reads"]) > 0
            && count(&first["messages"]) > 0,
        "{first}"
    );
    let model = sandbox.read_json("dissent-out/models/faults/execution.json");
    assert_eq!(model["visits"].as_object().unwrap().len() as u64, count(&first["summaries"]));
    assert!(count(&fuzz()["summaries"]) >= count(&first["summaries"]));
}
