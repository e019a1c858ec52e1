//! Real nodes with one flaw each, which the engine-api lane must catch.

use super::devp2p::{assert_breaks, geth_with};
use super::faults::{AS_IT_IS, Node, with_flaw};
use crate::lanes::engine_api::{altered_block, block, replay, steps_without_restarts};
use crate::support::{Sandbox, repository};
use dissent_engine_api::EngineApiSetup;
use dissent_oracle::Property;
use dissent_registration::LaneRegistration;
use dissent_util::in_parallel;
use serde_json::{Value, json};

/// Each property, with a flaw of `canaries/flawed_node.py` that breaks it.
const CANARIES: &[(&str, &str)] = &[
    ("crash", "panics-once"),
    ("forged-block", "accepts-once"),
    ("block-validity", "rejects-valid"),
    ("node-step", "traces-dear-sstore"),
    ("no-verdict", "syncs-for-ever"),
    ("engine-error", "internal-error"),
    ("engine-result", "accepted-head"),
    ("latest-valid-hash", "wrong-latest-valid"),
    ("forged-message", "ignores-blob-hashes"),
    ("call-error", "fails-on-blob-hashes"),
    ("wrong-read", "builds-on-anything"),
    ("wrong-read", "wrong-proof"),
    ("wrong-read", "wrong-blob"),
    ("wrong-read", "surplus-blob"),
    ("wrong-read", "has-any-payload"),
    ("wrong-read", "rewinds-only-its-head"),
    ("other-head", "keeps-its-head"),
    ("failed-read", "refuses-proofs"),
    ("no-build", "refuses-to-build"),
    ("built-attributes", "built-randao"),
    ("built-hash", "built-hash"),
    ("block-validity", "built-root"),
];
/// Each waits out a deadline.
const SLOW_CANARIES: &[(&str, &str)] =
    &[("hang", "hangs"), ("chain-not-taken", "stops-following"), ("no-sync", "never-syncs")];
/// The same for `canaries/flawed_cluster_node.py`, which can be restarted.
const RESTART_CANARIES: &[(&str, Node, &str)] = &[
    ("unclean-stop", Node::Geth, "stops-badly"),
    ("no-restart", Node::Geth, "stays-down"),
    ("lost-finality", Node::Geth, "loses-state"),
];
const SLOW_RESTART_CANARIES: &[(&str, Node, &str)] = &[
    ("stop-timeout", Node::Geth, "never-stops"),
    ("restart-timeout", Node::Geth, "never-listens"),
];
/// No proxy can change what a node sends over RLPx, so ethrex's own bugs in these requests stand in.
const ETHREX_BUGS: [(&str, &str); 2] =
    [("request-answer", ":GetReceipts"), ("no-answer", ":GetTrieNodes")];

fn steps_for(flaw: &str) -> Vec<Value> {
    match flaw {
        "never-syncs" => vec![block(2), json!({ "empty": 8 }), json!({ "sync": {} })],
        "wrong-proof" | "refuses-proofs" => vec![block(2), json!({ "check": {} })],
        "keeps-its-head" => vec![block(2), block(3), json!({ "check": {} })],
        "ignores-blob-hashes" | "fails-on-blob-hashes" => vec![altered_block(1)],
        "built-root" | "builds-on-anything" => vec![block(2), json!({ "build": {} })],
        _ => steps_without_restarts(),
    }
}

fn assert_caught(canaries: &[(&str, &str)]) {
    in_parallel(canaries, |(property, flaw)| {
        assert_breaks(&replay(&geth_with(flaw), &steps_for(flaw), "geth"), "geth", property);
    });
}

fn assert_caught_in_a_restart(canaries: &[(&str, Node, &str)]) {
    let finalize = json!({ "finalize": { "depth": 0, "safe": 0 } });
    let steps = [block(2), block(3), finalize, json!({ "restart": {} })];
    in_parallel(canaries, |&(property, node, flaw)| {
        assert_breaks(
            &replay(&with_flaw(node, flaw, AS_IT_IS), &steps, "canary"),
            "canary",
            property,
        );
    });
}

#[test]
fn every_property_has_a_canary() {
    let of_restarts = RESTART_CANARIES.iter().chain(SLOW_RESTART_CANARIES).map(|it| it.0);
    let others = CANARIES.iter().chain(SLOW_CANARIES).map(|it| it.0);
    let covered: Vec<_> = others.chain(of_restarts).chain(ETHREX_BUGS.map(|it| it.0)).collect();
    for Property { code: property, .. } in (EngineApiSetup::INFO.properties)() {
        assert!(covered.contains(&property), "add a canary for {property}");
    }
}

#[test]
fn each_flaw_is_caught() {
    // Most of their time is spent waiting.
    CANARIES.chunks(6).for_each(assert_caught);
    assert_caught_in_a_restart(RESTART_CANARIES);
}

#[test]
#[ignore = "it waits out the longest deadlines; run scripts/test --full"]
fn each_flaw_that_takes_minutes_to_show_is_caught() {
    assert_caught(SLOW_CANARIES);
    assert_caught_in_a_restart(SLOW_RESTART_CANARIES);
}

#[test]
fn the_same_node_with_no_flaw_passes() {
    replay(&geth_with("none"), &steps_without_restarts(), "geth").exits(0);
}

#[test]
fn a_tracer_that_leaves_transactions_out_neither_blames_nor_clears_one() {
    let ran = replay(&geth_with("traces-no-change"), &steps_without_restarts(), "geth");
    assert_breaks(&ran, "geth", "block-validity");
    let finding = ran.json(1)["results"][0]["finding"].to_string();
    assert!(!finding.contains(", transaction ") && !finding.contains("own trace"), "{finding}");
}

#[test]
fn wrong_and_missing_replies_to_a_peer_are_caught() {
    let manifest = std::fs::read_to_string(repository("clients/ethrex.toml")).unwrap();
    let input = repository("clients/deviations/receipts-and-extension-nodes.json");
    in_parallel(ETHREX_BUGS, |(property, subject)| {
        let sandbox = Sandbox::bare();
        sandbox.write("home/manifests/ethrex.toml", &manifest.replace(subject, ":Other"));
        let ran = sandbox.command("replay --clients ethrex --json").arg(&input).output().unwrap();
        assert_breaks(&ran.into(), "ethrex", property);
    });
}
