//! Each property of the faults lane catches a real node with one flaw.

use crate::support::{Sandbox, repository};
use Node::{Ethrex, Geth};
use dissent_clients::Catalog;
use dissent_faults::FaultsSetup;
use dissent_oracle::Property;
use dissent_registration::LaneRegistration;
use dissent_util::in_parallel;
use serde_json::{Value, json};

/// Its blocks have the heights 2, 3 and 4, and the healed phase declares a head at 5.
const RESTART: &str = r#"version = 1
title = "A restart"
fork = "Osaka"
waypoints = [{ saw = "accepted" }]
steps = [
    { wait = "500ms" },
    { give = "2" },
    { expect = { head = "2" } },
    { give = "3" },
    { finalize = "1" },
    { wait = "500ms" },
    { stop = "node" },
    { start = "node" },
]
block = [{}, {}, { forge = "state-root" }]
"#;

/// A part of [`RESTART`], and what stands in its place.
pub(crate) type Edit = (&'static str, &'static str);

pub(crate) const AS_IT_IS: Edit = ("", "");
const SENDS: Edit = ("{ give = \"3\" }", "{ send = \"get-unknown-payload\" }");
const EXPECTS: Edit = ("{ finalize = \"1\" }", "{ expect = { saw = \"rejected\" } }");
const READS_BY_HASH: Edit = ("waypoints", "reads_by_hash = true\nwaypoints");
const PASSES_BY: Edit = ("saw = \"accepted\"", "saw = \"rejected\"");
/// Geth syncs only a long chain by snap. With nothing final, the state is all that it can lose.
pub(crate) const LONG_AND_NOT_FINAL: Edit = (
    "{ finalize = \"1\" },\n    { wait = \"500ms\" },\n    { stop = \"node\" },\n    { start = \"node\" },\n]\nblock = [{}, {}, { forge = \"state-root\" }]",
    "{ stop = \"node\" },\n]\nblock = [{}, {}, { forge = \"state-root\" }, { parent = \"2\", gap = 100 }]",
);

/// A property, and a flaw of `canaries/flawed_cluster_node.py` that breaks it.
type Canary = (&'static str, Node, &'static str, Edit);

const CANARIES: &[Canary] = &[
    ("hang", Ethrex, "hangs", AS_IT_IS),
    ("stop-timeout", Geth, "never-stops", AS_IT_IS),
    ("index-lags", Ethrex, "loses-its-index", AS_IT_IS),
    ("crash", Ethrex, "aborts", AS_IT_IS),
    ("forged-block", Ethrex, "accepts", AS_IT_IS),
    ("valid-block-rejected", Ethrex, "refuses-the-head", AS_IT_IS),
    ("valid-block-rejected", Geth, "refuses-the-head-in-snap-sync", LONG_AND_NOT_FINAL),
    ("engine-error", Ethrex, "internal-error", AS_IT_IS),
    ("engine-result", Ethrex, "accepts-a-head", AS_IT_IS),
    ("latest-valid-hash", Ethrex, "wrong-latest-valid", AS_IT_IS),
    ("forged-message", Geth, "has-any-payload", SENDS),
    ("call-error", Geth, "wrong-code", SENDS),
    ("no-head", Ethrex, "no-head-once", AS_IT_IS),
    ("unknown-head", Ethrex, "unknown-head-once", AS_IT_IS),
    ("lost-finality", Ethrex, "drops-finality", AS_IT_IS),
    ("lost-finality", Node::EthrexThatClaimsToBeDurable, "none", AS_IT_IS),
    ("no-restart", Ethrex, "stays-down", AS_IT_IS),
    ("unclean-stop", Geth, "stops-badly", AS_IT_IS),
    ("lost-state", Geth, "loses-state", LONG_AND_NOT_FINAL),
    ("twin-after-faults", Ethrex, "forgets-state-once", AS_IT_IS),
    ("twin-after-stop", Geth, "forgets-state-in-last-stop", AS_IT_IS),
    ("delivery-matters", Ethrex, "syncs-badly", AS_IT_IS),
    ("order-matters", Ethrex, "minds-order", AS_IT_IS),
    ("read-by-hash", Geth, "ignores-the-hash", READS_BY_HASH),
    ("unexplained-read", Ethrex, "tears-reads", AS_IT_IS),
    ("read-goes-back", Ethrex, "reads-stale", AS_IT_IS),
    ("waypoint", Ethrex, "never-rejects", PASSES_BY),
];

/// Each waits for over a minute.
const SLOW_CANARIES: &[Canary] = &[
    ("restart-timeout", Ethrex, "never-listens", AS_IT_IS),
    ("head-after-faults", Ethrex, "stalls-after-faults", AS_IT_IS),
    ("head-after-stop", Geth, "stalls-after-stop", AS_IT_IS),
    ("chain-not-taken", Ethrex, "stalls-when-handed", AS_IT_IS),
    ("no-sync", Ethrex, "stalls-when-syncing", AS_IT_IS),
    ("expectation", Ethrex, "never-rejects", EXPECTS),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Node {
    Ethrex,
    EthrexThatClaimsToBeDurable,
    Geth,
}

impl Node {
    /// The node's table in its own manifest.
    fn launch(self) -> toml::Table {
        let file = if self == Geth { "clients/geth.toml" } else { "clients/ethrex.toml" };
        let manifest: toml::Table =
            std::fs::read_to_string(repository(file)).unwrap().parse().unwrap();
        let mut launch = manifest["build"][0]["node"].as_table().unwrap().clone();
        if self == Geth {
            Sandbox::new().run("clients install geth").exits(0);
            let home = Catalog::open().unwrap().home().join("clients/geth");
            let program = home.join(manifest["version"].as_str().unwrap()).join("bin/geth");
            launch.insert("binary".into(), program.display().to_string().into());
            // The flaws count the starts, and a stall need not outlast two of Geth's waits for a peer.
            launch["quirks"].as_table_mut().unwrap().remove("needs_block_on_disk");
            launch.remove("timeouts");
        }
        launch.insert("durable".into(), (self != Ethrex).into());
        launch
    }
}

/// With the client `canary`, and the scenario `restart.toml`.
pub(crate) fn with_flaw(node: Node, flaw: &str, (old, new): Edit) -> Sandbox {
    let (sandbox, mut launch) = (Sandbox::bare(), node.launch());
    let [proxy, folder] =
        [repository("fuzzer/cli/tests/canaries/flawed_cluster_node.py"), sandbox.path("")];
    let words = ["python3", proxy.to_str().unwrap(), flaw, folder.to_str().unwrap()];
    launch["command"].as_array_mut().unwrap().splice(..0, words.map(toml::Value::from));
    let build = json!({ "versions": "*", "forks": ["Paris", "Osaka"], "node": launch });
    let manifest = toml::to_string(&json!({ "version": "1.0.0", "build": [build] })).unwrap();
    sandbox.write("home/manifests/canary.toml", &manifest);
    assert!(RESTART.contains(old));
    sandbox.write("restart.toml", &RESTART.replacen(old, new, 1));
    sandbox
}

pub(crate) fn replay(sandbox: &Sandbox, status: i32) -> Value {
    sandbox.run("replay restart.toml --clients canary --json").json(status)["results"][0].clone()
}

fn assert_caught(canaries: &[Canary]) {
    in_parallel(canaries, |&(property, node, flaw, edit)| {
        let ran = with_flaw(node, flaw, edit).run("replay restart.toml --clients canary --json");
        assert_eq!(ran.status, 1, "{flaw}: {}{}", ran.stdout, ran.stderr);
        let finding = &ran.json(1)["results"][0]["finding"];
        let found = [&finding["dissenters"], &finding["code"], &finding["is_timeout"]];
        let is_timeout =
            (FaultsSetup::INFO.properties)().iter().any(|it| it.code == property && it.is_timeout);
        let wanted = [json!(["canary"]), json!(property), json!(is_timeout)];
        assert_eq!(found, wanted.each_ref(), "{flaw}: {finding}");
    });
}

#[test]
fn every_property_has_a_canary() {
    for Property { code: property, .. } in (FaultsSetup::INFO.properties)() {
        let has_one = CANARIES.iter().chain(SLOW_CANARIES).any(|(own, ..)| *own == property);
        assert!(has_one, "add a canary for {property}");
    }
}

#[test]
fn each_flaw_is_caught() {
    // Most of their time is spent waiting.
    CANARIES.chunks(6).for_each(assert_caught);
}

#[test]
#[ignore = "it waits out the longest deadlines"]
fn each_flaw_that_takes_minutes_to_show_is_caught() {
    assert_caught(SLOW_CANARIES);
}

#[test]
fn the_same_nodes_with_no_flaw_pass_the_same_scenarios() {
    let all = CANARIES.iter().chain(SLOW_CANARIES).filter(|(_, _, flaw, _)| *flaw != "none");
    let controls: std::collections::BTreeSet<_> =
        all.map(|&(_, node, _, edit)| (node, edit)).collect();
    in_parallel(controls, |(node, edit)| {
        let result = replay(&with_flaw(node, "none", edit), 0);
        assert_eq!(result["results"]["canary"], "passed", "{node:?}: {result}");
    });
}
